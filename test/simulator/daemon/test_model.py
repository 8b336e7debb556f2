import pytest
import torch

NAME = "distilbert/distilgpt2"


@pytest.mark.full
def test_distilgpt2_generates_the_cpus_tokens(daemon):
    from transformers import AutoModelForCausalLM, AutoTokenizer  # Slow to import.

    prompt = AutoTokenizer.from_pretrained(NAME)("A device that needs no", return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(NAME)
    expected = model.generate(**prompt, max_new_tokens=12, do_sample=False)
    actual = model.to("openreg").generate(
        **prompt.to("openreg"), max_new_tokens=12, do_sample=False
    )
    assert actual.device.type == "openreg"
    assert torch.equal(actual.cpu(), expected)
