"""Lets FlagGems run on Triton 3.6, and its conftest.py under xdist."""

import collections
import importlib
import sys


def pytest_sessionstart():
    # FlagGems passes a kernel its constant arguments only on Triton 3.3 to 3.5. 3.6 wants them too.
    importlib.import_module("flag_gems.utils.libentry").minor_version = 5
    # The conftest.py notes the end of each test in xdist's controller, which saw no test start.
    sys.modules["tests.conftest"].test_results = collections.defaultdict(dict)
