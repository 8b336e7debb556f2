"""For a vendor: write the smallest backend under your own name, and list what to port.

To keep the project, run `openreg new acme --minimal`. Its README says how to build it.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = ("driver", "copy")  # In the order of the project's README.

with tempfile.TemporaryDirectory() as folder:
    project = Path(folder, "acme")
    command = [sys.executable, "-m", "openreg", "new", "acme", str(project), "--minimal"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    files = {
        path.relative_to(project): path.read_text().splitlines()
        for path in sorted(project.rglob("*"))
        if path.is_file() and path.name != "README.md"
    }

print(f"The backend 'acme' has {sum(map(len, files.values()))} lines in {len(files)} files.")
for step in STEPS:
    print(f"\nPort the {step}:")
    for path, lines in files.items():
        for number, line in enumerate(lines, start=1):
            if tag := re.search(rf"PORT\({step}\): (.*)", line):
                print(f"  {path}:{number}: {tag[1]}")
