"""Choosing a card, and the properties and refusals that come with it."""

import json

import pytest

import openreg
from openreg._simulator.cards import cited_figures

CARDS = cited_figures()

SPELLINGS = {
    "A100": "a100",
    " nvidia a100\r\n": "a100",
    "A100 80GB": "a100",
    "NVIDIA A100-SXM4-80GB": "a100",
    "a100_40GB": "a100-40gb",
    "NVIDIA GeForce RTX 4090": "rtx4090",
    "rtx-4090": "rtx4090",
    "Tesla T4": "t4",
    "L40S": "l40s",
    " ": None,
}


@pytest.mark.parametrize("key", CARDS)
def test_every_figure_has_one_source(key):
    card = CARDS[key]
    cited = sorted(field for fields in card["sources"].values() for field in fields)
    assert cited == sorted(card.keys() - {"sources", "aliases"})


def test_names_are_forgiven_their_spelling(on_card):
    spellings = SPELLINGS | {card["name"]: key for key, card in CARDS.items()}
    code = f"""
        import os
        import openreg
        for name, key in {spellings!r}.items():
            os.environ["OPENREG_GPU"] = name
            card = openreg.device_profile().card
            assert (card and card.key) == key, name
    """
    on_card("", code)


def test_an_unknown_name_suggests_the_nearest_and_spares_the_cpu(on_card):
    code = """
        import os
        torch.manual_seed(0)
        torch.rand(2)
        with pytest.raises(RuntimeError, match="called 'rtx4080'. The nearest is 'rtx4090'"):
            torch.ones(1, device=D)
        os.environ["OPENREG_GPU"] = "t4"
        assert torch.rand(1, device=D).item() == pytest.approx(0.3990, abs=1e-4)
    """
    on_card("rtx4080", code)


@pytest.mark.parametrize(("memory", "size"), [("", CARDS["b200"]["total_memory"]), ("1GiB", 2**30)])
def test_properties_are_the_cards_unless_memory_is_set(on_card, memory, size):
    code = f"""
        found = torch.openreg.get_device_properties(1)
        assert (found.name, found.major, found.multi_processor_count) == ("NVIDIA B200", 10, 148)
        assert found.total_memory == torch.openreg.mem_get_info()[1] == {size}
        assert torch.ones(3, device=D).sum().item() == 3
    """
    on_card("b200", code, env={"OPENREG_MEMORY": memory})


@pytest.mark.needs("composed")
@pytest.mark.parametrize(("card", "works"), [("a100", False), ("l4", True), ("", True)])
@pytest.mark.needs("cuda_rules")
def test_float8_products_need_capability_8_9(on_card, card, works):
    code = """
        a = torch.ones(16, 16, device=D).to(torch.float8_e4m3fn)
        one = torch.ones((), device=D)
        print(torch._scaled_mm(a, a.t(), one, one, out_dtype=torch.float32)[0, 0].item())
    """
    result = on_card(card, code, check=False)
    assert result.stdout == ("16.0\n" if works else "")
    assert ("compute capability >= 8.9" in result.stderr) != works


def test_the_command_lists_the_cards(python):
    listed = json.loads(python("-m", "openreg", "gpus", "--json").stdout)
    features = {key: card.pop("features") for key, card in listed.items()}
    assert listed == CARDS
    assert features == {key: card.features for key, card in openreg.known_cards().items()}
    rows = python("-m", "openreg", "gpus").stdout.splitlines()[1:]
    assert [row.split()[0] for row in rows] == list(CARDS)


@pytest.mark.parametrize(
    "command",
    [
        ("-m", "openreg", "run", "--gpu", "{}", "test_it.py"),
        ("-m", "pytest", "--openreg-gpu={}", "test_it.py"),
    ],
    ids=["run", "pytest"],
)
def test_the_flags_choose_a_card_in_cuda_mode(python, tmp_path, command):
    (tmp_path / "test_it.py").write_text(
        "import torch\n"
        "def test_it(): assert torch.cuda.get_device_capability() == (7, 5)\n"
        "test_it()\n"
    )
    python(*(word.format("T4") for word in command), cwd=tmp_path)
    refused = python(*(word.format("t5") for word in command), cwd=tmp_path, check=False)
    assert refused.returncode != 0
    assert "The nearest is 't4'" in refused.stderr
    assert "Traceback" not in refused.stderr


@pytest.mark.needs("cuda_mode")
@pytest.mark.parametrize(("card", "warns"), [("v100", True), ("t4", False)])
def test_cuda_mode_warns_of_a_card_that_torch_has_no_kernels_for(on_card, card, warns):
    code = """
        import openreg
        torch._C._cuda_getArchFlags = lambda: "sm_75 sm_90a compute_120"
        with openreg.as_cuda():
            assert torch.ones(2, device="cuda").sum().item() == 2
    """
    assert ("is not compatible with the current PyTorch" in on_card(card, code).stderr) == warns
