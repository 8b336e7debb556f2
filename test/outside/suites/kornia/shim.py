"""kornia 0.8.3 calls `torch.jit.script`, a public name that torch 2.16 no longer has."""

import torch

if not hasattr(torch.jit, "script"):
    torch.jit.script = torch.jit._script.script
