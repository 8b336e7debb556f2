"""For telling how each operator runs."""

from openreg._integrations.fallback_report.operators import KINDS, classify_all

__all__ = ["KINDS", "classify_all"]
