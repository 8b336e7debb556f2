import re
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "custom-operators.md"


def test_the_manuals_examples_run(run_python):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert len(blocks) == 5
    logged = run_python("\n".join(blocks)).stderr.splitlines()[-3:]
    shown = re.search(r"```text\n(.*?)```", PAGE.read_text(), re.DOTALL)[1].splitlines()
    assert [re.sub("0x[0-9a-f]+", "", line) for line in logged] == [
        re.sub("0x[0-9a-f]+", "", line) for line in shown
    ]
