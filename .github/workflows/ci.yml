name: CI

on:
  push:
    branches: [main]
  pull_request:
  # A new torch can break openreg while nothing here changes.
  schedule:
    - cron: "17 4 * * *"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # On a schedule, every supported release and the nightly. Otherwise the oldest and the newest.
        torch: >-
          ${{ fromJSON(github.event_name == 'schedule'
          && '["torch==2.13.*", "torch==2.14.*", "torch==2.15.*", "torch==2.16.*", "nightly"]'
          || '["torch==2.13.*", "torch"]') }}
    env:
      TORCH: ${{ matrix.torch == 'nightly' && 'torch' || matrix.torch }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Take torch from the nightly index
        if: matrix.torch == 'nightly'
        env:
          INDEX: ${{ vars.TORCH_NIGHTLY_INDEX }}
        run: |
          echo "TORCH_INDEX=${INDEX:?Set the repository variable TORCH_NIGHTLY_INDEX}" >> "$GITHUB_ENV"
          echo "PIP_PRE=1" >> "$GITHUB_ENV"
      - run: sudo apt-get update && sudo apt-get install --yes catch2
      - run: .ci/run

  full:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes catch2
      - run: make test-full

  # Every other job has the Triton that its torch brings.
  oldest-triton:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make build TORCH='torch==2.13.*'
      - run: .venv/bin/pip install --no-build-isolation --editable '.[test]'
      - run: .venv/bin/pip install --no-deps 'triton==3.6.*'
      - run: .venv/bin/python -m pytest -n 2 --full test/simulator/triton

  action:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # An environment without pip, as uv makes them.
      - run: python -m venv --without-pip env && pip --python env/bin/python install torch
      - uses: ./
        with:
          python: env/bin/python
      - run: env/bin/python examples/find_a_bug.py
