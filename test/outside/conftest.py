"""Lets the tests here import the runner, as run.py does."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))
