"""`memory_summary`. torch's own reads only `torch.cuda`'s statistics, and is headed "CUDA"."""

from torch.types import Device

from openreg._device_module._utils import resolve
from openreg._device_module.memory import memory_stats

_ROWS = {
    "allocated_bytes": "Allocated memory",
    "active_bytes": "Active memory",
    "requested_bytes": "Requested memory",
    "reserved_bytes": "Reserved memory",
    "inactive_split_bytes": "Non-releasable memory",
    "allocation": "Allocations",
    "active": "Active allocs",
    "segment": "Reserved segments",
    "inactive_split": "Non-releasable allocs",
}
_COLUMNS = {
    "current": "Current",
    "peak": "Peak",
    "allocated": "Total alloc",
    "freed": "Total freed",
}


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """A table of `memory_stats`. If `abbreviated`, without the rows for small and large blocks."""
    index = resolve(device)
    stats = memory_stats(index)

    def line(label: str, *cells: object) -> str:
        return f"{label:<22}" + "".join(f"{cell:>13}" for cell in cells)

    heading = line("Metric", *_COLUMNS.values())
    lines = [
        f"Memory summary of openreg:{index}",
        f"OOMs: {stats['num_ooms']}, allocation retries: {stats['num_alloc_retries']}",
        heading,
        "-" * len(heading),
    ]
    parts = {} if abbreviated else {"large_pool": "  large pool", "small_pool": "  small pool"}
    for name, title in _ROWS.items():
        show = format_size if name.endswith("_bytes") else str
        for pool, label in {"all": title, **parts}.items():
            lines.append(line(label, *(show(stats[f"{name}.{pool}.{key}"]) for key in _COLUMNS)))
    return "\n".join(lines) + "\n"
