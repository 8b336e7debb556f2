"""The parts of run.py. `selection`, `memory` and `reporting` are plugins for pytest."""
