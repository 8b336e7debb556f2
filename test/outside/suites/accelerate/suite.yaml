title: Accelerate
version: 1.16.0
origin: the source distribution of accelerate 1.16.0
scope: All of `tests`, on two devices.
sources: [src, tests]
tests: [tests]
# The tests import the checkout, and start it through the installed package's commands.
packages: [accelerate, parameterized, timm, torchdata, transformers, nvidia-ml-py]
python_path: [src]
arguments: [--openreg-as-cuda]
environment:
  OPENREG_MEMORY: 1GiB
