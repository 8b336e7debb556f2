"""Which files of a checkout have device-generic tests, and which release they are for."""

import re
from pathlib import Path

# Their tests start ranks or build extensions, and need a launcher of their own.
_LEFT_OUT = ("distributed", "cpp_extensions")


def _release(version: str) -> list[str]:
    return re.findall(r"\d+", version)[:2]


class Checkout:
    def __init__(self, folder: Path) -> None:
        """`folder` is its root, or its `test` folder. Raises `ValueError` if it is neither."""
        folder = folder.resolve()
        self.tests = folder / "test" if (folder / "test").is_dir() else folder
        # By the name in a check: `nn.test_pooling` for `nn/test_pooling.py`.
        self.files = {
            ".".join(relative.with_suffix("").parts): path
            for path in sorted(self.tests.rglob("test_*.py"))
            if (relative := path.relative_to(self.tests)).parts[0] not in _LEFT_OUT
            and b"instantiate_device_type_tests(" in path.read_bytes()
        }
        if not self.files:
            raise ValueError(f"{folder} has no device-generic tests. Name a checkout of PyTorch.")

    def warning_for(self, installed: str) -> str | None:
        """The tests take their harness from the installed torch, and expect its behaviour."""
        path = self.tests.parent / "version.txt"
        if not path.is_file():
            return f"there is no {path}, so the checkout may not match torch {installed}."
        version = path.read_text(errors="replace").strip()
        if _release(version) == _release(installed):
            return None
        return (
            f"the checkout is version {version}, but torch {installed} is installed. "
            "Tests may fail for that reason alone."
        )
