"""The ranks that plugin.py starts: forks of one process, so that torch is imported once.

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

import openreg  # noqa: F401

load = functools.cache(runpy.run_path)


def find(path, name):
    return load(path)[name]


def run(rank, size, store, test, arguments, around, backend=None, **options):
    """`test` and `around` are each a file and a name in it. `options` are for `around`, if any."""
    function = find(*test)
    surround = find(*around) if around else contextlib.nullcontext
    torch.accelerator.set_device_index(rank)
    torch.manual_seed(0)
    with surround(**options):
        dist.init_process_group(backend, f"file://{store}", timedelta(seconds=60), size, rank)
        function(**arguments | {"rank": rank, "size": size})
        dist.destroy_process_group()
        torch.accelerator.synchronize()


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
