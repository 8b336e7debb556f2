"""The ranks that conftest.py starts: forks of one process, so that torch is imported once.

The arguments are one connection's file descriptor for each rank. A rank answers each request with
None, or with a traceback.
"""

import contextlib
import functools
import os
import runpy
import sys
import traceback
from datetime import timedelta
from multiprocessing.connection import Connection

import torch
import torch.distributed as dist
import torch.distributed.checkpoint.state_dict
import torch.distributed.fsdp
import torch.distributed.pipelining
import torch.distributed.tensor.parallel

import openreg  # SIMULATOR ONLY
from openreg._simulator.sanitizer.sanitizer import take_findings  # SIMULATOR ONLY

load = functools.cache(runpy.run_path)


def run(
    rank,
    size,
    store,
    test,
    arguments,
    backend=None,
    sanitize=True,  # SIMULATOR ONLY
    as_cuda=False,  # SIMULATOR ONLY
):
    path, name = test
    function = load(path)[name]
    torch.accelerator.set_device_index(rank)
    torch.manual_seed(0)
    with contextlib.ExitStack() as stack:
        # SIMULATOR ONLY BEGIN
        if as_cuda:
            stack.enter_context(openreg.as_cuda())
        if sanitize:
            stack.enter_context(openreg.sanitize())
        # SIMULATOR ONLY END
        dist.init_process_group(backend, f"file://{store}", timedelta(seconds=60), size, rank)
        function(**arguments | {"rank": rank, "size": size})
        dist.destroy_process_group()
        torch.accelerator.synchronize()
    assert take_findings() == []  # SIMULATOR ONLY


def serve(rank, connection):
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        try:
            run(rank, **request)
        except BaseException:
            connection.send(traceback.format_exc())
        else:
            connection.send(None)


if __name__ == "__main__":
    connections = [Connection(int(descriptor)) for descriptor in sys.argv[1:]]
    while connections:
        connection = connections.pop()
        if os.fork() == 0:
            rank = len(connections)
            connections.clear()
            serve(rank, connection)
            os._exit(0)
        connection.close()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
