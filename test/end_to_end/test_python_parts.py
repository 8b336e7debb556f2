"""The Python package, when the build has left parts out."""

import textwrap

import pytest


@pytest.fixture
def run_with(run_python):
    """Runs code in a process whose `openreg._build` lists only `parts`."""

    def run(parts, code):
        prelude = f"""
            import sys, types, pytest, torch
            build = types.SimpleNamespace(TORCH_VERSION=torch.__version__, PARTS={parts!r})
            sys.modules["openreg._build"] = build
            import openreg
            """
        program = textwrap.dedent(prelude) + textwrap.dedent(code)
        run_python(program, env={"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"})

    return run


def test_the_core_imports_no_part(run_with):
    run_with(
        (),
        """
        assert (torch.ones(2, device="openreg") + 1).tolist() == [2, 2]
        torch.openreg.empty_cache()
        folders = ("openreg._compat", "openreg._integrations", "openreg._simulator")
        assert not [name for name in sys.modules if name.startswith(folders)]
        assert openreg.__all__ == ["fallback_counts", "sync_count"]
        assert not {"Graph", "ipc_collect", "memory_summary"} & set(dir(torch.openreg))
        parts = {"no_leaks": "sanitizer", "as_cuda": "cuda_mode", "library": "library"}
        for name, part in parts.items():
            with pytest.raises(AttributeError, match=f"{name} needs the part '{part}'"):
                getattr(openreg, name)
        """,
    )


@pytest.mark.needs("cuda_mode")
def test_cuda_mode_refuses_what_an_absent_part_would_do(run_with):
    run_with(
        ("compat", "cuda_mode"),
        """
        from multiprocessing.reduction import ForkingPickler
        with openreg.as_cuda():
            weight = torch.ones(2, device="cuda", requires_grad=True)
            weight.sum().backward()
            torch.optim.Adam([weight]).step()
            assert not torch.cuda.is_current_stream_capturing()
            for absent in (
                torch.cuda.CUDAGraph,
                torch.cuda.ipc_collect,
                torch.cuda.memory._snapshot,
                lambda: ForkingPickler.dumps(weight),
            ):
                with pytest.raises(NotImplementedError):
                    absent()
        """,
    )
