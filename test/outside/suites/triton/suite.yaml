title: Triton
version: 661d116f
origin: the commit 661d116f7621f150d0d1405c20795f430a43fd86 of torch-spyre/triton
scope: At most 12 cases of each function in `test_core.py` and `test_tensor_descriptor.py`, with Triton 3.7, on an H100 under the sanitizer.
sources: [python/test]
tests: [python/test/unit/language/test_core.py, python/test/unit/language/test_tensor_descriptor.py]
packages: [triton==3.7.*]
arguments: [--openreg-gpu=h100, --openreg-sanitize, --max-cases-per-test=0]
environment:
  OPENREG_MEMORY: 2GiB
out_of_memory_is_not_run: true
timeout: 240
sample: {cases: 12, seed: 0}
