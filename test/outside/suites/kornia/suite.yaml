title: kornia
version: 0.8.3
origin: the tag v0.8.3 of kornia/kornia
scope: Eight core folders in float32, under the sanitizer.
sources: [conftest.py, kornia, testing, tests]
tests:
  - tests/augmentation
  - tests/color
  - tests/enhance
  - tests/filters
  - tests/geometry
  - tests/losses
  - tests/metrics
  - tests/morphology
packages: [kornia_rs]
arguments: [--openreg-as-cuda, --openreg-sanitize, --device=cuda, --dtype=float32]
environment:
  OPENREG_MEMORY: 2GiB
