"""The command line of `nvidia-smi`. Its exit statuses are the real one's."""

import argparse
import math
import signal
import sys
import time

from openreg_tools.smi import queries, readings, table

_BAD_ARGUMENT = 2
_NO_SUCH_DEVICE = 6


def _interval(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="nvidia-smi",
        description="Reports the GPUs that are simulated by openreg. It has only these options.",
        allow_abbrev=False,
    )
    what = parser.add_mutually_exclusive_group().add_argument
    what("-L", "--list-gpus", action="store_true", help="list the GPUs")
    what("--query-gpu", metavar="FIELDS", help=", ".join(queries.GPU_FIELDS))
    what("--query-compute-apps", metavar="FIELDS", help=", ".join(queries.PROCESS_FIELDS))
    what("--version", action="store_true", help="print the driver's and CUDA's versions")
    parser.add_argument("--help-query-gpu", action="help", help="show this, with the fields")
    parser.add_argument("--format", help="csv, with any of noheader and nounits")
    parser.add_argument("-i", "--id", help="only these GPUs, by index, UUID or bus")
    parser.add_argument("-l", "--loop", type=_interval, nargs="?", const=5, metavar="SECONDS")
    parser.add_argument("-lms", "--loop-ms", type=_interval, metavar="MILLISECONDS")
    return parser.parse_args()


def _chosen(ids: str | None) -> list[readings.Gpu]:
    gpus = readings.read_gpus()
    if ids is None:
        return gpus
    by_id = {key: gpu for gpu in gpus for key in (str(gpu.index), gpu.uuid, gpu.bus_id)}
    by_id |= {gpu.bus_id[4:]: gpu for gpu in gpus}  # As `lspci` writes it.
    if not all(each in by_id for each in ids.split(",")):
        print("No devices were found")
        sys.exit(_NO_SUCH_DEVICE)
    return [by_id[each] for each in ids.split(",")]


def _answer(arguments: argparse.Namespace, style: str | None) -> list[str]:
    gpus = _chosen(arguments.id)
    if arguments.list_gpus:
        return [f"GPU {gpu.index}: {gpu.name} (UUID: {gpu.uuid})" for gpu in gpus]
    if arguments.query_gpu is not None:
        return queries.of_gpus(gpus, arguments.query_gpu, style)
    if arguments.query_compute_apps is not None:
        return queries.of_processes(gpus, arguments.query_compute_apps, style)
    if arguments.version:
        return [f"DRIVER version      : {gpus[0].driver}", f"CUDA Version        : {gpus[0].cuda}"]
    return table.render(gpus)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    arguments = _parse()
    pause = arguments.loop or (arguments.loop_ms or 0) / 1000
    is_parsed = arguments.list_gpus or arguments.format is not None
    if is_parsed and sys.stderr.isatty():  # A program that reads both streams must not get it.
        print("These GPUs are simulated by openreg.", file=sys.stderr)
    style = arguments.format
    while True:
        try:
            lines = _answer(arguments, style)
        except queries.BadQuery as error:
            print(error)
            sys.exit(_BAD_ARGUMENT)
        for line in lines:
            print(line, flush=True)
        if pause <= 0:
            return
        style = f"{style},noheader"
        time.sleep(pause)


if __name__ == "__main__":
    main()
