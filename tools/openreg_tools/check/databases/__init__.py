"""PyTorch's own databases of operators, modules and optimizers, compared with the CPU.

Importing them takes seconds, so a check does it only when it runs.
"""
