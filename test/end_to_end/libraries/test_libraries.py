"""Runs the `cases_*.py` files, each in a process of its own, started as the manual says.

The libraries remember which devices they found, and some cases need small devices.
"""

import importlib.metadata
import importlib.util
from pathlib import Path

import pytest
from packaging.version import Version

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["accelerate", "lightning", "transformers"])),
    reason="needs the libraries of the `test` extra",
)


@pytest.fixture
def run(python):
    def run(options, cases):
        command = ["-m", "openreg", "run", *options, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        env = {"HF_HUB_OFFLINE": "1"}
        python(*command, *map(Path(__file__).with_name, cases), env=env, timeout=600)

    return run


@pytest.fixture
def needs_a_new_accelerate(request):
    is_old = Version(importlib.metadata.version("accelerate")) < Version("1.16")
    request.applymarker(pytest.mark.xfail(is_old, reason="its list of devices is fixed"))


@pytest.mark.usefixtures("needs_a_new_accelerate")
def test_hugging_face_on_two_small_devices(run):
    run(
        ["--sanitize", "--devices", "2", "--memory", "24MiB"],
        ["cases_transformers.py", "cases_accelerate.py"],
    )


def test_hugging_face_and_lightning_in_cuda_mode(run):
    run(
        ["--sanitize", "--as-cuda", "--devices", "1"],
        ["cases_transformers.py", "cases_lightning.py"],
    )


@pytest.mark.usefixtures("needs_a_new_accelerate")
def test_a_program_that_only_names_the_device_needs_no_setting(run_python, install_backend):
    install_backend()
    run_python(
        """
        import os, transformers
        config = transformers.GPT2Config(vocab_size=32, n_embd=16, n_layer=1, n_head=2)
        transformers.GPT2LMHeadModel(config).save_pretrained("model")
        model = transformers.AutoModelForCausalLM.from_pretrained("model")

        def trainers_device(**options):
            return transformers.TrainingArguments("out", report_to=[], **options).device.type

        assert trainers_device() == "cpu"
        assert model.to("openreg").train().training and not model.eval().training
        assert (trainers_device(), trainers_device(use_cpu=True)) == ("openreg", "cpu")
        os.environ["ACCELERATE_TORCH_DEVICE"] = "cpu"
        assert trainers_device() == "cpu"
        """,
        {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""},
    )
