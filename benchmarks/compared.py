"""What `openreg compare` adds to the training of a Transformers model."""

import functools
import importlib
import tempfile
import timeit
from pathlib import Path

import torch
from openreg_tools.check.target import Target
from openreg_tools.compare.mode import CompareMode
from openreg_tools.compare.report import Report

from benchmarks.footprint import status_bytes
from benchmarks.speed import median_ratio
from benchmarks.table import header, row
from benchmarks.workloads import Step


def llama(width: int, tokens: int) -> Step:
    transformers = importlib.import_module("transformers")
    config = transformers.LlamaConfig(
        vocab_size=2000,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    model = transformers.LlamaForCausalLM(config).to("openreg").train()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randint(2000, (4, tokens // 4)).to("openreg")

    def step() -> None:
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def report(budget: float) -> None:
    torch.set_num_threads(1)
    header("`openreg compare`", "Target", "1 thread")
    with tempfile.TemporaryDirectory() as folder:
        mode = CompareMode("openreg", None, Report(Target("openreg"), Path(folder)))

        def seconds(step: Step, count: int = 1) -> float:
            with mode:
                return timeit.timeit(step, number=count)

        for width, tokens in [(256, 512), (32, 64)]:
            step = llama(width, tokens)
            plain = functools.partial(timeit.timeit, step, number=1)
            ratio = median_ratio(functools.partial(seconds, step), plain, budget)
            row(f"a step of a Llama {width} wide, on {tokens} tokens", 4, f"{ratio:.1f}")
        seconds(step, 20)
        before = status_bytes("VmRSS")
        seconds(step, 180)
        row(
            "memory gained over ten times the steps",
            "flat",
            f"{(status_bytes('VmRSS') - before) / 2**20:.1f} MiB",
        )
