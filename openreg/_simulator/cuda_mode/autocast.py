"""Custom operators' autocast rules for CUDA apply to the device."""

import functools
from typing import Any

import torch
from torch._C import DispatchKey

from openreg._simulator.cuda_mode.patches import Patches

dispatcher: Any = torch._C
_OUR_KEY = "AutocastPrivateUse1"


def _call_cuda_rule(name: str, *args: Any, **kwargs: Any) -> Any:
    op = torch._library.utils.lookup_op(name)
    # The rule calls the operator again, having switched off only the keys that it knows.
    with dispatcher._ExcludeDispatchKeyGuard(
        dispatcher.DispatchKeySet(DispatchKey.AutocastPrivateUse1)
    ):
        if not op.has_kernel_for_dispatch_key(DispatchKey.AutocastCUDA):  # Its library is gone.
            return op(*args, **kwargs)
        return op._op_dk(DispatchKey.AutocastCUDA, *args, **kwargs)


def install(patches: Patches) -> None:
    def forward_rules() -> None:
        for name in dispatcher._dispatch_get_registrations_for_dispatch_key("AutocastCUDA"):
            if not name.startswith(
                "aten::"
            ) and not dispatcher._dispatch_has_kernel_for_dispatch_key(name, _OUR_KEY):
                library = torch.library.Library(name.partition("::")[0], "IMPL")
                patches_later.callback(library._destroy)
                register(library, name, functools.partial(_call_cuda_rule, name), _OUR_KEY)

    patches_later = patches.enter_context(Patches())
    register = torch.library.Library.impl
    load = torch.ops.load_library

    @functools.wraps(register)
    def register_and_forward(*args: Any, **kwargs: Any) -> None:
        register(*args, **kwargs)
        if "AutocastCUDA" in (each for each in (*args, *kwargs.values()) if isinstance(each, str)):
            forward_rules()

    def load_and_forward(path: str) -> None:
        load(path)
        forward_rules()

    patches.set(torch.library.Library, "impl", register_and_forward)
    patches.set(torch.ops, "load_library", load_and_forward)
    forward_rules()
