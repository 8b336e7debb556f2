"""Notes the work on the device that no dispatch mode sees. See `openreg_tools.startup`.

That is all of a child process's, and the Triton kernels that a program launches itself.
"""

import atexit
import json
import os
import sys
import threading
import time
from typing import Any

# The type of device, the id of the process that compares, and the file for these notes.
VARIABLE = "_OPENREG_COMPARE"


def note_unseen(what: str) -> None:
    with open(json.loads(os.environ[VARIABLE])[2], "a") as file:
        file.write(what + "\n")


def _note_if_used(device_type: str) -> bool:
    module = getattr(sys.modules.get("torch"), "__dict__", {}).get(device_type)
    if is_used := bool(getattr(module, "is_initialized", bool)()):
        note_unseen("a child process")
    return is_used


def _watch_launches(knobs: Any) -> None:
    names = set()

    def on_launch(metadata: Any) -> None:
        # Inside an operator the mode is off, and the operator's result is what is compared.
        is_direct = sys.modules["torch"]._C._len_torch_dispatch_stack() > 0
        if is_direct and (name := metadata.get()["name"]) not in names:
            names.add(name)
            note_unseen(f"the Triton kernel {name}")

    knobs.runtime.launch_enter_hook.add(on_launch)


def start(load: Any, when_imported: Any) -> None:
    device_type, comparing, _ = json.loads(os.environ[VARIABLE])
    if os.getpid() == comparing:
        when_imported("triton.knobs", _watch_launches, False)
        return

    def watch() -> None:
        while not _note_if_used(device_type):
            time.sleep(0.002)

    def note_before_sending(module: Any) -> None:
        send_bytes = module.Connection._send_bytes

        def send(connection: Any, data: Any) -> None:
            _note_if_used(device_type)
            send_bytes(connection, data)

        module.Connection._send_bytes = send

    atexit.register(_note_if_used, device_type)
    if "--multiprocessing-fork" in sys.argv:
        # A pool kills its workers as soon as it has their results, and a daemon dies at any time.
        when_imported("multiprocessing.connection", note_before_sending)
        threading.Thread(target=watch, daemon=True).start()
