title: Helion
version: ef091f41
origin: the commit ef091f416a50c443b38e4c8bff2980777f5ff225 of pytorch/helion
scope: One case of each function in three files on the language, on an A100 under the sanitizer.
sources: [helion, test]
tests:
  - test/test_broadcasting.py
  - test/test_custom_op.py
  - test/test_masking.py
packages: [filecheck, scikit-learn, triton]
python_path: [.]
arguments: [--openreg-gpu=a100, --openreg-sanitize]
sample: {cases: 1, seed: 0}
