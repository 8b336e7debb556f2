"""Real weights, with each model's default attention, under the sanitizer. Downloads 2.3 GB."""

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
        transformers.AutoModelForSequenceClassification.from_pretrained(name),
        lambda model, device: model(**batch.to(device)).logits,
        torch.tensor([0, 1]),
    )


def assert_infers_and_fine_tunes_like_cpu(class_name, name, inputs, generates=None):
    """`inputs` has the labels too. `generates` names the input from which text is generated."""
    import transformers  # Slow, and the quick suite collects this file too.

    def run(device):
        load = getattr(transformers, class_name).from_pretrained
        model = load(name, dtype=torch.float32).to(device)
        batch = {key: value.to(device) for key, value in inputs.items()}
        with torch.no_grad():
            results = {"logits": model(**batch).logits}
        if generates:
            results["tokens"] = model.generate(batch[generates][:1], max_new_tokens=4)
        torch.manual_seed(0)
        results["loss"] = model.train()(**batch).loss
        results["loss"].backward()
        torch.optim.SGD(model.parameters(), lr=1e-2).step()
        for key, parameter in model.named_parameters():
            results[key] = parameter
            if parameter.grad is not None:
                results[f"{key}.grad"] = parameter.grad
        assert {result.device.type for result in results.values()} == {device}
        return {key: result.detach().cpu() for key, result in results.items()}

    torch.testing.assert_close(run("openreg"), run("cpu"))


def tokenize(name):
    import transformers  # Slow, and the quick suite collects this file too.

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    return {**batch, "labels": batch.input_ids.masked_fill(batch.attention_mask == 0, -100)}


@pytest.mark.parametrize(
    ("class_name", "name"),
    [
        ("AutoModelForCausalLM", "openai-community/gpt2"),
        ("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        ("AutoModelForSeq2SeqLM", "google-t5/t5-small"),
    ],
)
def test_language_models(class_name, name):
    assert_infers_and_fine_tunes_like_cpu(class_name, name, tokenize(name), "input_ids")


def test_vit():
    torch.manual_seed(0)
    inputs = {"pixel_values": torch.randn(1, 3, 224, 224), "labels": torch.tensor([281])}
    assert_infers_and_fine_tunes_like_cpu(
        "AutoModelForImageClassification", "google/vit-base-patch16-224", inputs
    )


def test_whisper():
    import transformers  # Slow, and the quick suite collects this file too.

    name = "openai/whisper-tiny"
    tone = torch.arange(16000).mul(0.1).sin().numpy()
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    inputs = extract(tone, sampling_rate=16000, return_tensors="pt")
    inputs["labels"] = tokenize(name)["labels"][:1]
    assert_infers_and_fine_tunes_like_cpu(
        "AutoModelForSpeechSeq2Seq", name, inputs, "input_features"
    )
