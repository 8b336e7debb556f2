name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Compare the tag with the package's version
        if: github.ref_type == 'tag'
        run: grep --line-regexp --fixed-strings "__version__ = \"${GITHUB_REF_NAME#v}\"" openreg/__init__.py

  wheels:
    needs: version
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        torch: ["2.13", "2.14", "2.15", "2.16"]
        python: [cp310, cp311, cp312, cp313, cp314, cp315]
        runner: [ubuntu-latest, ubuntu-24.04-arm]
        exclude: # torch has no wheels for these.
          - {torch: "2.13", python: cp315}
          - {torch: "2.14", python: cp315}
          - {torch: "2.15", python: cp310}
          - {torch: "2.16", python: cp310}
    steps:
      - uses: actions/checkout@v5
      # pyproject.toml has the steps.
      - uses: pypa/cibuildwheel@v4.4.0
        env:
          CIBW_BUILD: ${{ matrix.python }}-manylinux_*
          TORCH: torch==${{ matrix.torch }}.*
          TORCH_INDEX: ${{ vars.TORCH_CPU_INDEX }}
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.torch }}-${{ matrix.python }}-${{ matrix.runner }}
          path: wheelhouse/*.whl

  publish:
    if: github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag dist/*.whl
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
