"""Plants the faults named in `PLANTED_FAULTS` in the out-of-tree backend that is loaded.

Most replace one of its kernels in the dispatcher, so one build serves for all.
"""

import ctypes
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import torch

DEVICE = torch.accelerator.current_accelerator().type
LIBRARIES = {name: torch.library.Library(name, "IMPL") for name in ("aten", "c10d")}
FAULTS = {}


def fault(plant):
    FAULTS[plant.__name__] = plant


def kernel(op):
    """Declares a fault that is a kernel for `op`. Its first argument is the kernel it replaces."""

    def declare(faulty):
        def plant():
            right = torch.library.get_kernel(op, "PrivateUse1")

            def call(keys, *args, **kwargs):
                return faulty(lambda *a, **k: right.call_boxed(keys, *a, **k), *args, **kwargs)

            namespace, name = op.split("::")
            LIBRARIES[namespace].impl(name, call, "PrivateUse1", with_keyset=True)

        FAULTS[faulty.__name__] = plant

    return declare


@fault
def set_device_does_nothing():
    torch.get_device_module(DEVICE).set_device = lambda device: None


@kernel("aten::empty.memory_format")
def memory_leaks(right, *args, leaked=[], **kwargs):  # noqa: B006
    leaked.append(right(*args, **kwargs))
    return leaked[-1]


@kernel("aten::empty.memory_format")
def out_of_memory_has_another_type(right, *args, **kwargs):
    try:
        return right(*args, **kwargs)
    except torch.OutOfMemoryError:
        raise RuntimeError("driver error 2") from None


@kernel("aten::copy_")
def copy_ignores_the_strides_of_its_target(right, target, source, non_blocking=False):
    right(target.as_strided(target.shape, torch.empty(target.shape).stride()), source, non_blocking)
    return target


@kernel("aten::resize_")
def resize_loses_the_contents(right, tensor, *args, **kwargs):
    return right(tensor, *args, **kwargs).zero_()


@fault
def event_completes_early():
    class Event(torch.Event):
        def record(self, stream=None):
            super().record(torch.Stream(DEVICE))  # An idle stream.

    torch.Event = Event


@fault
def stream_does_not_wait():
    class Stream(torch.Stream):
        def wait_event(self, event):
            pass

    torch.Stream = Stream


@kernel("aten::record_stream")
def record_stream_does_nothing(right, tensor, stream):
    pass


@fault
def seed_is_ignored():
    torch.get_device_module(DEVICE).manual_seed_all = lambda seed: None


@kernel("aten::normal_")
def draws_from_the_cpus_generator(right, tensor, *args, **kwargs):
    return tensor.copy_(torch.empty(tensor.shape).normal_(*args))


@fault
def checkpoints_load_onto_the_first_device():
    def restore(storage, location):
        return storage.to(device=torch.device(DEVICE, 0)) if location.startswith(DEVICE) else None

    torch.serialization.register_package(0, lambda storage: None, restore)


@kernel("aten::mm")
def mixed_devices_are_accepted(right, a, b):
    return right(a.to(DEVICE), b.to(DEVICE))


@kernel("aten::add.out")
def out_is_not_resized(right, a, b, *, out, alpha=1):
    right(a, b, alpha=alpha, out=out.new_empty(0) if out.shape != a.shape else out)
    return out


@kernel("aten::native_batch_norm")
def batch_norm_statistics_are_stale(right, x, weight, bias, mean, variance, *rest):
    return right(x, weight, bias, mean.clone(), variance.clone(), *rest)


@kernel("aten::_scaled_dot_product_fused_attention_overrideable")
def attention_returns_garbage(right, *args, **kwargs):
    output, *rest = right(*args, **kwargs)
    return output.flip(-1), *rest


@kernel("aten::erf")
def erf_is_approximate(right, x):
    return (x * 1.2).tanh()


@kernel("aten::sin")
def sin_overwrites_its_input(right, x):
    return x.copy_(right(x)).clone()


@kernel("aten::cumsum.out")
def cumsum_is_missing(right, *args, **kwargs):
    raise NotImplementedError("cumsum has no kernel <b>yet</b> \x1b[31m\0]]>")


@kernel("aten::sum.IntList_out")
def sum_crashes(right, *args, **kwargs):
    ctypes.string_at(0)


@kernel("aten::cat.out")
def cat_hangs(right, *args, **kwargs):
    threading.Event().wait()


@kernel("aten::threshold_backward")
def relu_passes_every_gradient(right, gradient, x, threshold):
    return gradient.clone()


@fault
def autocast_forgets_softmax():
    LIBRARIES["aten"].impl("softmax.int", torch.library.fallthrough_kernel, "AutocastPrivateUse1")


@kernel("aten::_amp_foreach_non_finite_check_and_unscale_")
def overflow_goes_unreported(right, gradients, found, inverse_scale):
    right(gradients, found.clone(), inverse_scale)


@kernel("aten::mm")
def kernels_are_not_tied_to_their_operator(right, a, b):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(right, a, b).result()


# Eager code never calls it. Compiled code does, in place of a write into a view.
@kernel("aten::select_scatter")
def select_scatter_drops_its_source(right, base, source, dim, index):
    return base.clone()


@kernel("c10d::allreduce_")
def all_reduce_does_nothing(right, tensors, *args, **kwargs):
    return tensors, right([tensor.clone() for tensor in tensors], *args, **kwargs)[1]


@kernel("c10d::reduce_")
def one_rank_crashes(right, *args, **kwargs):
    if torch.distributed.get_rank() == 1:
        os.abort()
    return right(*args, **kwargs)


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # That a kernel is overridden.
    for name in os.environ["PLANTED_FAULTS"].split():
        FAULTS[name]()
