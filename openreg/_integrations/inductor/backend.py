"""Tells Inductor about the device."""

from pathlib import Path
from typing import Any, NoReturn

import torch
from torch._dynamo.device_interface import register_interface_for_device
from torch._inductor.codegen.common import register_backend_for_device, register_device_op_overrides
from torch._inductor.custom_graph_pass import CustomGraphModulePass, get_hash_for_files

from openreg._integrations.inductor import cpu_scalars, flex_attention, lowering
from openreg._integrations.inductor.cpp_wrapper import CppWrapper, Overrides, build_options
from openreg._integrations.inductor.interface import Interface
from openreg._integrations.inductor.scheduling import Scheduling
from openreg._integrations.inductor.wrapper import Wrapper


class _Interface(Interface):
    """The device is not declared a GPU, since Inductor takes that to mean Triton."""

    get_cpp_device_options: Any = staticmethod(build_options)

    @staticmethod
    def get_compute_capability(device: torch.types.Device = None) -> str:
        return ""


class _GraphPass(CustomGraphModulePass):
    """Its `uuid` also keeps Inductor from reusing what another openreg generated."""

    def __call__(self, gm: torch.fx.GraphModule) -> None:
        flex_attention.expand(gm)
        cpu_scalars.move_leading(gm)

    def uuid(self) -> bytes:
        sources = get_hash_for_files(tuple(sorted(map(str, Path(__file__).parent.glob("*.py")))))
        # C++ kernels are written for a thread count, which Inductor's key has only for the CPU.
        return sources + b"%d" % torch.get_num_threads()


class _UnsupportedWrapper(Wrapper):
    @staticmethod
    def create(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("Inductor's fx_wrapper is not available on openreg.")


# LITERALINCLUDE START: inductor.
def register() -> None:
    lowering.follow_the_cpu()
    register_interface_for_device("openreg", _Interface)
    register_device_op_overrides("openreg", Overrides())
    register_backend_for_device(
        "openreg", Scheduling, Wrapper, CppWrapper, _UnsupportedWrapper, _GraphPass()
    )


# LITERALINCLUDE END: inductor.
