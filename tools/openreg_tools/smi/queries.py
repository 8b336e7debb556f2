"""`--query-gpu` and `--query-compute-apps`."""

import datetime
from collections.abc import Callable
from typing import Any, NamedTuple

from openreg_tools.smi.readings import Gpu


class Field(NamedTuple):
    read: Callable[..., object]  # From a GPU, and for a process's field that process too.
    unit: str = ""


def _timestamp(*_: object) -> str:
    return datetime.datetime.now().strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]


GPU_FIELDS = {
    "timestamp": Field(_timestamp),
    "index": Field(lambda gpu: gpu.index),
    "count": Field(lambda gpu: gpu.count),
    "name": Field(lambda gpu: gpu.name),
    "uuid": Field(lambda gpu: gpu.uuid),
    "pci.bus_id": Field(lambda gpu: gpu.bus_id),
    "driver_version": Field(lambda gpu: gpu.driver),
    "compute_cap": Field(lambda gpu: "{}.{}".format(*gpu.capability)),
    "compute_mode": Field(lambda gpu: "Default"),
    "memory.total": Field(lambda gpu: gpu.capacity >> 20, "MiB"),
    "memory.used": Field(lambda gpu: gpu.used >> 20, "MiB"),
    "memory.free": Field(lambda gpu: (gpu.capacity - gpu.used) >> 20, "MiB"),
    "memory.reserved": Field(lambda gpu: 0, "MiB"),
    "utilization.gpu": Field(lambda gpu: 0, "%"),
    "utilization.memory": Field(lambda gpu: 0, "%"),
    "temperature.gpu": Field(lambda gpu: gpu.celsius),
    "power.draw": Field(lambda gpu: f"{gpu.milliwatts / 1000:.2f}", "W"),
    "clocks.current.sm": Field(lambda gpu: gpu.megahertz, "MHz"),
    "clocks.current.graphics": Field(lambda gpu: gpu.megahertz, "MHz"),
    "clocks.max.sm": Field(lambda gpu: gpu.megahertz, "MHz"),
    "clocks.max.graphics": Field(lambda gpu: gpu.megahertz, "MHz"),
}
PROCESS_FIELDS = {
    "timestamp": Field(_timestamp),
    "gpu_name": Field(lambda gpu, process: gpu.name),
    "gpu_uuid": Field(lambda gpu, process: gpu.uuid),
    "gpu_bus_id": Field(lambda gpu, process: gpu.bus_id),
    "pid": Field(lambda gpu, process: process.id),
    "process_name": Field(lambda gpu, process: process.name),
    "used_gpu_memory": Field(lambda gpu, process: process.used >> 20, "MiB"),
}
_GPU_ALIASES = {
    "gpu_name": "name",
    "gpu_uuid": "uuid",
    "gpu_bus_id": "pci.bus_id",
    "gpu_serial": "serial",
    "clocks.sm": "clocks.current.sm",
    "clocks.gr": "clocks.current.graphics",
    "clocks.max.gr": "clocks.max.graphics",
}
_PROCESS_ALIASES = {"name": "process_name", "used_memory": "used_gpu_memory"}
# A real card has these, and families of fields that start with them.
_UNSIMULATED = [
    "accounting",
    "clocks",
    "clocks_event_reasons",
    "clocks_throttle_reasons",
    "display_active",
    "display_mode",
    "driver_model",
    "ecc",
    "encoder",
    "enforced",
    "fan",
    "gom",
    "inforom",
    "mig",
    "pci",
    "pcie",
    "persistence_mode",
    "power",
    "pstate",
    "retired_pages",
    "serial",
    "temperature",
    "utilization",
    "vbios_version",
]


class BadQuery(Exception):
    pass


def _find(name: str, fields: dict[str, Field]) -> Field:
    if name in fields:
        return fields[name]
    if fields is GPU_FIELDS and name.partition(".")[0] in _UNSIMULATED:
        return Field(lambda gpu: "[N/A]")
    raise BadQuery(f'Field "{name}" is not a valid field to query.')


def _csv(
    query: str,
    style: str | None,
    fields: dict[str, Field],
    aliases: dict[str, str],
    subjects: list[tuple[Any, ...]],
) -> list[str]:
    options = {each.strip() for each in (style or "").split(",")}
    if "csv" not in options or not options <= {"csv", "noheader", "nounits"}:
        raise BadQuery('"--format=" must have csv, and may have noheader and nounits.')
    names = [aliases.get(each.strip(), each.strip()) for each in query.split(",")]
    columns = [(name, _find(name, fields)) for name in names]
    rows = []
    if "noheader" not in options:
        rows.append([f"{name} [{field.unit}]" if field.unit else name for name, field in columns])
    for subject in subjects:
        row = []
        for _, field in columns:
            has_unit = field.unit and "nounits" not in options
            row.append(
                f"{field.read(*subject)} {field.unit}" if has_unit else str(field.read(*subject))
            )
        rows.append(row)
    return [", ".join(row) for row in rows]


def of_gpus(gpus: list[Gpu], query: str, style: str | None) -> list[str]:
    return _csv(query, style, GPU_FIELDS, _GPU_ALIASES, [(gpu,) for gpu in gpus])


def of_processes(gpus: list[Gpu], query: str, style: str | None) -> list[str]:
    subjects = [(gpu, process) for gpu in gpus for process in gpu.processes]
    return _csv(query, style, PROCESS_FIELDS, _PROCESS_ALIASES, subjects)
