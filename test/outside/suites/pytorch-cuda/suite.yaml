title: PyTorch
version: 2.8.0
origin: the tag v2.8.0 of pytorch/pytorch, of which only the folder `test` is needed
scope: "`test_cuda.py`, `test_cuda_multigpu.py` and `test_accelerator.py`, on two A100s of 4 GiB."
# test_accelerator.py is last, because it leaves its own streams current.
sources: &files [test/test_cuda_multigpu.py, test/test_cuda.py, test/test_accelerator.py]
tests: *files
working_directory: test  # In the root, the unbuilt folder `torch` would hide the installed package.
packages: [expecttest, nvidia-ml-py, psutil, torchvision]
arguments: [--openreg-gpu=a100, --noconftest]  # The conftest.py serves PyTorch's own CI.
environment:
  OPENREG_MEMORY: 4GiB
