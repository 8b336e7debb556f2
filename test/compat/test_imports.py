import importlib
import sys

import pytest

from openreg._compat.imports import when_imported


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The folder of a package `watched`, with a module `watched.inner.leaf`."""
    folder = tmp_path / "watched"
    (folder / "inner").mkdir(parents=True)
    for name in ("__init__.py", "inner/__init__.py", "inner/leaf.py"):
        (folder / name).write_text("finished = True")
    monkeypatch.syspath_prepend(tmp_path)
    yield folder
    for name in ("watched", "watched.inner", "watched.inner.leaf"):
        sys.modules.pop(name, None)


def test_every_watcher_of_a_module_fires_once_and_in_order(package):
    calls = []
    for tag in "abc":
        when_imported("watched.inner.leaf", lambda m, tag=tag: calls.append((tag, m.finished)))
    assert "watched" not in sys.modules
    importlib.reload(importlib.import_module("watched.inner.leaf"))
    assert calls == [("a", True), ("b", True), ("c", True)]


def test_so_do_watchers_that_start_while_the_module_runs(package):
    (package / "__init__.py").write_text(
        "from openreg._compat.imports import when_imported\n"
        "calls = []\n"
        "when_imported(__name__, lambda module: calls.append(('a', module.finished)))\n"
        "when_imported(__name__, lambda module: calls.append(('b', module.finished)))\n"
        "finished = True\n"
    )
    assert importlib.import_module("watched").calls == [("a", True), ("b", True)]


def test_stopping_one_watch_leaves_the_others(package):
    calls = []
    stop = when_imported("watched.inner", calls.append)
    when_imported("watched.inner", calls.append)
    stop()
    module = importlib.import_module("watched.inner")
    assert calls == [module]


@pytest.mark.parametrize("name", ["torch.renamed", "torch.nn.renamed", "torch.renamed.leaf"])
def test_a_module_that_torch_lacks_is_an_error_at_once(name):
    with pytest.raises(ModuleNotFoundError, match=name):
        when_imported(name, print)


def test_another_packages_is_an_error_at_each_import_of_the_package(package):
    stop = when_imported("watched.inner.renamed", print)
    for _ in range(2):
        with pytest.raises(ModuleNotFoundError, match=r"watched\.inner\.renamed"):
            importlib.import_module("watched")
    stop()
    assert importlib.import_module("watched").finished
