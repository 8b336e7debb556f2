"""No include, import or driver call goes against the layers, or against tools/parts.json."""

import ast
import json
import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

LAYERS = ["runtime", "native", "aten", "python"]  # Folders of csrc. Each may use the earlier ones.
DRIVER_HEADER = Path("third_party/openreg/include/openreg.h")
TORCH_HEADERS = ("ATen/", "c10/", "torch/", "pybind11/")
DORMANT = Path("tools/openreg_tools/dormant")
TOOLS_FOR_THE_PACKAGE = {
    Path("openreg/__init__.py"): "openreg_tools.dormant",
    Path("openreg/__main__.py"): "openreg_tools.cli",
}
RULES = ["driver", "layers", "parts", "simulator calls", "tools", "dormant", "private names"]


def is_within(module, package):
    return f"{module}.".startswith(f"{package}.")


def mentions(node, name):
    return any(
        name in (getattr(each, "id", None), getattr(each, "attr", None)) for each in ast.walk(node)
    )


def imports(node, package, guarded=False):
    """Each dotted name that running `node` may import, and whether `PARTS` is checked first.

    `_C.name` counts, since a part's bindings are a submodule of `_C`.
    """
    children = ast.iter_child_nodes(node)
    match node:
        case ast.Import(names):
            yield from ((alias.name, guarded) for alias in names)
        case ast.ImportFrom(module, names, level):
            base = package[: len(package) - level + 1] if level else ()
            prefix = ".".join(filter(None, (*base, module)))
            yield from ((f"{prefix}.{alias.name}", guarded) for alias in names)
        case ast.Attribute(ast.Name("openreg"), name) if re.match("_[^_]", name):
            yield f"openreg.{name}", guarded
        case ast.Attribute(ast.Name("_C"), name):
            yield f"openreg._C.{name}", guarded
        case ast.If(test) if mentions(test, "TYPE_CHECKING"):
            children = node.orelse
        case ast.If(test) | ast.IfExp(test):
            guarded |= mentions(test, "PARTS")
    for child in children:
        yield from imports(child, package, guarded)
        if isinstance(child, ast.If) and isinstance(child.body[-1], ast.Return | ast.Raise):
            guarded |= mentions(child.test, "PARTS")


class Tree:
    """The sources under `root`. All paths are relative to it."""

    def __init__(self, root):
        self.root = root
        entries = json.loads((root / "tools/parts.json").read_text())
        # An entry without `needs` is no switch of the build, and only says what a vendor is handed.
        self.parts = {
            name: entry
            for name, entry in entries.items()
            if "needs" in entry or name in ("core", "simulator")
        }
        self.owners = {
            Path(path): name for name, part in self.parts.items() for path in part["paths"]
        }

    def files(self, folders, suffixes):
        found = (path for folder in folders for path in (self.root / folder).rglob("*"))
        return sorted(path.relative_to(self.root) for path in found if path.suffix in suffixes)

    def code(self, file):
        """C++ without its comments."""
        token = r"""("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/"""
        return re.sub(token, r"\1", (self.root / file).read_text(), flags=re.DOTALL)

    def owner(self, path):
        listed = (each for each in (path, *path.parents) if each in self.owners)
        return self.owners.get(next(listed, None), "core")

    def usable_by(self, part):
        entry = self.parts[part]
        shared = {"core", "simulator"} if entry.get("simulator") else {"core"}
        return shared.union([part], *map(self.usable_by, entry.get("needs", [])))

    def header(self, file, name):
        """The project's file that `name` means in `file`, if any. It may be a generated one."""
        for folder in (file.parent, DRIVER_HEADER.parent, Path("csrc"), Path()):
            path = Path(os.path.normpath(folder / name))
            if (self.root / path).is_file():
                return path
        is_generated = "/" in name and (self.root / "csrc" / name).parent.is_dir()
        return Path("csrc", name) if is_generated else None

    def module(self, name):
        """The project's file or folder that holds a dotted name, if any."""
        words = name.split(".")
        folder = Path() if words[0] == "openreg" else Path("tools")
        for count in range(len(words), 0, -1):
            for suffix in (".py", ".pyi", ""):
                path = Path(f"{folder.joinpath(*words[:count])}{suffix}")
                if (self.root / path).exists():
                    return path
        return None

    def simulator_calls(self):
        declarations = re.sub(r"(?m)^\s*#.*", "", self.code(DRIVER_HEADER)).split(";")
        marked = (each for each in declarations if re.search(r"\bOPENREG_SIMULATOR\b", each))
        return {name for each in marked for name in re.findall(r"\b(or[A-Z]\w*)\s*\(", each)}

    def violations(self):
        """Each is a rule, a file, and what the file should not use."""
        calls = self.simulator_calls()
        for file in self.files(["csrc", "third_party", "tools", "examples"], {".cpp", ".h", ".c"}):
            code = self.code(file)
            for name in re.findall(r'(?m)^\s*#\s*include\s*["<]([^">]+)', code):
                yield from ((rule, str(file), name) for rule in self.broken_by_include(file, name))
            if not file.is_relative_to("third_party") and not file.is_relative_to("csrc/simulator"):
                used = calls.intersection(re.findall(r"\w+", code))
                yield from (("simulator calls", str(file), name) for name in sorted(used))
        for file in self.files(["openreg", "tools/codegen", DORMANT], {".py"}):
            package = file.parent.parts[file.is_relative_to("tools") :]
            for name, guarded in imports(ast.parse((self.root / file).read_text()), package):
                broken = self.broken_by_import(file, name, guarded)
                yield from ((rule, str(file), name) for rule in broken)
        for file in self.files(["tools/openreg_tools"], {".py"}):
            for name, _ in imports(ast.parse((self.root / file).read_text()), file.parts[1:-1]):
                if name.startswith("openreg._"):
                    yield "private names", str(file), name

    def broken_by_include(self, file, name):
        header = self.header(file, name)
        if file.is_relative_to("third_party"):
            if name.startswith(TORCH_HEADERS) or (header and header.parts[0] != "third_party"):
                yield "driver"
        elif header is None or header.is_relative_to(DRIVER_HEADER.parent):
            return
        elif header.is_relative_to("third_party"):
            yield "driver"  # One of its private headers.
        elif self.owner(header) not in self.usable_by(self.owner(file)):
            yield "parts"
        elif file.is_relative_to("csrc") and (layer := file.parts[1]) in LAYERS:
            below = LAYERS[: LAYERS.index(layer) + 1]
            binds = file.name == "Bindings.cpp" and self.owner(file) != "core"
            if header.parts[1] not in below and not (binds and name == "python/Bindings.h"):
                yield "layers"

    def broken_by_import(self, file, name, guarded):
        if file.is_relative_to(DORMANT):
            is_ours = name.partition(".")[0] in ("openreg", "openreg_tools")
            if is_ours and not is_within(name, "openreg_tools.dormant"):
                yield "dormant"
        elif is_within(name, "openreg_tools"):
            if not is_within(name, TOOLS_FOR_THE_PACKAGE.get(file, "")):
                yield "tools"
        elif (module := self.module(name)) and not file.is_relative_to("openreg/tooling"):
            part = self.owner(file)
            # CUDA mode renames whichever parts the build has.
            is_optional = guarded and part == "cuda_mode"
            if self.owner(module) not in self.usable_by(part) and not is_optional:
                yield "parts"


@pytest.fixture(scope="module")
def violations():
    return list(Tree(ROOT).violations())


@pytest.mark.parametrize("rule", RULES)
def test_the_sources_keep_to_the_layers(violations, rule):
    found = sorted({f"{file} uses {name}" for broken, file, name in violations if broken == rule})
    assert not found, "\n".join(found)


def test_the_rules_have_something_to_go_by():
    """A misspelt path or a renamed macro would let anything pass."""
    tree = Tree(ROOT)
    assert tree.simulator_calls()
    assert [str(path) for path in tree.owners if not (ROOT / path).exists()] == []
    assert all(tree.usable_by(part) <= set(tree.parts) for part in tree.parts)
    files = tree.files(
        ["csrc/integrations", "csrc/simulator", "openreg/_integrations", "openreg/_simulator"],
        {".cpp", ".h", ".py"},
    )
    unlisted = [str(file) for file in files if tree.owner(file) == "core"]
    assert unlisted == ["openreg/_integrations/__init__.py"]


PARTS = {
    "core": {"paths": ["csrc/native/minimal"]},
    "kernels": {"needs": [], "paths": ["csrc/native"]},
    "simulator": {"simulator": True, "paths": ["csrc/simulator"]},
    "window": {"simulator": True, "needs": [], "paths": ["csrc/simulator/window"]},
    "graph": {
        "needs": ["window"],
        "paths": ["csrc/simulator/graph", "openreg/graph.py", "openreg/_C/graph.pyi"],
    },
    "top": {"needs": ["graph"], "paths": ["csrc/integrations/top", "openreg/top.py"]},
    "cuda_mode": {"needs": [], "paths": ["openreg/cuda_mode"]},
}
SOURCES = {
    "tools/parts.json": json.dumps(PARTS),
    DRIVER_HEADER: """
        #define OPENREG_SIMULATOR
        orError_t orMalloc(void** pointer); /// Not OPENREG_SIMULATOR.
        OPENREG_SIMULATOR orError_t orGetWindow(orWindow* window);
        """,
    "third_party/openreg/src/Heap.h": "",
    "csrc/runtime/Device.h": "",
    "csrc/native/Kernels.h": "",
    "csrc/native/minimal/Copy.h": "",
    "csrc/aten/Fallback.h": "",
    "csrc/python/Bindings.h": "",
    "csrc/simulator/Shared.h": "",
    "csrc/simulator/window/Window.h": "",
    "csrc/simulator/graph/Graph.h": "",
    "openreg/graph.py": "",
    "openreg/_C/graph.pyi": "",
}
GUARDED = "if 'graph' in PARTS:\n    from openreg import graph"


@pytest.mark.parametrize(
    ("file", "text", "rule"),
    [
        ("third_party/openreg/src/A.cpp", '#include "Heap.h"\n#include <openreg.h>', None),
        ("third_party/openreg/src/A.cpp", "#include <c10/core/Device.h>", "driver"),
        ("third_party/openreg/src/A.cpp", '#include "runtime/Device.h"', "driver"),
        ("csrc/runtime/A.cpp", '#include "../../third_party/openreg/src/Heap.h"', "driver"),
        ("csrc/runtime/A.cpp", '#include "native/minimal/Copy.h"', "layers"),
        ("csrc/runtime/A.cpp", '#include "../aten/Fallback.h"', "layers"),
        ("csrc/runtime/A.cpp", '// #include "aten/Fallback.h"', None),
        ("csrc/native/A.cpp", "#include <aten/Fallback.h>", "layers"),
        ("csrc/native/A.cpp", '#include "python/Bindings.h"', "layers"),
        ("csrc/native/Bindings.cpp", '#include "python/Bindings.h"', None),
        ("csrc/aten/Bindings.cpp", '#include "python/Bindings.h"', "layers"),
        ("csrc/aten/A.cpp", '#include "native/minimal/Copy.h"', None),
        ("csrc/aten/A.cpp", '#include "native/Kernels.h"', "parts"),
        ("csrc/aten/A.cpp", '#include "native/Generated.h"', "parts"),
        ("csrc/python/A.cpp", '#include "simulator/window/Window.h"', "parts"),
        ("csrc/python/A.cpp", '#include "simulator/Shared.h"', "parts"),
        ("csrc/simulator/window/A.cpp", '#include "simulator/Shared.h"', None),
        ("csrc/simulator/window/A.cpp", '#include "simulator/graph/Graph.h"', "parts"),
        ("csrc/integrations/top/A.cpp", '#include "simulator/window/Window.h"', None),
        ("csrc/runtime/A.cpp", "orMalloc(&pointer); // Not orGetWindow().", None),
        ("csrc/runtime/A.cpp", "check(orGetWindow(&window));", "simulator calls"),
        ("csrc/simulator/window/A.cpp", "check(orGetWindow(&window));", None),
        ("openreg/a.py", "def f():\n    from openreg.graph import Graph", "parts"),
        ("openreg/a.py", "from . import graph", "parts"),
        ("openreg/a.py", "from openreg._C import graph", "parts"),
        ("openreg/a.py", "from openreg import _C\n_C.graph.replay()", "parts"),
        ("openreg/a.py", "if TYPE_CHECKING:\n    import openreg.graph", None),
        ("openreg/a.py", GUARDED, "parts"),
        ("openreg/top.py", "import openreg.graph", None),
        ("openreg/cuda_mode/a.py", GUARDED, None),
        ("openreg/cuda_mode/a.py", "def f():\n    from .. import graph", "parts"),
        ("openreg/__init__.py", "from openreg_tools import dormant", None),
        ("openreg/__init__.py", "from openreg_tools import cli", "tools"),
        ("openreg/__main__.py", "from openreg_tools.cli import main", None),
        ("openreg/a.py", "from openreg_tools import dormant", "tools"),
        ("tools/openreg_tools/a.py", "from openreg.tooling import programs", None),
        ("tools/openreg_tools/a.py", "from openreg import _C", "private names"),
        ("tools/openreg_tools/a.py", "import openreg\nopenreg._build.PARTS", "private names"),
        (DORMANT / "a.py", "from . import strings", None),
        (DORMANT / "a.py", "import openreg", "dormant"),
        (DORMANT / "a.py", "from openreg_tools import cli", "dormant"),
    ],
    ids=str,
)
def test_a_planted_line_breaks_its_rule_and_no_other(tmp_path, file, text, rule):
    for path, contents in (SOURCES | {file: text}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(contents)
    found = [each[:2] for each in Tree(tmp_path).violations()]
    assert found == ([(rule, str(file))] if rule else [])
