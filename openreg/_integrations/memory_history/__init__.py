"""Memory snapshots, histories and summaries."""

from openreg import _device_module
from openreg._device_module._utils import publish
from openreg._integrations.memory_history import history, summary


def register() -> None:
    for module in (_device_module, _device_module.memory):
        publish(module, history.memory_snapshot, summary.memory_summary)
    # Documented, despite the underscores, as they are in `torch.cuda.memory`.
    recording = (history._record_memory_history, history._snapshot, history._dump_snapshot)
    publish(_device_module.memory, *recording)
