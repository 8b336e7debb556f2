import re
from pathlib import Path

import openreg


def test_the_package_imports_nothing_from_the_layer_above():
    package = Path(openreg.__file__).parent
    upward = re.compile(r"^ *(from|import) _openreg_", re.MULTILINE)
    found = [path for path in package.rglob("*.py") if upward.search(path.read_text("utf-8"))]
    assert found == [package / "__main__.py"]  # Which nothing imports.
