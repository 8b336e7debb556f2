"""Has Inductor build and launch its Triton kernels through our driver, and tune with no clock.

As in `autotune`, the choice is the first candidate that compiles and fits the card. This file must
load without Triton.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from openreg._simulator.cuda_mode.patches import Patches

# What every candidate takes, so that the first wins and no change looks like a gain.
_MILLISECONDS = 1.0
_LAUNCHES = "torch._inductor.runtime.triton_heuristics"


def _tries_all() -> bool:
    return bool(importlib.import_module(f"{__package__}.autotune").tries_all())


def _does_not_fit(error: Exception) -> bool:
    """Its class differs between releases."""
    return "No valid triton configs" in str(error)


def _build_first(tuner: Any, build: Callable[[], None]) -> None:
    *earlier, last = tuner.configs
    for config in earlier:
        tuner.configs = [config]
        try:
            build()
            return
        except RuntimeError as error:
            if not _does_not_fit(error):
                raise
        tuner.compile_results = []
    tuner.configs = [last]
    build()


def _building_the_first(precompile: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(precompile)
    def build_candidates(tuner: Any, *args: Any, **kwargs: Any) -> None:
        build = functools.partial(precompile, tuner, *args, **kwargs)
        if tuner.device_props.type == "cpu":
            build()
            return
        # Each of these would look for more candidates, or keep a later run from trying them.
        searches = ("coordinate_descent_tuning", "dynamic_scale_rblock", "combo_tuning_groups")
        tuner.inductor_meta = tuner.inductor_meta | dict.fromkeys(searches, False)
        tuner.save_cache_hook = None
        if len(tuner.configs or ()) < 2 or _tries_all():
            build()
            return
        _build_first(tuner, build)
        if tuner.custom_kernel:  # So that it gets trials, which show a missing `restore_value`.
            tuner.launchers = tuner.launchers * 2
            tuner.compile_results = tuner.compile_results * 2

    return build_candidates


def _change_launches(patches: Patches, module: ModuleType) -> None:
    """A plain target would get a GPU's binary, and the static launcher calls NVIDIA's driver."""
    plain_target = module.GPUTarget

    def choose_target(backend: str, *rest: Any) -> Any:
        if backend == "cpu":
            return plain_target(backend, *rest)
        return module.triton.runtime.driver.active.get_current_target()

    tuner = module.CachingAutotuner
    patches.set(module, "GPUTarget", choose_target)
    patches.set(tuner, "precompile", _building_the_first(tuner.precompile))
    patches.set(
        module.StaticTritonCompileResult, "can_statically_launch", staticmethod(lambda *args: None)
    )


def _change_workers(patches: Patches, module: ModuleType) -> None:
    """Kernels are built in this process, since a worker that it starts is not in its mode."""
    patches.set(module.AsyncCompile, "use_process_pool", classmethod(lambda cls: False))
    patches.set(module.AsyncCompile, "warm_pool", classmethod(lambda cls: None))


def _fits(template: Any) -> bool:
    try:
        template.precompile()
    except RuntimeError as error:
        if _does_not_fit(error):
            return False
        raise
    return True


def _change_templates(patches: Patches, module: ModuleType) -> None:
    """A template goes before the library's kernel, which eager code exercises already."""
    select = module.AlgorithmSelectorCache.__call__

    @functools.wraps(select)
    def select_first(
        selector: Any, name: str, choices: list[Any], nodes: Any, layout: Any, *args: Any, **kw: Any
    ) -> Any:
        if layout.device.type != "cpu" and len(choices) > 1:
            for narrow in selector.preprocessing_fns:
                choices = narrow(choices)
            templates = [each for each in choices if isinstance(each, module.TritonTemplateCaller)]
            others = [each for each in choices if each not in templates]
            fitting = next(filter(_fits, templates), None)
            choices = [fitting] if fitting else (others or templates)[:1]
        return select(selector, name, choices, nodes, layout, *args, **kw)

    patches.set(module.AlgorithmSelectorCache, "__call__", select_first)


def _change_benchmarks(patches: Patches, module: ModuleType) -> None:
    """For the remaining questions, such as whether to pad a product. Programs still get a time."""

    def calling_module() -> str:
        frame: Any = sys._getframe(2)
        while frame.f_globals is vars(module):
            frame = frame.f_back
        return str(frame.f_globals.get("__name__"))

    def untimed(benchmark: Callable[..., Any]) -> Callable[..., Any]:
        def answer(work: Callable[[], object], *args: Any, **kwargs: Any) -> Any:
            caller = calling_module()
            if not caller.startswith("torch."):
                return benchmark(work, *args, **kwargs)
            if caller == _LAUNCHES:  # A configuration's trial.
                work()
            return _MILLISECONDS

        return answer

    for name in ("benchmark_gpu", "benchmark_gpu_with_cuda_graph"):
        patches.set(module.benchmarker, name, untimed(getattr(module.benchmarker, name)))


def install(patches: Patches) -> None:
    patches.when_imported(_LAUNCHES, _change_launches)
    patches.when_imported("torch._inductor.async_compile", _change_workers)
    patches.when_imported("torch._inductor.select_algorithm", _change_templates)
    patches.when_imported("torch._inductor.runtime.benchmarking", _change_benchmarks)
