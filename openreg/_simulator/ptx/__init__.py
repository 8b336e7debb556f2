"""The machine's front end for PTX, NVIDIA's assembly language.

A block of threads is one program, with a thread in each lane. `flow` tells how the lanes branch.
"""

from openreg._simulator.ptx.module import Kernel, Module

__all__ = ["Kernel", "Module"]
