"""A dry run of a launcher, of a notebook, and of the libraries that openreg stands in beneath."""

import json
import textwrap

import pytest

OFFLINE = {"HF_HUB_OFFLINE": "1"}
JOB = """
import os, torch, torch.distributed as dist
rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
print(f"rank {dist.get_rank()} of {dist.get_world_size()} on {torch.cuda.device_count()}")
held = torch.empty((1 + rank) << 30, dtype=torch.uint8, device="cuda")
"""


@pytest.fixture
def fit_command(python, tmp_path):
    def run(*words):
        (tmp_path / "job.py").write_text(JOB)
        options = "--gpu", "a100", "--json", "report.json"
        done = python("-m", "openreg", "fit", *options, *words, cwd=tmp_path, env=OFFLINE)
        return done.stdout, json.loads((tmp_path / "report.json").read_text())

    return run


def test_a_launcher_starts_only_rank_0_of_a_job_that_is_not_all_here(fit_command):
    out, report = fit_command("torchrun", "--nnodes=4", "--nproc-per-node=8", "job.py")
    assert [line for line in out.splitlines() if line.startswith("rank")] == ["rank 0 of 32 on 8"]
    assert report["peak_allocated"] == 1 << 30
    assert any("Only rank 0" in note for note in report["notes"])


@pytest.mark.full
def test_it_starts_every_rank_that_has_a_device(fit_command):
    launcher = "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    _, report = fit_command("--devices", "2", *launcher, "job.py")
    assert (report["device"], report["peak_allocated"]) == (1, 2 << 30)


def test_a_notebook_with_flash_attention_four_bits_and_a_paged_optimizer(
    fit_command, flash_attn_folder, tmp_path
):
    pytest.importorskip("bitsandbytes")
    source = f"""
        import sys, bitsandbytes as bnb, torch
        sys.path.append({flash_attn_folder!r})
        from flash_attn import flash_attn_func
        !nvidia-smi -L
        weight = torch.empty(2**15, 2**15, dtype=torch.bfloat16, device="cuda", requires_grad=True)
        optimizer = bnb.optim.PagedAdamW32bit([weight])
        q = weight.view(1, 2**18, 32, 128)
        flash_attn_func(q, q, q, causal=True).sum().backward()
        before = torch.cuda.memory_allocated()
        optimizer.step()
        assert torch.cuda.memory_allocated() == before
        packed, state = bnb.functional.quantize_4bit(weight.detach())
        assert bnb.functional.dequantize_4bit(packed, state).shape == weight.shape
    """
    cells = [{"cell_type": "code", "source": textwrap.dedent(source)}]
    (tmp_path / "tune.ipynb").write_text(json.dumps({"cells": cells}))
    out, report = fit_command("tune.ipynb")
    assert "GPU 0: NVIDIA A100" in out
    assert (report["verdict"], report["steps"]) == ("fits", 1)
    assert report["uses"]["optimizer_state"] == 0
    assert any(each["line"].startswith("tune.ipynb[1]:") for each in report["lines"])


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_the_cause_of_a_failure_is_the_childs_error_and_not_its_launchers(fit, tmp_path, device):
    job = f"import torch\ntorch.ones(1, device='{device}')\nraise KeyError('why')"
    (tmp_path / "job.py").write_text(job)
    code = "import subprocess\nsubprocess.run([sys.executable, 'job.py'], check=True)"
    assert "KeyError: 'why'" in fit(code, status=2).verdict


def test_the_verdict_starts_a_line_when_a_progress_bar_is_cut_short(fit):
    code = """
        optimizer = torch.optim.SGD([torch.ones(1, device="cuda", requires_grad=True)])
        print("0%|", end="")
        optimizer.step()
    """
    assert "0%|\nVerdict: fits" in fit(code, "--steps", "1").out
