"""Keeps the sanitizer quiet while torch traces a function on examples made with `torch.empty`."""

import functools
from typing import Any

from openreg._C import sanitizer
from openreg._compat.patching import replace


def _without_values(trace: Any) -> Any:
    @functools.wraps(trace)
    def trace_shapes(*args: Any, **kwargs: Any) -> Any:
        sanitizer.set_tracing(True)
        try:
            return trace(*args, **kwargs)
        finally:
            sanitizer.set_tracing(False)

    return trace_shapes


def register() -> None:
    replace("torch.fx.experimental.proxy_tensor:dispatch_trace", _without_values)
    replace("torch._inductor.pattern_matcher:gen_pattern_and_search_gm", _without_values)
