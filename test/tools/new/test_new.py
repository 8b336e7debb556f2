"""`openreg new`, as far as it can be judged without a build."""

import ast
import re
import subprocess
from pathlib import Path, PurePosixPath

import pytest
import yaml
from openreg_tools.new import names, parts, project, sources

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="module")
def files():
    return project.render("my_chip")


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_dir() or path.read_text(encoding="utf-8")
        for path in folder.rglob("*")
    }


def test_every_file_is_kept_or_left_out_on_purpose():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a checkout")
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    undecided = [path for path in tracked if parts.is_kept(path) is None]
    assert not undecided, "Add these, or their folders, to tools/openreg_tools/new/parts.py"
    listed = [*parts.KEPT, *(path for paths in parts.LEFT_OUT.values() for path in paths)]
    assert len(listed) == len(set(listed))
    assert [path for path in listed if not (ROOT / path).exists()] == []


def test_each_form_of_the_name_is_renamed():
    text = "An openreg kOpenReg OPENREG_MEMORY orMalloc(x or y, forEach) an occl ProcessGroupOCCL"
    assert names.rename(text, "my_chip") == (
        "A my_chip kMyChip MY_CHIP_MEMORY myChipMalloc(x or y, forEach) a my_chipccl "
        "ProcessGroupMyChipCCL"
    )
    assert names.rename("an openreg orInit occl", "orb") == "an orb orbInit orbccl"


@pytest.mark.parametrize(
    "leftover",
    [
        r"(?i)open_?reg",
        r"\bor[A-Z]|(?i:occl)",
        r"my_chip (run|info|ops|new|check)\b",
        r"LITERALINCLUDE|SIMULATOR ONLY|@\w+@",
        r"(?i)sanitiz|cuda.mode|as_cuda\b|my_chip\.graph\b|_EXECUTOR|redirect|windowStaging",
    ],
)
def test_nothing_is_left_over(files, leftover):
    # The licence names its authors, and the README and CI the suite and the guide that come next.
    meant = r"The openreg authors|openreg check --device|can get openreg|`docs/porting/` in openreg"
    found = [
        f"{path}: {line}"
        for path, text in files.items()
        for line in (path, *re.sub(meant, "", text).splitlines())
        if re.search(leftover, line)
    ]
    assert found == []


def test_every_include_and_every_reference_resolves(files):
    generated = {"generated/DeviceRules.inc", "native/Operators.h"}
    notes = set(re.findall(r"/// Note (\[.+?\])", "".join(files.values())))
    for path, text in files.items():
        here = PurePosixPath(path).parent
        for header in set(re.findall(r'^#include "(.+)"', text, re.MULTILINE)) - generated:
            roots = ("csrc", here, "third_party/my_chip/src")
            assert any(f"{root}/{header}" in files for root in roots), f"{path}: {header}"
        assert set(re.findall(r"docs/[\w/-]+\.md", text)) <= set(files), path
        assert set(re.findall(r"See Note (\[.+?\])", text)) <= notes, path


def test_every_import_of_its_own_modules_resolves(files):
    def source(module):
        stem = module.replace(".", "/")
        endings = (".py", ".pyi", "/__init__.py", "/__init__.pyi")
        return next((files[stem + each] for each in endings if stem + each in files), None)

    for path in (path for path in files if path.endswith((".py", ".pyi"))):
        for node in ast.walk(ast.parse(files[path], path)):
            if isinstance(node, ast.ImportFrom) and re.match(
                "_?my_chip|codegen", node.module or ""
            ):
                text = source(node.module)
                assert text is not None, f"{path}: {node.module}"
                for name in (alias.name for alias in node.names):
                    is_module = source(f"{node.module}.{name}") is not None
                    assert is_module or re.search(rf"\b{name}\b", text), f"{path}: {name}"
    stubs = {PurePosixPath(path).stem for path in files if path.startswith("my_chip/_C/")}
    bound = re.findall(r'addSubmodule\("(\w+)"', "".join(files.values()))
    assert stubs == {"__init__", *bound}


def test_the_templates_keep_step_with_openreg(files):
    tomllib = pytest.importorskip("tomllib")
    ours = tomllib.loads(names.rename((ROOT / "pyproject.toml").read_text(), "my_chip"))
    theirs = tomllib.loads(files["pyproject.toml"])
    assert theirs["build-system"] == ours["build-system"]
    assert theirs["tool"]["pytest"] == ours["tool"]["pytest"]
    assert theirs["project"]["requires-python"] == ours["project"]["requires-python"]
    assert theirs["project"]["entry-points"].items() <= ours["project"]["entry-points"].items()
    settings = set(re.findall(r'"(MY_CHIP_\w+)"', files["csrc/runtime/Settings.cpp"]))
    assert set(re.findall(r"^\| `(MY_CHIP_\w+)`", files["README.md"], re.MULTILINE)) == settings
    matrix = yaml.safe_load(files[".github/workflows/ci.yml"])["jobs"]["test"]["strategy"]["matrix"]
    assert {f"third_party/{each}/CMakeLists.txt" for each in matrix["driver"]} <= set(files)


@pytest.mark.parametrize(
    ("candidates", "reason"),
    [
        (["", "a", "Acme", "npu2", "my-chip", "_x", "a__b", "x" * 25], "lowercase letters"),
        (["../up", "a b", "acme\n", "açme", 'x";y'], "lowercase letters"),
        (["openreg", "my_openreg", "open_reg"], "openreg's own"),
        (["class", "lambda", "template", "linux"], "keyword"),
        (["json", "numpy", "aten"], "needs has it"),
        (["cpu", "cuda", "xla", "meta", "privateuseone"], "torch has a device"),
        (["nn", "relu", "to", "eval", "leaf", "contrib"], "exists"),
        (["malloc", "socketpair"], "C library"),
        (["at", "third_party", "native", "build", "minimal_driver"], "already use"),
    ],
)
def test_a_bad_name_is_refused(tmp_path, candidates, reason):
    for name in candidates:
        with pytest.raises(project.Refusal, match=reason):
            project.create(name, tmp_path / "above" / "project")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("name", ["acme", "npu", "mlu", "tpu", "gcu", "musa", "foo", "vendor"])
def test_a_likely_name_is_accepted(name):
    assert f"{name}/__init__.py" in project.render(name)


def test_a_place_that_is_in_use_is_refused(tmp_path):
    (tmp_path / "full").mkdir()
    (tmp_path / "full" / ".hidden").write_text("mine")
    (tmp_path / "file").write_text("mine")
    before = contents(tmp_path)
    for place, reason in [
        ("full", "is not empty"),
        ("full/missing/..", "is not empty"),
        ("file", "is not a folder"),
        ("missing/../file", "is not a folder"),
    ]:
        with pytest.raises(project.Refusal, match=reason):
            project.create("acme", tmp_path / place)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("place", ["empty", "empty/new/deeper"])
def test_a_failure_while_writing_leaves_nothing(tmp_path, monkeypatch, place):
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr(project, "render", lambda name: {"a/b": "", "c": "", "c/d": ""})
    with pytest.raises(OSError, match="exists"):
        project.create("acme", tmp_path / place)
    assert contents(tmp_path) == {"empty": True}


def test_the_command_works_from_what_a_wheel_holds_without_the_backend(python, tmp_path, files):
    site, work = tmp_path / "site", tmp_path / "work"
    work.mkdir()
    steps = ["egg_info", "--egg-base", tmp_path, "build_py", "--build-lib", site]
    python("setup.py", "--quiet", *steps, cwd=ROOT)
    in_sdist = (tmp_path / "openreg.egg-info" / "SOURCES.txt").read_text().splitlines()
    assert set(sources.read()) <= set(in_sdist)

    # `site` has no compiled library, so its `openreg` cannot be imported.
    command = ["-c", "from openreg_tools.cli import main; main()", "new", "my_chip"]
    first = python(*command, cwd=work, env={"PYTHONPATH": str(site)})
    assert re.fullmatch(r"Warning: .*init_device_mesh.*underscore\.\n", first.stderr)
    assert "my_chip/README.md" in first.stdout
    written = contents(work / "my_chip")
    assert {path: text for path, text in written.items() if text is not True} == files

    second = python(*command, cwd=work, env={"PYTHONPATH": str(site)}, check=False)
    assert (second.returncode, second.stdout) == (1, "")
    assert second.stderr == "openreg new: 'my_chip' is not empty. Nothing was written.\n"
    assert contents(work / "my_chip") == written
