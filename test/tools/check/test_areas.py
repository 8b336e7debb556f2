"""The suite's own cases on openreg, under both fallbacks and the sanitizer.

test/end_to_end/databases/ has the sweeps, at a stricter standard, and test_command.py the ranks.
"""

import pytest
import torch
from openreg_tools.check import registry
from openreg_tools.check.names import AREAS

CHECKS = registry.collect([area for area in AREAS if area != "distributed"], sweeps=False)


@pytest.mark.parametrize(
    "check",
    [
        pytest.param(each, id=each.name, marks=() if each.quick else pytest.mark.full)
        for each in CHECKS
    ],
)
@pytest.mark.usefixtures("fallback", "sanitized")
def test_it_passes(check):
    registry.run(check, torch.device("openreg", 0))
