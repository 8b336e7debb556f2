"""A tour of openreg: a pretrained model generates text, a CNN trains, and a bug is caught."""

import sys

import torch
import transformers
from torch import nn
from tqdm import tqdm

import openreg

DEVICE = torch.device("openreg")
LANGUAGE_MODEL = "distilbert/distilgpt2"


def generate_text() -> None:
    print(f"\n1. Generating text with {LANGUAGE_MODEL}")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
        model = transformers.AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL)
    except OSError as error:
        print(f"   Skipped: the model could not be downloaded. Is there a network?\n   {error}")
        return

    def generate(device: torch.device) -> list[int]:
        prompt = tokenizer("The best way to test a GPU program is", return_tensors="pt")
        tokens = model.to(device).generate(
            **prompt.to(device),
            max_new_tokens=24,
            do_sample=False,
            no_repeat_ngram_size=2,
            pad_token_id=tokenizer.eos_token_id,
        )
        print(f"   {tokens.device!s:>9}: {tokenizer.decode(tokens[0])!r}")
        return list(tokens[0].tolist())

    if generate(torch.device("cpu")) != generate(DEVICE):
        sys.exit("   The tokens differ.")
    print("   The tokens are the same.")


def draw_lines(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy images of a horizontal, vertical, falling or rising line, and which each is."""
    size = 16
    row = torch.zeros(size, size).index_fill_(0, torch.tensor(size // 2), 1)
    lines = torch.stack([row, row.T, torch.eye(size), torch.eye(size).flip(0)])
    labels = torch.randint(len(lines), (count,))
    shifts = torch.randint(size, (count, 2)).tolist()
    images = [lines[label].roll(shift, (0, 1)) for label, shift in zip(labels, shifts, strict=True)]
    return torch.stack(images).unsqueeze(1) + 0.3 * torch.randn(count, 1, size, size), labels


def train_cnn() -> nn.Module:
    print(f"\n2. Training a CNN on {DEVICE}")
    model = nn.Sequential(
        nn.Conv2d(1, 16, 5, padding=2),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 16, 3, padding=1),
        nn.ReLU(),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 4),
    ).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    data = torch.utils.data.TensorDataset(*draw_lines(12_800))
    progress = tqdm(torch.utils.data.DataLoader(data, batch_size=64, pin_memory=True), "   batches")
    for images, labels in progress:
        logits = model(images.to(DEVICE, non_blocking=True))
        loss = nn.functional.cross_entropy(logits, labels.to(DEVICE, non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)

    images, labels = draw_lines(1000)
    with torch.no_grad():
        guesses = model.eval()(images.to(DEVICE)).argmax(1).cpu()
    print(f"   Accuracy on new images: {(guesses == labels).float().mean():.1%}")
    return model


def catch_a_bug(model: nn.Module) -> None:
    print("\n3. Forgetting to move the labels, which a test on the CPU would never notice")
    images, labels = draw_lines(8)
    try:
        nn.functional.cross_entropy(model(images.to(DEVICE)), labels)
    except RuntimeError as error:
        print(f"   RuntimeError: {error}")
    else:
        sys.exit("   The bug was not caught.")


def main() -> None:
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    devices = torch.accelerator.device_count()
    print(f"openreg {openreg.__version__} on torch {torch.__version__}, with {devices} devices")
    generate_text()
    catch_a_bug(train_cnn())


if __name__ == "__main__":
    main()
