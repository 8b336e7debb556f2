"""When a training loop counts as steady."""

import pytest
import torch

import openreg
from openreg._simulator.fit.progress import Progress


class Loop:
    def __init__(self, count):
        self.now = 0.0
        self.progress = Progress(lambda: self.now)
        self.optimizers = [torch.optim.SGD([torch.ones(1, device="cuda")]) for _ in range(count)]
        for each in self.optimizers:
            self.progress.watch(each)

    def step(self, *which, times=1, peak=1, seconds=0):
        for index in which * times:
            self.now += seconds
            self.progress.note_step(self.optimizers[index], peak)


@pytest.fixture(autouse=True)
def cuda_mode():
    with openreg.as_cuda():
        yield


def test_it_takes_three_steps_of_every_optimizer_and_then_ten_seconds():
    loop = Loop(2)
    loop.step(0, times=9, seconds=5)
    loop.step(1, times=3, seconds=5)
    loop.now += 9
    assert not loop.progress.is_steady()
    loop.now += 1
    assert loop.progress.is_steady()


def test_a_new_peak_starts_the_wait_again():
    loop = Loop(1)
    loop.step(0, times=4)
    loop.step(0, peak=2, seconds=20)
    assert not loop.progress.is_steady()


def test_an_optimizer_that_has_gone_is_not_waited_for():
    loop = Loop(2)
    loop.optimizers.pop()
    loop.step(0, times=6, seconds=5)
    assert loop.progress.is_steady()
    assert loop.progress.count_unused() == 0


def test_one_that_never_steps_is_given_up_on():
    loop = Loop(2)
    loop.step(0, times=50, seconds=1)
    assert not loop.progress.has_waited_in_vain()
    loop.step(0, times=20, seconds=1)
    assert loop.progress.has_waited_in_vain()
    assert (loop.progress.is_steady(), loop.progress.count_unused()) == (False, 1)


def test_a_peak_that_only_creeps_up_is_steady():
    loop = Loop(1)
    for step in range(6):
        loop.step(0, peak=10_000 + step, seconds=5)
    assert loop.progress.is_steady()


def test_small_rises_add_up_to_a_new_peak():
    loop = Loop(1)
    for step in range(20):
        loop.step(0, peak=10_000 + 60 * step, seconds=5)
        assert not loop.progress.is_steady()


def test_slow_steps_end_after_the_second_of_every_optimizer():
    loop = Loop(2)
    loop.step(0, 1, 0, seconds=40)
    assert not loop.progress.has_trained_long_enough()
    loop.step(1, peak=2)
    assert loop.progress.has_trained_long_enough()
    assert not loop.progress.is_rising()


def test_a_peak_that_keeps_rising_ends_after_thirty_seconds_and_is_told():
    loop = Loop(1)
    for step in range(1, 31):
        loop.step(0, peak=step, seconds=1)
    assert not loop.progress.has_trained_long_enough()
    loop.step(0, peak=31, seconds=1)
    assert loop.progress.has_trained_long_enough()
    assert loop.progress.is_rising()
