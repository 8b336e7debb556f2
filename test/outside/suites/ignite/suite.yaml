title: PyTorch-Ignite
version: 0.5.5
origin: the source distribution of pytorch-ignite 0.5.5
scope: The tests with `cuda` or `nccl` in their names.
sources: [ignite, tests]
tests: [tests/ignite]
packages:
  - dill
  - fairlearn
  - matplotlib
  - nltk
  - nvidia-ml-py
  - pandas
  - pycocotools
  - scikit-image
  - scikit-learn
  - torchvision
arguments: [--openreg-as-cuda]
environment:
  OPENREG_MEMORY: 1GiB
only:
  patterns: ["*cuda*", "*nccl*"]
  reason: Its name has neither "cuda" nor "nccl".
