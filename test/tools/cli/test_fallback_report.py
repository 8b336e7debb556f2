import re

from codegen.kernels import native_ops

SCRIPT = """
import sys, torch
x = torch.ones(1 << 18, device="openreg")  # One MiB.
for _ in range(5):
    x[:4].cos()
x.sin_()
x.flip(0)
x + x
print("done")
sys.stdout.close()
"""


def test_it_ranks_what_fell_back(python, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = python("-m", "openreg", "run", "--fallback-report", "script.py", cwd=tmp_path)
    assert result.stdout == "done\n"
    row = r"(\d+) \((\d)\) +([\d.]+) \(\d\) +([\d.]+) \((\d)\) +aten::(\w+)"
    rows = {op: cells for *cells, op in re.findall(row, result.stderr)}
    assert all(float(cells.pop(2)) > 0 for cells in rows.values())
    assert rows == {
        "cos": ["5", "1", "0.000", "3"],
        "sin_": ["1", "2", "2.000", "1"],
        "flip": ["1", "2", "2.000", "1"],
    }

    listing = tmp_path / "native_ops.yaml"
    listing.write_text(result.stderr[result.stderr.index("# For") :])
    listed = {str(op.function.func.name): bool(op.group) for op in native_ops.read(listing)}
    assert listed == {"cos.out": True, "sin.out": True, "flip": False}
