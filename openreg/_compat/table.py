"""Every lasting change to another package. `patching` refuses one that has no row here."""

from typing import NamedTuple


class Change(NamedTuple):
    """Releases are (major, minor), of the package that the target is in."""

    part: str
    target: str  # "module:attribute". The attribute may have dots.
    reason: str
    since: tuple[int, ...] = ()  # The first release that needs it. Empty for all.
    before: tuple[int, ...] = ()  # The first that no longer does.
    only_if: str = ""  # A function of the module, if it defines the target only when that is true.
    setting: str = ""  # "VARIABLE=word", if only that choice needs it.


# fmt: off
# LITERALINCLUDE START: changes.
CHANGES = (
    Change("compat", "torch._subclasses.fake_impls:op_implementations_checks",
           "Fake tensors predict CUDA's strides for a few operators that run the CPU's kernel."),
    Change("compat", "torch.utils.flop_counter:flop_registry",
           "It has no formula for an out-of-tree device's fused attention."),
    Change("compat", "copyreg:dispatch_table",
           "Pickling a torch.Generator asks for a Philox offset, which ours lacks."),
    Change("compat", "torch.testing._internal.optests.generate_tests:autograd_registration_check",
           "opcheck has a fixed list of devices."),
    Change("compat", "torch._tensor_str:tensor_totype",
           "Printing widens to float64, which a device may lack."),
    Change("compat", "torch.amp.grad_scaler:GradScaler.unscale_",
           "It inverts the scale in float64, which a device may lack."),
    Change("compat", "torch.distributed.fsdp.sharded_grad_scaler:ShardedGradScaler.unscale_",
           "It inverts the scale in float64, which a device may lack."),
    Change("compat", "torch.nn.modules.linear_cross_entropy_options:"
           "LinearCrossEntropyOptions._resolve_auto_acc_dtype",
           "It sums in half precision on a device that it does not know."),
    Change("compat", "torch.nn.modules.module:Module._apply",
           "Module.to would make a new sparse parameter, and optimizers would keep the old one."),
    Change("distributed", "torch.distributed.distributed_c10d:ProcessGroup._register_backend",
           "Once a plugin is registered, a group may get a default backend that it lacks, or none.",
           before=(2, 14)),
    Change("distributed", "torch.distributed.distributed_c10d:_get_split_source",
           "new_group takes any backend that can split for NCCL."),
    Change("distributed", "torch.distributed.tensor._random:_PhiloxState",
           "DTensor expects a generator that can jump ahead."),
    Change("inductor", "torch._inductor.ir:get_device_type",
           "Lowering assumes Triton for every device but the CPU."),
    Change("inductor", "torch._inductor.scheduler:BaseSchedulerNode.is_cpu",
           "Fusion assumes Triton for every device but the CPU."),
    Change("inductor", "torch._inductor.utils:GPU_TYPES",
           "It lists the devices that take Triton once, on import, before it asks for a backend.",
           setting="OPENREG_INDUCTOR=triton"),
    Change("sharing", "multiprocessing.reduction:ForkingPickler._extra_reducers",
           "torch sends every storage but CUDA's as if it were the CPU's."),
    Change("sharing", "torch._tensor:Tensor.__dlpack_device__",
           "It does not know a renamed PrivateUse1 device."),
    Change("sharing", "safetensors.torch:safe_open",
           "It has a fixed list of device names."),
    # SIMULATOR ONLY BEGIN
    Change("library", "torch._functorch._aot_autograd.autograd_cache:autograd_cache_key",
           "The compile cache knows a custom operator by name, and would miss a new definition."),
    Change("library", "openreg._simulator.library:_logger._cache",
           "logging has no notice of a changed level, other than emptying this private cache."),
    Change("sanitizer", "torch.distributed.pipelining:_utils._make_tensor_from_meta",
           "A stage learns its shapes by computing on unwritten memory."),
    Change("sanitizer", "torch.fx.experimental.proxy_tensor:dispatch_trace",
           "make_fx computes on examples that may be unwritten, since only their shapes matter."),
    Change("sanitizer", "torch._inductor.pattern_matcher:gen_pattern_and_search_gm",
           "It also runs a pattern on such examples."),
    Change("triton", "triton:backends.backends",
           "Kernels must see CUDA's target, and only one backend may serve it.", since=(3, 6)),
    Change("triton", "triton:runtime.Autotuner._bench",
           "It would choose a configuration by the host's clock.", since=(3, 6)),
    Change("triton", "triton:runtime.Autotuner.check_disk_cache",
           "A choice that it kept would leave the other configurations unchecked.", since=(3, 6)),
    Change("triton", "torch.utils._triton:has_triton",
           "Dynamo traces a kernel only if it knows a device that has Triton."),
    Change("triton", "torch._inductor.ir:UserDefinedTritonKernel.codegen",
           "Inductor would launch a user's kernel as a GPU's binary."),
    Change("transformers", "transformers.integrations.hub_kernels:_kernels_kernelize",
           "It raises for a device that has no prebuilt kernels.",
           since=(5, 13), only_if="is_kernels_available"),
    Change("transformers", "transformers.training_args:TrainingArguments._setup_devices.func",
           "Trainer takes the CPU if it knows no device, though Accelerate has found one.",
           since=(4, 57)),
    # SIMULATOR ONLY END
)
# LITERALINCLUDE END: changes.
# fmt: on
