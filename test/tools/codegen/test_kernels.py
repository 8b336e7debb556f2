import codecs
import os
import re
import sys

import pytest
from codegen import kernels, torch_schemas
from codegen.kernels import declarations, native_ops, wrappers
from torchgen.gen import get_grouped_native_functions

LIST = """\
# A comment.
structured:
  - add.out: {dtypes: [bool, complex]}  # Another.

unstructured:
  - relu
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "ops.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return native_ops.read(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        LIST,
        LIST.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + LIST.encode(),
        LIST.encode("utf-16"),
        LIST.replace(" {dtypes: [bool, complex]}", "\n      dtypes: [bool, complex]"),
        LIST.replace("relu", "'relu':"),
    ],
    ids=["plain", "crlf", "bom", "utf-16", "block", "quoted"],
)
def test_spellings_of_one_list(text, read):
    add, relu = read(text)
    assert {str(f.func.name) for f in add.variants} == {"add.Tensor", "add_.Tensor", "add.out"}
    assert add.dtypes == ("Bool", "ComplexFloat", "ComplexDouble")
    assert ([str(f.func.name) for f in relu.variants], relu.dtypes) == (["relu"], None)


@pytest.mark.parametrize("text", ["", "# Nothing yet.\n", "structured:\nunstructured: []\n"])
def test_a_list_may_be_empty(text, read):
    assert read(text) == []


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("add.out", "ad.out", 3, "unknown operator 'ad.out'; did you mean 'add.out'?"),
        ("add.out", "aten::add.out", 3, "did you mean 'add.out'?"),
        ("add.out", "add", 3, "did you mean 'add.out'?"),
        ("add.out", "add.Tensor", 3, "list 'add.out' instead"),
        ("add.out", "abs.out", 3, "'abs.out' is not structured in PyTorch"),
        ("relu", "ReLU", 6, "did you mean 'relu'?"),
        ("relu", "relu\n  - relu", 7, "line 6 already registers 'relu'"),
        ("relu", "add_.Tensor", 6, "line 3 already registers 'add_.Tensor'"),
        ("relu", "", 6, "expected the name of one operator"),
        ("relu", "[relu]", 6, "expected `- name`"),
        ("- relu", "relu", 6, "expected a list of operators"),
        ("unstructured", "unstructred", 5, "did you mean 'unstructured'?"),
        ("unstructured", "structured", 5, "duplicate section 'structured'"),
        ("dtypes", "dtype", 3, "unknown option 'dtype'; did you mean 'dtypes'?"),
        ("bool", "flaot32", 3, "did you mean 'float32'?"),
        ("[bool, complex]", "bool", 3, "expected a list of dtypes"),
        ("[bool, complex]", "[]", 3, "`dtypes` is empty"),
        ("{dtypes: [bool, complex]}", "[bool]", 3, "expected the option `dtypes:`"),
        ("complex]}", "complex], shortcut: maybe}", 3, "expected true or false"),
        ("complex]", "complex", 3, "malformed YAML"),
        ("  - relu", "\t- relu", 6, "malformed YAML"),
        ("relu", "relu\0", 6, "save the file as UTF-8"),
        (LIST, "- relu", 1, "expected the section `structured:` or `unstructured:`"),
    ],
)
def test_a_mistake_is_reported_with_its_line(old, new, line, message, read):
    with pytest.raises(native_ops.ListError) as error:
        read(LIST.replace(old, new))
    assert f"ops.yaml:{line}: error: " in str(error.value)
    assert message in str(error.value)


def test_the_command_fails_without_a_traceback(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["kernels", "missing.yaml", "ops.h", "ops.cpp"])
    with pytest.raises(SystemExit, match=r"missing\.yaml: error: No such file"):
        kernels.main()
    assert list(tmp_path.iterdir()) == []


def test_only_changed_files_are_written(tmp_path):
    op_list, header, first, second = (tmp_path / name for name in ("ops.yaml", "h", "1", "2"))
    op_list.write_text(LIST)
    kernels.generate(op_list, header, [first, second])
    for path in (header, first, second):
        os.utime(path, (0, 0))
    op_list.write_text(LIST.replace("bool", "int8"))
    kernels.generate(op_list, header, [first, second])
    assert [path.stat().st_mtime != 0 for path in (header, first, second)] == [False, True, False]


def test_a_kernel_that_is_taken_off_the_list_is_declared_but_not_registered(tmp_path):
    op_list, header, source, kernel = (tmp_path / name for name in ("ops.yaml", "h", "1", "k"))
    op_list.write_text(LIST)
    kernel.write_text("TORCH_IMPL_FUNC(add_out)\n(...) {}\nTORCH_IMPL_FUNC(mul_out)(...) {}")
    kernels.generate(op_list, header, [source], [kernel])
    assert [header.read_text().count(f"struct structured_{op}_out") for op in ("add", "mul")] == [
        1,
        1,
    ]
    assert '"add.out"' in source.read_text()
    assert "mul" not in source.read_text()


def test_precomputed_arguments_reach_impl(read):
    ops = read("structured: [avg_pool2d.out]")
    assert "int64_t kH, int64_t kW" in declarations.header(ops)
    assert "op.impl(self, precomputed.kH, precomputed.kW" in wrappers.source(ops)


def test_every_structured_operator_can_be_listed(read):
    groups = get_grouped_native_functions(torch_schemas.load().native_functions)
    names = [str(group.out.func.name) for group in groups if group.structured]
    ops = read("structured:\n" + "".join(f"- {name}: {{dtypes: [floating]}}\n" for name in names))
    assert declarations.header(ops).count("void impl(") == len(names) > 200
    assert wrappers.source(ops).count("m.impl(") == sum(len(op.variants) for op in ops)


def test_a_native_kernel_keeps_its_operators_sync_rule(read):
    source = wrappers.source(read("structured: [_linalg_svd.U]\nunstructured: [relu]"))
    synced = re.findall(r'withSyncRule\("(.*?)"', source)
    assert synced == ["aten::_linalg_svd", "aten::_linalg_svd.U"]
