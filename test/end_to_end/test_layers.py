import re
from pathlib import Path

from openreg_tools import dormant

import openreg


def test_the_package_imports_nothing_from_the_layer_above():
    package = Path(openreg.__file__).parent
    upward = re.compile(r"^ *(from|import) _openreg_(?!dormant)", re.MULTILINE)
    found = [path for path in package.rglob("*.py") if upward.search(path.read_text("utf-8"))]
    assert found == [package / "__main__.py"]  # Which nothing imports.


def test_the_dormant_layer_imports_nothing_of_the_others():
    source = Path(openreg_tools.dormant.__file__).read_text("utf-8")
    assert not re.search(r"^ *(from|import) _?openreg(?!_dormant)", source, re.MULTILINE)
