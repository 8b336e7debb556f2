title: torchao
version: 36027d82
origin: the commit 36027d82d1ad9949597ea16002ff4940374b1b94 of pytorch/ao
scope: One case of each function in `test/float8/test_compile.py`, on an H100 under the sanitizer.
sources: [torchao, test]
tests:
  - test/float8/test_compile.py
packages: [parameterized, triton]
python_path: [.]
arguments: [--openreg-gpu=h100, --openreg-sanitize]
sample: {cases: 1, seed: 0}
