"""The porting guide's commands, against the suite's areas."""

import re
import shlex
from pathlib import Path

from openreg_tools.check import names

GUIDE = Path(__file__).parents[3] / "docs" / "porting"


def test_each_step_has_a_proof_and_each_area_proves_a_step():
    areas = set()
    for page in set(GUIDE.glob("*.md")) - {GUIDE / "index.md"}:
        proof = page.read_text().partition("## Prove it")[2]
        command = re.search(r"openreg check --device acme.*", proof)
        assert command, page.name
        words = shlex.split(command[0])
        if "--only" in words:
            only = words[words.index("--only") + 1]
            areas.update(only.partition("/")[0].split(","))
    assert areas == set(names.AREAS)
