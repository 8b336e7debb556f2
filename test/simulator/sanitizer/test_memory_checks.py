import itertools

import pytest
import torch

import openreg


def test_inject_oom_fails_one_allocation():
    with openreg.inject_oom(after=2):
        x = torch.ones(2, device="openreg")
        y = x.cos()
        with pytest.raises(torch.OutOfMemoryError, match=r" out of memory\."):
            x + y
        assert (x + x).tolist() == [2, 2]
    with openreg.inject_oom():
        pass
    assert (x + x).tolist() == [2, 2]


def test_nothing_leaks_wherever_a_step_runs_out(fallback):
    model = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 3), torch.nn.BatchNorm1d(2)).to("openreg")
    x = torch.ones(2, 2, 8, device="openreg")

    def step():
        model(x).sort()[0].sum().backward()

    for after in itertools.count():
        with openreg.no_leaks(), openreg.inject_oom(after=after):
            try:
                step()
            except torch.OutOfMemoryError:
                continue
            else:
                break
            finally:
                model.zero_grad()
    assert after > 10


@pytest.mark.parametrize(("after", "error"), [(-1, ValueError), (1.5, TypeError)])
def test_inject_oom_refuses_a_bad_count(after, error):
    with pytest.raises(error), openreg.inject_oom(after=after):
        pass


def test_a_leak_is_reported_with_its_line():
    kept = []
    with pytest.raises(RuntimeError, match="openreg:1 leaked 512 bytes") as caught:  # noqa: SIM117
        with openreg.no_leaks():
            kept.append(torch.ones(10, device="openreg:1").sin())
    line = test_a_leak_is_reported_with_its_line.__code__.co_firstlineno + 4
    assert f"40 bytes allocated at {__file__}:{line}" in str(caught.value)


def test_garbage_and_replacements_are_no_leak():
    state = torch.ones(2, device="openreg")
    with openreg.no_leaks():
        state = state + 1
        cycle = [state * 2]
        cycle.append(cycle)
        del cycle
    assert state.tolist() == [2, 2]
