"""An operator with a reference implementation, and kernels for some backends."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch.utils._pytree import tree_leaves

from openreg.library import _backends, _comparison, _counts
from openreg.library._backends import KernelBackend

_KINDS = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_is_available = torch.compiler.assume_constant_result(_backends.is_available)


def save_if_needed(ctx: Any, *tensors: torch.Tensor | None) -> None:
    """`ctx.save_for_backward`, if some input needs a gradient."""
    if any(ctx.needs_input_grad):
        ctx.save_for_backward(*tensors)


class CustomOp(torch.autograd.Function):
    """A base class for an operator with several implementations. A subclass gives:

    - `reference(*args)`, a static method in plain torch, which autograd differentiates;
    - `forward(ctx, *args)` and `backward(ctx, *grads)`, as for any `torch.autograd.Function`.
      They take the parameters of `reference`, and read `ctx.backend` to choose a kernel;
    - `backends`, those that `forward` serves, in order of preference. The default is all.
    """

    backends: ClassVar[Sequence[KernelBackend | str] | None] = None
    reference: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if hasattr(cls, "reference"):  # Otherwise it is a base for other operators.
            # A function, because Dynamo cannot follow other attributes of a `Function` class.
            plan = _Plan(cls)
            cls._plan = staticmethod(lambda: plan)  # type: ignore[method-assign]

    @staticmethod
    def _plan() -> "_Plan":
        raise NotImplementedError("This operator has no `reference`.")

    @classmethod
    def run(cls, *args: Any, backend: KernelBackend | str | None = None, **kwargs: Any) -> Any:
        """Runs `backend`, or else the inputs' device's, or `reference` if there is none."""
        plan = cls._plan()
        arguments = plan.bind(args, kwargs)
        chosen = plan.choose(arguments, backend)
        _counts.count(plan.number, chosen.name)
        return plan.call(chosen, arguments)

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """The same as `run`, under the name that `torch.autograd.Function` gives it."""
        return cls.run(*args, **kwargs)

    @classmethod
    def check(
        cls, *args: Any, rtol: float | None = None, atol: float | None = None, **kwargs: Any
    ) -> list[KernelBackend]:
        """Compares every available backend with `reference`, and returns those compared.

        The inputs are copied to each backend's device. Gradients are compared for those that
        require them or, if none does and there is a `backward`, for all floating-point ones.
        A difference raises `AssertionError`.
        """
        plan = cls._plan()
        arguments = plan.bind(args, kwargs)
        backends = [backend for backend in plan.backends() if backend.is_available()]
        if not backends:
            raise RuntimeError(f"{plan.name} has no kernel that this machine can run.")
        for backend in backends:
            _comparison.compare(
                f"The {backend.name} backend of {plan.name}",
                functools.partial(plan.call, backend),
                functools.partial(plan.call, KernelBackend.torch),
                dict(zip(plan.names, arguments, strict=True)),
                device=backend.device_type,
                has_backward=cls.backward is not CustomOp.backward,
                rtol=rtol,
                atol=atol,
            )
        return backends


class _Plan:
    """What is worked out once for a subclass. Its methods are simple enough for Dynamo to trace."""

    def __init__(self, op: type[CustomOp]) -> None:
        self.name = op.__name__
        self.reference = op.reference
        self.signature = inspect.signature(op.reference)
        parameters = list(self.signature.parameters.values())
        if any(p.kind not in _KINDS or p.name == "backend" for p in parameters):
            raise TypeError(f"{self.name}.reference needs named parameters, other than 'backend'.")
        self.names = tuple(p.name for p in parameters)
        self.positional = tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}

        has_kernels = op.forward is not CustomOp.forward
        if has_kernels and tuple(inspect.signature(op.forward).parameters)[1:] != self.names:
            raise TypeError(f"{self.name}.forward must take (ctx, {', '.join(self.names)}).")
        if op.backends and not has_kernels:
            raise TypeError(f"{self.name} lists backends, but has no `forward`.")
        listed = [op.backends] if isinstance(op.backends, str | KernelBackend) else op.backends
        self.serves_all = has_kernels and listed is None
        self.listed = [_backends.lookup(backend) for backend in listed or ()]
        # Made ahead of their use, because Dynamo cannot trace the making of a class.
        self.functions: dict[str, Any] = {}
        _backends.for_each(lambda new: self.functions.update({new.name: _function_for(op, new)}))
        self.number = _counts.add_operator(op)

    def backends(self) -> list[KernelBackend]:
        # Triton shares its tensors with another backend, so an operator has to ask for it.
        general = [each for each in _backends.registered() if each.name != "triton"]
        backends = general if self.serves_all else self.listed
        return [backend for backend in backends if backend.device_type is not None]

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The arguments in the order of the parameters. `Signature.bind` is ten times slower."""
        rest = self.names[len(args) :]
        if (
            len(args) > len(self.positional)
            or any(name not in rest for name in kwargs)
            or any(name not in kwargs and name not in self.defaults for name in rest)
        ):
            self.signature.bind(*args, **kwargs)  # Raises, in Python's words.
        return [*args, *(kwargs[name] if name in kwargs else self.defaults[name] for name in rest)]

    def choose(self, arguments: list[Any], wanted: KernelBackend | str | None) -> KernelBackend:
        if wanted is not None and _backends.lookup(wanted).name == "torch":
            return KernelBackend.torch
        device = self._device_of(arguments)
        if wanted is None:
            for backend in self.backends():
                if backend.device_type == device and _is_available(backend.name):
                    return backend
            return KernelBackend.torch
        backend = _backends.lookup(wanted)
        if not _is_available(backend.name):
            raise RuntimeError(f"The {backend.name} backend is not available on this machine.")
        if backend.name not in [each.name for each in self.backends()]:
            raise NotImplementedError(f"{self.name} has no kernel for the {backend.name} backend.")
        if device is not None and device != backend.device_type:
            raise RuntimeError(
                f"The {backend.name} backend of {self.name} takes {backend.device_type} tensors, "
                f"but the inputs are on {device}."
            )
        return backend

    def call(self, backend: KernelBackend, arguments: list[Any]) -> Any:
        if backend.name != "torch":
            return self.functions[backend.name].apply(*arguments)
        split = len(self.positional)
        named = dict(zip(self.names[split:], arguments[split:], strict=True))
        return self.reference(*arguments[:split], **named)

    def _device_of(self, arguments: list[Any]) -> str | None:
        """The type of the tensors' one device. A CPU scalar may join them, as on a GPU."""
        tensors = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
        deciding = [t for t in tensors if t.dim() > 0 or t.device.type != "cpu"] or tensors
        for tensor in deciding[1:]:
            if tensor.device != deciding[0].device:
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two "
                    f"devices, {deciding[0].device} and {tensor.device}, in {self.name}."
                )
        return deciding[0].device.type if deciding else None


def _function_for(op: type[CustomOp], backend: KernelBackend) -> Any:
    """A plain `Function` with the methods of `op`, whose context knows `backend`."""
    kernel = op.forward

    def forward(ctx: Any, *arguments: Any) -> Any:
        ctx.backend = backend
        return kernel(ctx, *arguments)

    methods = {"forward": staticmethod(forward)}
    for name in ("backward", "jvp"):
        if getattr(op, name) is not getattr(CustomOp, name):
            methods[name] = staticmethod(getattr(op, name))
    return type(op.__name__, (torch.autograd.Function,), methods)
