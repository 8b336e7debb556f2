"""One profile says which GPU the device is."""

import pytest
from codegen import cards as generator

import openreg


def test_without_a_card_the_device_is_its_own():
    profile = openreg.device_profile()
    assert (profile.level, profile.card) == (openreg.Level.DEVICE, None)
    assert (profile.allocator.name, profile.generator.name) == ("SHRINK", "CPU")
    assert profile.card_or_default.key == "a100"


@pytest.mark.needs("cuda_mode")
def test_it_follows_the_setting_until_the_devices_start_and_the_mode_always(on_card):
    code = """
        import os, openreg
        from openreg import Level, device_profile

        assert (device_profile().level, device_profile().card.key) == (Level.DEVICE, "t4")
        os.environ["OPENREG_GPU"] = "h100"
        with openreg.as_cuda():
            torch.ones(1, device="cuda")
            os.environ["OPENREG_GPU"] = "none such"
            profile = device_profile()
            assert (profile.level, profile.card.key) == (Level.CARD, "h100")
            assert (profile.allocator.name, profile.generator.name) == ("CUDA", "PHILOX")
            assert torch.cuda.get_device_capability() == profile.card.capability
        assert (device_profile().level, device_profile().card.key) == (Level.DEVICE, "h100")
    """
    on_card("t4", code)


@pytest.mark.parametrize(
    ("feature", "having", "lacking"),
    [
        ("tf32", "a100 rtx5090", "t4 v100"),
        ("float8", "l4 h100 b200", "a100 a10g"),
        ("cudnn_attention_first", "h100 b200", "l4 rtx5090"),
    ],
)
def test_a_feature_goes_with_the_capability(feature, having, lacking):
    cards = openreg.known_cards()
    assert all(cards[key].has(feature) and feature in cards[key].features for key in having.split())
    assert not any(cards[key].has(feature) for key in lacking.split())


def test_a_misspelt_feature_is_an_error():
    with pytest.raises(ValueError, match="no feature called 'tf23'"):
        openreg.known_cards()["a100"].has("tf23")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"capabilities": [">=8.0"], "means": "x"}, "'>=8.0' is not a capability or a range"),
        ({"capabilities": "8.0+", "means": "x"}, "needs a list of `capabilities`"),
        ({"capability": ["8.0+"], "means": "x"}, "needs a list of `capabilities`"),
    ],
)
def test_the_generator_names_a_bad_feature(monkeypatch, entry, cause):
    monkeypatch.setitem(generator.table()["features"], "new", entry)
    with pytest.raises(ValueError, match=cause):
        generator.header()
