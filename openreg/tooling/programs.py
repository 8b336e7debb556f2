"""For starting a program under openreg. Each `*_SETTING` is the name of an environment variable."""

from openreg._integrations.fallback_report import FALLBACK_REPORT_SETTING
from openreg._integrations.memory_history.summary import format_size
from openreg._simulator.cards import CARD_SETTING, cited_figures
from openreg._simulator.cuda_extensions import WITHOUT_WHEEL_CACHES
from openreg._simulator.cuda_mode import CUDA_MODE_SETTING
from openreg._simulator.cuda_mode.monitoring import describe_machine
from openreg._simulator.fit import DRY_RUN_SETTING, DryRunRequest, replay_allocations
from openreg._simulator.memory_report import MEMORY_REPORT_SETTING, write_memory_plot

__all__ = [
    "CARD_SETTING",
    "CUDA_MODE_SETTING",
    "DRY_RUN_SETTING",
    "FALLBACK_REPORT_SETTING",
    "MEMORY_REPORT_SETTING",
    "WITHOUT_WHEEL_CACHES",
    "DryRunRequest",
    "cited_figures",
    "describe_machine",
    "format_size",
    "replay_allocations",
    "write_memory_plot",
]
