title: PyTorch
version: 2.8.0
origin: the tag v2.8.0 of pytorch/pytorch, of which only the folder `test` is needed
scope: The tests of [its own simulator](#pytorchs-own-openreg), outside CUDA mode.
sources: &files [test/test_openreg.py, test/test_transformers_privateuse1.py]
tests: *files
working_directory: test  # In the root, the unbuilt folder `torch` would hide the installed package.
packages: [expecttest, psutil]
arguments: [--noconftest]  # The conftest.py serves PyTorch's own CI.
environment:
  OPENREG_AUTOLOAD: 1
  OPENREG_MEMORY: 1GiB
