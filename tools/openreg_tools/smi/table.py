"""The table that `nvidia-smi` prints without options, with the real one's columns."""

import time

from openreg_tools.smi.readings import Gpu

_WIDTHS = (41, 24, 22)
_WIDTH = sum(_WIDTHS) + 2

Cell = tuple[str, str]  # What is aligned left, and what right.


def _cell(width: int, left: str, right: str = "") -> str:
    room = width - 2 - len(right)
    return f" {left[:room]:<{room}}{right} "


def _row(*cells: Cell) -> str:
    parts = (_cell(width, *cell) for width, cell in zip(_WIDTHS, cells, strict=True))
    return f"|{'|'.join(parts)}|"


def _wide(left: str, right: str = "") -> str:
    return f"|{_cell(_WIDTH, left, right)}|"


def _rule(end: str, line: str) -> str:
    return end + "+".join(line * width for width in _WIDTHS) + end


def _gpu_rows(gpu: Gpu) -> list[str]:
    memory = f"{gpu.used >> 20}MiB / {gpu.capacity >> 20:>6}MiB"
    return [
        _row((f"{gpu.index:>3}  {gpu.name}", " Off"), (f"  {gpu.bus_id}", "Off"), ("", "N/A")),
        _row(
            (f"N/A {gpu.celsius:>4}C    P0", f"{gpu.milliwatts // 1000}W /  N/A "),
            ("", memory),
            ("     0%", "Default"),
        ),
        _rule("+", "-"),
    ]


def render(gpus: list[Gpu]) -> list[str]:
    edge = f"+{'-' * _WIDTH}+"
    processes = [
        _wide(
            f"{gpu.index:>4}   N/A  N/A {each.id:>15}      C   {each.name[-36:]}",
            f"{each.used >> 20}MiB",
        )
        for gpu in gpus
        for each in gpu.processes
    ]
    return [
        time.ctime(),
        edge,
        _wide(
            f"NVIDIA-SMI     Driver Version: {gpus[0].driver}", f"CUDA Version: {gpus[0].cuda}    "
        ),
        _rule("|", "-"),
        _row(("GPU  Name", "Persistence-M"), ("Bus-Id", "Disp.A"), ("Volatile Uncorr. ECC", "")),
        _row(
            ("Fan  Temp   Perf", "Pwr:Usage/Cap"), ("", "Memory-Usage"), ("GPU-Util", "Compute M.")
        ),
        _rule("|", "="),
        *(row for gpu in gpus for row in _gpu_rows(gpu)),
        "",
        edge,
        _wide("Processes:"),
        _wide(" GPU   GI   CI              PID   Type   Process name", "GPU Memory"),
        f"|{'=' * _WIDTH}|",
        *(processes or [_wide(" No running processes found")]),
        edge,
    ]
