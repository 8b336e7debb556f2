"""`openreg new`, as far as it can be judged without a build."""

import argparse
import ast
import json
import os
import re
import shutil
import subprocess
from pathlib import Path, PurePosixPath

import pytest
import yaml
from openreg_tools.new import command, names, parts, project, sources, templating

ROOT = Path(__file__).resolve().parents[3]
TABLE = parts.parse((ROOT / parts.FILE).read_text())
STEPS = ["driver", "copy", "kernels", "distributed", "inductor"]
KITS = {"default": None, "minimal": []} | {name: [name] for name in parts.optional(TABLE)}


@pytest.fixture(scope="module", params=KITS)
def files(request):
    """The default kit, the minimal one, and that with each part."""
    return project.render("my_chip", KITS[request.param])


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_dir() or path.read_text(encoding="utf-8")
        for path in folder.rglob("*")
    }


def test_every_file_is_kept_or_left_out_on_purpose():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a checkout")
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    undecided = [path for path in tracked if parts.owner(TABLE, path) is None]
    assert not undecided, "Add these, or their folders, to tools/parts.json"
    listed = [path for part in TABLE.values() for path in part.paths]
    assert len(listed) == len(set(listed))
    assert [path for path in listed if not (ROOT / path).exists()] == []


def test_the_default_kit_has_every_part_and_nothing_of_the_simulator():
    files = project.render("acme")
    assert files == project.render("acme", parts.optional(TABLE))
    assert {"test/conftest.py", "third_party/acme/CMakeLists.txt"} <= set(files)
    for folder in ("test/runtime/", "test/aten/", "test/driver/portable/"):
        assert any(path.startswith(folder) for path in files), folder
    assert [path for path in files if re.search(r"simulator|\.so$|_build\.py", path)] == []


def test_the_minimal_kit_is_the_core_alone():
    files = project.render("acme", [])
    assert list(json.loads(files[parts.FILE])) == ["core"]
    assert {path for path in files if path.startswith("test/")} == {
        "test/test_basics.py",
        "test/test_training.py",
    }
    assert not re.search(r"acmeccl|torch\.compile|native_ops|catch2|_REPORT", files["README.md"])


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (["autocast"], "autocast testing fixtures"),
        (["autocast,distributed"], "compat autocast distributed testing fixtures integrations"),
        ([" Autocast, ", "PROFILER autocast"], "autocast profiler testing fixtures"),
        (["Simulated Driver,driver-tests"], "simulated_driver driver_tests"),
        (["core_tests"], "testing core_tests fixtures"),
        (["examples"], "kernels examples testing fixtures"),
        (["", "core"], ""),
    ],
)
def test_a_part_brings_what_it_and_its_tests_need(requests, expected):
    assert set(parts.choose(TABLE, requests)) == {"core", *expected.split()}


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        ("autocast,distribted", "no part called 'distribted'. The nearest is 'distributed'$"),
        ("xyz", "no part called 'xyz'. Try kernels, "),
        ("tools", "no part called 'tools'"),
        ("CUDA mode", "'cuda_mode' is part of openreg's simulator"),
    ],
)
def test_a_bad_part_is_refused(tmp_path, part, reason):
    with pytest.raises(parts.Refusal, match=reason):
        project.create("acme", tmp_path / "project", [part])
    assert contents(tmp_path) == {}


def test_the_readme_lists_every_tag_under_its_step(files):
    sections = re.findall(r"(?ms)^### [^\n]*PORT\((\w+)\)(.*?)(?=^#)", files["README.md"])
    assert [step for step, _ in sections] == [step for step in STEPS if step in dict(sections)]
    listed = [
        (step, path) for step, text in sections for path in re.findall(r"(?m)^- `(.+?)`: \S", text)
    ]
    tags = [
        (step, path)
        for path in files
        for step in re.findall(r"PORT\((\w*)\):", files[path])
        if not path.endswith(".md")
    ]
    assert sorted(listed) == sorted(tags)
    assert {"driver", "copy"} <= {step for step, _ in tags}


def test_a_tags_text_ends_with_its_paragraph():
    source = "  // PORT(copy): Start your\n  // own kernel.\n  //\n  // Aside.\n  f();\n"
    readme = templating.fill("README.md.in", "acme", {}, {"Copy.cpp": source})
    assert "first.\n\n- `Copy.cpp`: Start your own kernel.\n\n###" in readme


def test_the_readme_names_only_what_was_written(files):
    paths = re.findall(r"`((?:csrc|my_chip|test|third_party|tools)/.*?)`", files["README.md"])
    assert [path for path in paths if not any(each.startswith(path) for each in files)] == []


def test_a_script_can_be_run(tmp_path):
    project.create("acme", tmp_path, ["driver_tests"])
    assert os.access(tmp_path / "tools/install-catch2.sh", os.X_OK)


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
        r"LITERALINCLUDE|SIMULATOR ONLY|^\?",
        r"@(?!TORCH_VERSION@|parts@)[\w:]+@",  # CMake fills in those two.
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
    generated = re.compile(r"generated/.+|native/Operators\.h")
    notes = set(re.findall(r"/// Note (\[.+?\])", "".join(files.values())))
    for path, text in files.items():
        here = PurePosixPath(path).parent
        for header in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
            roots = ("csrc", here, "third_party/my_chip/src")
            is_there = any(os.path.normpath(f"{root}/{header}") in files for root in roots)
            assert is_there or generated.fullmatch(header), f"{path}: {header}"
        assert set(re.findall(r"docs/[\w/-]+\.md", text)) <= set(files), path
        assert set(re.findall(r"See Note (\[.+?\])", text)) <= notes, path


def test_every_import_of_its_own_modules_resolves(files):
    def source(module):
        if module == "my_chip._build":  # The build writes it.
            return "PARTS TORCH_VERSION"
        stem = re.sub("^codegen", "tools/codegen", module.replace(".", "/"))
        endings = (".py", ".pyi", "/__init__.py", "/__init__.pyi")
        return next((files[stem + each] for each in endings if stem + each in files), None)

    for path in (path for path in files if path.endswith((".py", ".pyi"))):
        for node in ast.walk(ast.parse(files[path], path)):
            if isinstance(node, ast.ImportFrom) and re.match(
                "_?my_chip|codegen", node.module or ""
            ):
                text = source(node.module)
                assert text is not None, f"{path}: {node.module}"
                for name in {alias.name for alias in node.names} - {"*"}:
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
    (module,) = theirs["tool"]["setuptools"]["py-modules"]
    entry_points = {"torch.backends": {"my_chip": f"{module}:autoload"}}
    assert theirs["project"]["entry-points"] == entry_points
    assert "\ndef autoload()" in files[f"{module}.py"]
    code = "".join(text for path, text in files.items() if re.match("csrc|third_party", path))
    settings = set(re.findall(r'"(MY_CHIP_\w+)"', code))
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
        with pytest.raises(parts.Refusal, match=reason):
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
        with pytest.raises(parts.Refusal, match=reason):
            project.create("acme", tmp_path / place)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("place", ["empty", "empty/new/deeper"])
def test_a_failure_while_writing_leaves_nothing(tmp_path, monkeypatch, place):
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr(project, "render", lambda *_: {"a/b": "", "c": "", "c/d": ""})
    with pytest.raises(OSError, match="exists"):
        project.create("acme", tmp_path / place)
    assert contents(tmp_path) == {"empty": True}


def test_the_command_works_from_what_a_wheel_holds_without_the_backend(python, tmp_path):
    files = project.render("my_chip")
    site, work = tmp_path / "site", tmp_path / "work"
    work.mkdir()
    # By way of an sdist's files, which must therefore include all that the archive does.
    python("setup.py", "--quiet", "egg_info", "--egg-base", tmp_path, cwd=ROOT)
    in_sdist = (tmp_path / "openreg.egg-info" / "SOURCES.txt").read_text().splitlines()
    assert set(sources.read()) <= set(in_sdist)
    unpacked = tmp_path / "sdist"
    for path in (path for path in in_sdist if ".egg-info/" not in path):
        (unpacked / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, unpacked / path)
    python("setup.py", "--quiet", "build_py", "--build-lib", site, cwd=unpacked)
    assert (site / "openreg_tools" / "new" / sources.ARCHIVE).exists()

    # `site` has no compiled library, so its `openreg` cannot be imported.
    new = ["-c", "from openreg_tools.cli import main; main()", "new", "my_chip"]
    first = python(*new, cwd=work, env={"PYTHONPATH": str(site)})
    assert re.fullmatch(r"Warning: .*init_device_mesh.*underscore\.\n", first.stderr)
    assert "my_chip/README.md" in first.stdout
    written = contents(work / "my_chip")
    assert {path: text for path, text in written.items() if text is not True} == files

    second = python(*new, cwd=work, env={"PYTHONPATH": str(site)}, check=False)
    assert (second.returncode, second.stdout) == (1, "")
    assert second.stderr == "openreg new: 'my_chip' is not empty. Nothing was written.\n"
    assert contents(work / "my_chip") == written


@pytest.mark.parametrize(
    ("options", "requests"),
    [
        (["--minimal"], []),
        (["--with", "autocast", "--with=Memory-History"], ["autocast", "memory_history"]),
    ],
)
def test_the_options_choose_the_parts(tmp_path, options, requests):
    parser = argparse.ArgumentParser()
    command.add_command(parser.add_subparsers())
    arguments = parser.parse_args(["new", "acme", str(tmp_path), *options])
    arguments.run(arguments)
    written = {path: text for path, text in contents(tmp_path).items() if text is not True}
    assert written == project.render("acme", requests)


def test_the_help_and_the_docs_list_the_parts(python):
    script = "from openreg_tools.cli import main; main()"
    listing = python("-c", script, "new", "--help").stdout.partition("\nparts")[2]
    assert re.findall(r"(?m)^  (\w+) ", listing) == list(parts.optional(TABLE))
    page = (ROOT / "docs" / "new-backend.md").read_text()
    assert [name for name in parts.optional(TABLE) if f"| `{name}` |" not in page] == []
