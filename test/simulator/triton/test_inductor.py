"""Inductor's Triton kernels, on a card and on the device itself."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.needs("inductor")

CASES = Path(__file__).with_name("compiled_cases.py")
ON_A_CARD = {"OPENREG_GPU": "a100", "_OPENREG_AS_CUDA": "1"}


@pytest.fixture
def run_cases(python, tmp_path):
    def run(settings, *options):
        env = {
            "OPENREG_AUTOLOAD": "1",
            "OPENREG_SANITIZE": "1",
            "TORCHINDUCTOR_CACHE_DIR": str(tmp_path),
            "TORCHINDUCTOR_COMPILE_THREADS": "2",  # So that Inductor would start workers.
        }
        arguments = ("-m", "pytest", "--noconftest", "-c", "/dev/null", "-p", "no:cacheprovider")
        python(
            *arguments,
            "--show-capture=no",
            CASES,
            *options,
            cwd=tmp_path,
            env=env | settings,
            timeout=900,
        )

    return run


@pytest.mark.needs("graph")
def test_a_card_gets_inductors_cuda_backend(run_cases):
    run_cases(ON_A_CARD)


def test_the_device_gets_triton_by_a_setting(run_cases):
    run_cases({"OPENREG_INDUCTOR": "triton"}, "-k", "any_device")


def test_each_level_and_language_has_its_own_cache(run_python):
    code = """
        import os, openreg, pytest, torch
        from torch._inductor.codecache import CacheBase

        def key():
            return CacheBase.get_system()["hash"], CacheBase.get_local_cache_path()

        outside = key()
        with openreg.as_cuda():
            assert torch.cuda.get_device_name() in CacheBase.get_system()["device"]["name"]
            triton = key()
        os.environ["OPENREG_INDUCTOR"] = " CPP "
        with openreg.as_cuda():
            cpp = key()
        assert key() == outside
        assert len({*outside, *triton, *cpp}) == 6

        os.environ["OPENREG_INDUCTOR"] = "halide"
        with pytest.raises(RuntimeError, match="OPENREG_INDUCTOR must be cpp or triton"):
            torch.compile(torch.sin)(torch.ones(2, device="openreg"))
    """
    run_python(code, env={"OPENREG_GPU": "a100"})
