"""The table of rules, and the generator that reads it."""

import pytest
import torch
from codegen import rules

# Only some of the supported releases of torch have these.
NOT_IN_ALL = {"_upsample_inter_area2d", "cholesky"}


@pytest.fixture
def table(monkeypatch, tmp_path):
    def write(text):
        (tmp_path / "rules.yaml").write_text(text)
        rules.rows.cache_clear()

    monkeypatch.setattr(rules, "TABLE", tmp_path / "rules.yaml")
    yield write
    rules.rows.cache_clear()


def test_every_row_names_real_operators_and_arguments():
    for row in rules.rows():
        for op in set(row["ops"]) - NOT_IN_ALL:
            forms = [name for name in (op, f"{op}_") if hasattr(torch.ops.aten, name)]
            schemas = [
                s for form in forms for s in torch._C._jit_get_schemas_for_operator(f"aten::{form}")
            ]
            assert schemas, op
            arguments = {argument.name for schema in schemas for argument in schema.arguments}
            assert set(row.get("devices", ())) <= arguments, op


def test_a_row_reaches_the_tables(table):
    table("- {ops: [add], refuses: [int8], sync: Always, devices: {other: Same}, why: A test.}")
    source = rules.source()
    assert '{"aten::add", Level::Device, setOf(c10::ScalarType::Char), ""}' in source
    assert '{"aten::add", SyncRule::Always,' in source
    assert '{"aten::add.Tensor", "self",' in source
    assert '{"aten::add.Tensor", "other",' not in source


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- {ops: [add], refuse: [int8], why: x}", "field or dtype: refuse$"),
        ("- {ops: [add_], sync: Always, why: x}", "final `_`"),
        ("- {ops: [add.Tensor], sync: Always, why: x}", "overload"),
        ("- {ops: [add], refuses: [int7], why: x}", "int7"),
        ("- {ops: add, sync: Always, why: x}", "list of `ops`"),
        ("- {ops: [add], sync: Always}", "`why`"),
        ("- {ops: [add], sync: Always, level: cuda, why: x}", "only a refusal"),
        ("- {ops: [add], sync: Always, why: x}\n- {ops: [add], sync: Never, why: x}", "Two rows"),
    ],
)
def test_a_mistake_is_named(table, text, cause):
    table(text)
    with pytest.raises(ValueError, match=cause):
        rules.source()


def test_misplaced_indices_get_cudas_words():
    x, indices = torch.arange(3), torch.tensor([1], device="openreg")
    with pytest.raises(RuntimeError, match=r"indices should be either on cpu or .* \(cpu\)"):
        x[indices]
    assert x.to("openreg")[indices.cpu()].item() == 1
