"""For a maintainer of PyTorch or a backend: test an integration point without hardware.

Activation checkpointing runs a function again in backward. It has to restore the generator and the
autocast state of a device that it knows only through `torch.accelerator` and the device's module.
"""

import torch
from torch.utils.checkpoint import checkpoint

import openreg  # noqa: F401  (It becomes torch's accelerator.)

accelerator = torch.accelerator.current_accelerator()
assert accelerator is not None
device = torch.device(accelerator.type, torch.accelerator.device_count() - 1)


def block(x: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.dropout(x @ x).sin()


def gradient(checkpointed: bool, restores: bool = True) -> torch.Tensor:
    torch.manual_seed(0)
    x = torch.randn(8, 8, device=device, requires_grad=True)
    with torch.autocast(device.type, torch.bfloat16):
        if checkpointed:
            y = checkpoint(block, x, use_reentrant=False, preserve_rng_state=restores)
        else:
            y = block(x)
    return torch.autograd.grad(y.sum(), x)[0]


expected = gradient(checkpointed=False)
for restores in (True, False):  # The second shows that the test can fail.
    agrees = torch.equal(gradient(checkpointed=True, restores=restores), expected)
    print(f"On {device}, with preserve_rng_state={restores}, the gradients agree: {agrees}")
