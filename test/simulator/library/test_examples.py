import re
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "custom-operators.md"


def test_the_manuals_examples_run(run_python):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert len(blocks) == 5
    # The earlier examples' tensors would be logged too, whenever they happened to be freed.
    script = [*blocks[:-1], "import gc; gc.collect()", blocks[-1], "logging.disable()"]
    lines = run_python("\n".join(script)).stderr.splitlines()
    logged = [line for line in lines if line.startswith("DEBUG")]
    shown = re.search(r"```text\n(.*?)```", PAGE.read_text(), re.DOTALL)[1].splitlines()
    assert [re.sub("0x[0-9a-f]+", "", line) for line in logged] == [
        re.sub("0x[0-9a-f]+", "", line) for line in shown
    ]
