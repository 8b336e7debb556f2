"""Has `torchrun`, and the launchers over it, start only rank 0 of a job that is not all here.

A job whose ranks each have a device, by `--devices`, starts them all. Its collectives are skipped
either way.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from openreg import _C
from openreg._simulator.cuda_mode.patches import Patches

_ALONE = "_OPENREG_ONLY_RANK"  # Set for a rank that stands for the others.
_MOST_DEVICES = 64


def _environment(config: Any, size: int) -> dict[str, str]:
    devices = min(max(config.nproc_per_node, _C.device_count()), _MOST_DEVICES)
    return {
        "MASTER_ADDR": "localhost",  # Nothing connects.
        "MASTER_PORT": "29500",
        **os.environ,
        **dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK"), "0"),
        **dict.fromkeys(("WORLD_SIZE", "ROLE_WORLD_SIZE"), str(size)),
        "LOCAL_WORLD_SIZE": str(config.nproc_per_node),
        "GROUP_WORLD_SIZE": str(config.min_nodes),
        "TORCHELASTIC_RUN_ID": config.run_id or "none",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "OPENREG_DEVICE_COUNT": str(devices),
        _ALONE: "1",
    }


def _change_launcher(patches: Patches, api: ModuleType) -> None:
    launch_all = api.launch_agent

    @functools.wraps(launch_all)
    def launch(config: Any, entrypoint: Any, args: list[Any], *rest: Any, **options: Any) -> Any:
        asked = os.environ.get("WORLD_SIZE")  # By `--world-size`.
        is_all_here = config.min_nodes == 1 and config.nproc_per_node <= _C.device_count()
        if not isinstance(entrypoint, str) or (is_all_here and asked is None):
            return launch_all(config, entrypoint, args, *rest, **options)
        # An elastic job needs most memory when it has the fewest nodes to shard over.
        size = int(asked) if asked else config.min_nodes * config.nproc_per_node
        command = [entrypoint, *(str(each).replace("${local_rank}", "0") for each in args)]
        status = subprocess.run(command, env=_environment(config, size), check=False).returncode
        if status != 0:
            sys.exit(status if status > 0 else 128 - status)
        return {0: None}

    patches.set(api, "launch_agent", launch)


def install(patches: Patches, note: Callable[[str], None]) -> None:
    patches.when_imported("torch.distributed.launcher.api", _change_launcher)
    if _ALONE in os.environ:
        note(
            f"Only rank 0 of the launcher's {os.environ.get('WORLD_SIZE')} ran. If others hold "
            "more, as a pipeline's stages may, give each a device with --devices."
        )
