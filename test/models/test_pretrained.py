"""Real weights, with each model's default attention, under the sanitizer. Downloads 700 MB."""

import copy

import pytest
import torch

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("sanitized")]

TEXTS = ["The driver keeps its failure for the host to collect.", "Short."]


def test_distilgpt2_generates_the_cpus_tokens(fallback):
    import transformers  # Slow, and the quick suite collects this file too.

    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(TEXTS[0], return_tensors="pt")

    def generate(device, sample):
        torch.manual_seed(0)
        tokens = model.to(device).generate(**prompt.to(device), max_new_tokens=20, do_sample=sample)
        assert tokens.device.type == device
        return tokens.tolist()

    for sample in (False, True):
        assert generate("openreg", sample) == generate("cpu", sample)


def assert_trains_like_cpu(pretrained, logits_of, labels):
    def run(device):
        model = copy.deepcopy(pretrained).to(device)
        with torch.no_grad():
            results = [logits_of(model.eval(), device)]
        torch.manual_seed(0)
        optimizer = torch.optim.SGD(model.train().parameters(), lr=1e-3, momentum=0.9)
        for _ in range(5):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(logits_of(model, device), labels.to(device))
            loss.backward()
            optimizer.step()
            results.append(loss.detach())
        gradients = [parameter.grad for parameter in model.parameters()]
        return [t.cpu() for t in (*results, *gradients, *model.state_dict().values())]

    torch.testing.assert_close(run("openreg"), run("cpu"), rtol=0, atol=0)


def test_resnet18(fallback):
    import timm  # Slow, and the quick suite collects this file too.

    torch.manual_seed(0)
    images = torch.randn(4, 3, 96, 96)
    assert_trains_like_cpu(
        timm.create_model("resnet18.a1_in1k", pretrained=True),
        lambda model, device: model(images.to(device)),
        torch.tensor([1, 20, 300, 999]),
    )


def test_distilbert(fallback):
    import transformers  # Slow, and the quick suite collects this file too.

    name = "distilbert/distilbert-base-uncased"
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        TEXTS, padding=True, return_tensors="pt"
    )
    torch.manual_seed(0)
    assert_trains_like_cpu(
        # Hub kernels have a fixed list of devices, which `train()` would check.
        transformers.AutoModelForSequenceClassification.from_pretrained(name, use_kernels=False),
        lambda model, device: model(**batch.to(device)).logits,
        torch.tensor([0, 1]),
    )
