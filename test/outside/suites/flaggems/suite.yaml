title: FlagGems
version: 532ff438
origin: the commit 532ff438c70343d7aec9becdabb76a71225a0553 of FlagOpen/FlagGems
scope: The unary operators at the suite's quick sizes, on an A100 under the sanitizer.
sources: [src, tests]
tests: [tests/test_unary_pointwise_ops.py]
packages: [triton==3.6.*, scipy]
python_path: [src]
arguments: [--openreg-gpu=a100, --openreg-sanitize, --ref=cpu, --mode=quick]
environment:
  GEMS_VENDOR: nvidia
  OPENREG_MEMORY: 2GiB
