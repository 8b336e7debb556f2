"""Ranks that die or leave. With the default timeout of half an hour, a hang fails the test."""

# Each scenario has two ranks of its own, which leave through the interpreter's normal exit.
SCRIPT = """
import os, signal, sys
import torch
import torch.distributed as dist

def killed(rank, x):
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    dist.all_reduce(x)
    x.cpu()

def unanswered(rank, x):
    dist.irecv(x, 1 - rank)

def unanswered_then_destroyed(rank, x):
    dist.irecv(x, 1 - rank)
    dist.destroy_process_group()

def raises_while_pending(rank, x):
    groups = [dist.group.WORLD, dist.new_group()]
    for group in groups[::-1] if rank else groups:
        dist.recv(x, 1 - rank, group)
    raise KeyError("the program's own")

def leaves_before_its_peer_arrives(rank, x):
    store = dist.distributed_c10d._get_default_store()
    if rank == 0:
        dist.broadcast(x.fill_(7), 0)
        store.set("leaving", "")
    else:
        store.wait(["leaving"])
        dist.broadcast(x, 0)
        assert x.tolist() == [7, 7]

scenarios = [
    killed, unanswered, unanswered_then_destroyed, raises_while_pending,
    leaves_before_its_peer_arrives,
]
children = {}
for scenario in scenarios:
    for rank in (0, 1):
        name = scenario.__name__
        if (pid := os.fork()) == 0:
            signal.alarm(150)
            os.dup2(os.open(f"{name}{rank}.log", os.O_WRONLY | os.O_CREAT), 2)
            dist.init_process_group("occl", f"file://{os.getcwd()}/{name}", None, 2, rank)
            x = torch.ones(2, device="openreg")
            dist.barrier()
            scenario(rank, x)
            sys.exit()
        children[f"{name}{rank}"] = pid
for name, pid in children.items():
    print(name, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""


def test_nothing_hangs_at_exit(run_python, loopback, tmp_path):
    output = run_python(SCRIPT, loopback).stdout
    statuses = dict(line.split() for line in output.splitlines() if "[Gloo]" not in line)
    logs = {path.stem: path.read_text() for path in tmp_path.glob("*.log")}
    expected = dict.fromkeys(logs, "0") | {
        "killed0": "1",
        "killed1": "-9",
        "raises_while_pending0": "1",
        "raises_while_pending1": "1",
    }
    assert statuses == expected, logs
    assert "lost the connection to rank 1" in logs["killed0"]
    assert "the program's own" in logs["raises_while_pending0"]
    assert "occl: recv(float32[2], src=1) failed" in logs["unanswered0"]
    assert "failed" not in logs["leaves_before_its_peer_arrives0"]
