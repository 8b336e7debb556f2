"""The table of rules, and the generator that reads it."""

import pytest
import torch
from codegen import rule_table, rules


@pytest.fixture
def table(monkeypatch, tmp_path):
    def write(text):
        (tmp_path / "rules.yaml").write_text(text)
        rules.rows.cache_clear()

    monkeypatch.setattr(rules, "FOLDER", tmp_path)
    yield write
    rules.rows.cache_clear()


def test_a_row_reaches_the_tables(table):
    table("- {ops: [add], refuses: [int8], sync: true, devices: {other: Same}, why: A test.}")
    source = rules.source()
    assert "hasDtype(firstOf(self), {c10::ScalarType::Char})" in source
    for overload in ("add.Tensor", "add_.Tensor", "add.out"):
        assert f'{{.op = "aten::{overload}", .refuse = refuse0, .sync = sync0}}' in source
    assert '{.op = "aten::add.Scalar", .refuse = refuse1, .sync = sync0}' in source
    assert '{"aten::add.Tensor", "self",' in source
    assert '{"aten::add.Tensor", "other",' not in source


def test_a_condition_leaves_out_the_overloads_that_lack_its_arguments(table):
    table('- {ops: [scatter], sync: true, when: reduce == "dim" && self.dim() > 1, why: x}')
    source = rules.source()
    assert '.op = "aten::scatter.reduce"' in source
    assert '.op = "aten::scatter.src"' not in source
    assert "const auto reduce = call.arguments[4].to<std::string>();" in source
    assert "const auto dim" not in source


def test_an_operator_that_only_some_releases_have_may_be_absent(table):
    table('- {ops: ["no_such_operator?", mm.out], sync: true, why: x}')
    assert rules.source().count(".sync =") == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- {ops: [add], refuse: [int8], why: x}", "no field `refuse`. Is 'refuses' meant"),
        ("- {ops: [softplsu], sync: true, why: x}", "called 'softplsu'. Is 'softplus' meant"),
        ("- {ops: [add_], sync: true, why: x}", "no operator called 'add_'"),
        ("- {ops: [add.Tensro], sync: true, why: x}", "Is 'add.Tensor' meant"),
        ("- {ops: [add], refuses: [int7], why: x}", "'int7' is not a dtype"),
        ("- {ops: add, sync: true, why: x}", "in `ops`, 'add' is not of type list"),
        ("- {ops: [add], sync: Always, why: x}", "in `sync`, 'Always' is not of type bool"),
        ("- {ops: [add], sync: true}", "`why`"),
        ("- {ops: [add], why: x}", "says nothing"),
        ("- {ops: [add], devices: {other: Host}, why: x}", "'Host' is not one of Same, "),
        ("- {ops: [add], devices: {ohter: Cpu}, why: x}", "no tensor called ohter"),
        ("- {ops: [add], host_results: true, when: alpha.equal(1), why: x}", "`when` goes only"),
        ("- {ops: [add], raises: TypeError, why: x}", "both `raises` and `message`"),
        ("- {ops: [linalg_matmul], refuses: [int8], why: x}", "made of other operators"),
        ("- {ops: [scatter], sync: true, when: src.dim() > value.toInt(), why: x}", "no overload"),
        ("\n\n- {ops: [add], sync: 1, why: x}", r"rules.yaml:3: "),
        ("- {ops: [add", r"rules.yaml: error: "),
        ("ops: [add]", "a list of rows"),
    ],
)
def test_a_mistake_is_named(table, text, cause):
    table(text)
    with pytest.raises(rule_table.TableError, match=cause):
        rules.source()


def test_an_operator_has_one_adapter(table):
    table("- {ops: [add], adapter: a, why: x}\n- {ops: [add], adapter: b, why: x}")
    with pytest.raises(rule_table.TableError, match="has an `adapter` already"):
        rules.adapters_source()


def test_misplaced_indices_get_cudas_words():
    x, indices = torch.arange(3), torch.tensor([1], device="openreg")
    with pytest.raises(RuntimeError, match=r"indices should be either on cpu or .* \(cpu\)"):
        x[indices]
    assert x.to("openreg")[indices.cpu()].item() == 1
