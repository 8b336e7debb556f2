title: torchmetrics
version: 1.9.0
origin: the tag v1.9.0 of Lightning-AI/torchmetrics
scope: The GPU tests of ten core areas, under the sanitizer.
sources: [src, tests/unittests]
tests:
  - tests/unittests/bases
  - tests/unittests/classification
  - tests/unittests/clustering
  - tests/unittests/nominal
  - tests/unittests/pairwise
  - tests/unittests/regression
  - tests/unittests/retrieval
  - tests/unittests/shape
  - tests/unittests/utilities
  - tests/unittests/wrappers
packages:
  - cachier
  - cloudpickle
  - fairlearn
  - pandas
  - permetrics
  - properscoring
  - scikit-learn
  - statsmodels
python_path: [src, tests]
arguments: [--openreg-as-cuda, --openreg-sanitize]
environment:
  OPENREG_MEMORY: 1GiB
only:
  patterns: ["*gpu*", "*cuda*"]
  reason: Its name has neither "gpu" nor "cuda".
