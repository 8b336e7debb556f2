"""Runs a notebook's cells in order, in this process, until one fails. The file is not changed."""

import json
import linecache
import os
import re
import subprocess
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

# They change only what is shown, so a cell means the same without them.
_COSMETIC = re.compile(
    r"%(%?time\b *|%capture\b.*|(matplotlib|config|autoreload|(re)?load_ext autoreload)\b.*)"
)


def read_cells(path: Path) -> list[str]:
    """The code cells. Raises `ValueError` if it is not a notebook of Python."""
    try:
        notebook = json.loads(path.read_bytes())
        cells = [
            "".join(each["source"]) for each in notebook["cells"] if each["cell_type"] == "code"
        ]
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
    except OSError as error:
        raise ValueError(f"cannot read the notebook: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f"{path} is not a Jupyter notebook of format 4") from None
    if not str(language).lower().startswith("python"):
        raise ValueError(f"{path} is a notebook of {language}, not of Python")
    return cells


def _ipython() -> Callable[[str, str], None]:
    from IPython.core.compilerop import CachingCompiler
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    names: dict[str, str] = {}

    class Compiler(CachingCompiler):
        def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
            return names.get(raw_code) or str(
                super().get_code_name(raw_code, transformed_code, number)
            )

    class Shell(InteractiveShell):
        def enable_gui(self, gui: object = None) -> None:
            """`%matplotlib` asks for an event loop, and there is no window."""

    # Without it, IPython would add the cells to the user's own history.
    config = Config({"HistoryManager": {"enabled": False}})
    shell = Shell.instance(config=config, compiler_class=Compiler)
    shell.showtraceback = shell.showsyntaxerror = lambda *args, **kwargs: None  # Python shows it.

    def run(name: str, source: str) -> None:
        names[source] = name
        shell.run_cell(source, store_history=True).raise_error()

    return run


def _without_magics(name: str, source: str) -> str:
    """Line for line, so that the numbers stay."""
    lines = []
    for line in source.splitlines():
        indent, text = line[: len(line) - len(line.lstrip())], line.lstrip()
        if cosmetic := _COSMETIC.match(text):
            text = text[cosmetic.end() :] or "pass"
        elif re.match(r"![^=][^{$]*(?<!\\)$", text):
            text = f"_run_in_shell({text[1:]!r})"
        elif re.match(r"![^=]|%%?[a-z]", text):
            sys.exit(f"openreg: {name} needs IPython for {text!r}. Run: pip install ipython")
        lines.append(indent + text)
    return "\n".join(lines)


def _run_in_shell(command: str) -> None:
    """As in a notebook, its failure does not end the run."""
    sys.stdout.flush()
    subprocess.run(command, shell=True, check=False)


def _plain_python() -> Callable[[str, str], None]:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    namespace: dict[str, Any] = vars(module)
    namespace.update(display=print, _run_in_shell=_run_in_shell)

    def run(name: str, source: str) -> None:
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        try:
            code = compile(source, name, "exec")
        except SyntaxError:
            code = None
        exec(code or compile(_without_magics(name, source), name, "exec"), namespace)

    return run


def main() -> None:
    del sys.argv[0]
    path = Path(sys.argv[0])
    cells = read_cells(path)
    os.chdir(path.parent)  # As Jupyter does.
    sys.path[0] = ""
    os.environ.setdefault("MPLBACKEND", "agg")  # A window would wait to be closed.
    try:
        run = _ipython()
    except ImportError:
        run = _plain_python()
    for number, source in enumerate(cells, 1):
        run(f"{path.name}[{number}]", source)


if __name__ == "__main__":
    main()
