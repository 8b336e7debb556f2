"""PyTorch's operator definitions, as the installed torchgen packages them."""

import functools
from pathlib import Path

import torchgen
from torchgen.gen import ParsedYaml, parse_native_yaml


@functools.cache
def load() -> ParsedYaml:
    folder = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native"
    return parse_native_yaml(str(folder / "native_functions.yaml"), str(folder / "tags.yaml"))
