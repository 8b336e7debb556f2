"""Random stream programs, against an oracle that compares sets of elements and of launches."""

import random

import pytest
import torch

import openreg

SHAPE = (4, 6)


def random_view(rng):
    if rng.random() < 0.3:
        size = (rng.randint(1, 3), rng.randint(1, 2))
        stride = (rng.choice([2, 4, 6]), rng.choice([1, 7]))
        offset = rng.randint(0, 4)
        return lambda t: t.as_strided(size, stride, offset)
    index = tuple(slice(rng.randrange(n), None, rng.randint(2, n)) for n in SHAPE)
    return lambda t: t[index].t()


def run_program(rng):
    """Checks every step, and returns how many raced and how many did not."""
    streams = [torch.openreg.Stream() for _ in range(3)]
    events = [torch.openreg.Event() for _ in range(2)]
    x = torch.zeros(SHAPE, device="openreg")
    numbers = torch.arange(x.numel()).view(SHAPE)
    torch.openreg.synchronize()

    launches = []  # Of (elements, writes).
    after = [set() for _ in streams]  # The launches that each stream's next work follows.
    recorded = [set() for _ in events]
    host = set()
    races = 0
    for _ in range(40):
        s, other, e = rng.randrange(3), rng.randrange(3), rng.randrange(2)
        after[s] |= host
        step = rng.choices(["use", "wait", "record", "block", "sync", "event"], [24, 3, 3, 3, 1, 1])
        match step[0]:
            case "wait":
                streams[s].wait_stream(streams[other])
                after[s] |= after[other]
            case "record":
                events[e].record(streams[s])
                recorded[e] = set(after[s])
            case "block":
                streams[s].wait_event(events[e])
                after[s] |= recorded[e]
            case "sync":
                streams[s].synchronize()
                host |= after[s]
            case "event":
                events[e].synchronize()
                host |= recorded[e]
            case "use":
                view, writes = random_view(rng), rng.random() < 0.4
                elements = set(view(numbers).flatten().tolist())
                use = rng.choice(
                    [torch.Tensor.zero_, torch.Tensor.sin_] if writes else [torch.sum, torch.cos]
                )
                racy = any(
                    n not in after[s] and (writes or wrote) and elements & touched
                    for n, (touched, wrote) in enumerate(launches)
                )
                with torch.openreg.stream(streams[s]):
                    if racy:
                        races += 1
                        with pytest.raises(openreg.HazardError, match=r"^stream-race"):
                            use(view(x))
                    else:
                        use(view(x))
                        after[s].add(len(launches))
                        launches.append((elements, writes))
    return races, len(launches)


@pytest.mark.parametrize("programs", [100, pytest.param(3000, marks=pytest.mark.full)])
def test_verdicts_agree_with_the_oracle(programs):
    outcomes = []
    for seed in range(programs):
        with openreg.sanitize():
            outcomes.append(run_program(random.Random(seed)))
    races, clean = map(sum, zip(*outcomes, strict=True))
    assert min(races, clean) > programs
