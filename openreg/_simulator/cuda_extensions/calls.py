"""Answers the calls of the stand-ins in sources/. See Note [CUDA extensions].

A call names a function of one of the modules below. Its arguments and its result are integers.
"""

from typing import Any

import torch
from torch._C._dynamo import eval_frame

from openreg._simulator.cuda_extensions import blas, devices, errors, kernels, memory, streams
from openreg._simulator.cuda_extensions.errors import Code, CudaError

_FUNCTIONS: dict[str, Any] = {
    name: function
    for module in (blas, devices, errors, kernels, memory, streams)
    for name, function in vars(module).items()
    if getattr(function, "__module__", None) == module.__name__
}


def answer(name: str, arguments: list[int]) -> int | CudaError:
    try:
        # The program's modes would not see what a real runtime does.
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            return int(_FUNCTIONS[name](*arguments) or 0)
    except CudaError as error:
        return error
    except torch.AcceleratorError as error:
        code = getattr(error, "error_code", Code.Unknown)
        return CudaError(code, str(error).partition("\n")[2])


# Nor would Dynamo, when an extension is called between two compiled graphs.
_SKIP = eval_frame._FrameAction.SKIP
eval_frame.set_code_exec_strategy(answer.__code__, eval_frame._FrameExecStrategy(_SKIP, _SKIP))
