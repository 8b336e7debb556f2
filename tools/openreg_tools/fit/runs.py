"""One dry run of a script, in a sandbox."""

import dataclasses
import functools
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import openreg
from openreg.tooling import programs
from openreg_tools import startup
from openreg_tools.fit import findings, meter, report, supervisor
from openreg_tools.fit.findings import Run
from openreg_tools.fit.sandbox import (
    at_start,
    downloads,
    hub,
    landlock,
    overlay,
    publishing,
    scratch,
)
from openreg_tools.fit.sandbox.scratch import Scratch

_LANDLOCK_NOTE = (
    "User namespaces are of no use here, so the script ran in a mirror of the working folder, and "
    "could write nowhere else."
)


class NoSandbox(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Options:
    steps: int | None
    world_size: int | None
    memory_report: Path | None
    is_sandboxed: bool
    may_offload: bool = True  # If not, a device map keeps all weights on the cards.


def run(command: list[str], options: Options, raises: int | None) -> Run:
    """`command` starts with a program's path. For `raises`, see Note [Running out in a dry run]."""
    return supervisor.in_supervisor(functools.partial(_run, command, options, raises))


def _run(command: list[str], options: Options, raises: int | None) -> Run:
    with scratch.temporary() as folders:
        request = programs.DryRunRequest(
            folder=str(folders.findings),
            supervisor=os.getpid(),
            context_size=report.CONTEXT,
            steps=options.steps,
            raises=raises,
            may_offload=options.may_offload,
            draws=options.memory_report is not None,
        )
        env = _environment(folders, options) | {programs.DRY_RUN_SETTING: request.encode()}
        refusals = []
        for enter in _sandboxes(options):
            try:
                script, status = supervisor.run_script(
                    functools.partial(_prepare, enter, folders, env),
                    command,
                    meter.start(folders.findings),
                )
            except OSError as error:
                refusals.append(f"{enter.__module__.rpartition('.')[2]}: {error}")
                folders.clear()
                continue
            downloads.keep(folders)
            note = _LANDLOCK_NOTE if enter is landlock.enter else None
            skipped = hub.skipped_bytes(folders.findings / "hub")
            found = Run(script, status, findings.read(folders.findings), note, skipped)
            if options.memory_report:
                _keep_plots(folders.findings, found, options.memory_report)
            return found
        raise NoSandbox("; ".join(refusals))


def _no_sandbox(folders: Scratch) -> None:
    pass


def _sandboxes(options: Options) -> list[Callable[[Scratch], None]]:
    """In the order in which to try them."""
    if not options.is_sandboxed:
        return [_no_sandbox]
    if overlay.suits(os.getcwd()):
        return [overlay.enter, landlock.enter]
    return [landlock.enter, overlay.enter]


def _prepare(enter: Callable[[Scratch], None], folders: Scratch, env: dict[str, str]) -> None:
    enter(folders)
    os.environ.update(env)


def _environment(folders: Scratch, options: Options) -> dict[str, str]:
    holes = folders.findings / "holes.so"  # LD_PRELOAD has no way to escape a space in a path.
    holes.symlink_to(Path(openreg.__file__).with_name("lib") / "libopenreg_holes.so")
    env = publishing.environment(str(folders.findings)) | {
        programs.CUDA_MODE_SETTING: "1",
        "OPENREG_EXECUTOR": "inline",
        "OPENREG_SANITIZE": "0",
        "LD_PRELOAD": os.pathsep.join(filter(None, (str(holes), os.environ.get("LD_PRELOAD")))),
    }
    env |= hub.environment(folders.findings / "hub", options.is_sandboxed)
    env |= startup.environment(at_start.__file__)
    if options.world_size:
        env |= {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": str(options.world_size)}
        env["LOCAL_WORLD_SIZE"] = os.environ["OPENREG_DEVICE_COUNT"]
        for name, value in (("MASTER_ADDR", "localhost"), ("MASTER_PORT", "29500")):
            env[name] = os.environ.get(name, value)  # Nothing connects.
    return env


def _keep_plots(folder: Path, found: Run, path: Path) -> None:
    """A child process that used a device gets a page of its own."""
    for plot in folder.glob("*.html"):
        is_first = int(plot.stem) == found.script
        page = path if is_first else path.with_stem(f"{path.stem}.{plot.stem}")
        shutil.copyfile(plot, page)
        print(f"openreg: memory report written to {page}", file=sys.stderr)
