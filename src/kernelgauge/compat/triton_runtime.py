"""Come between a kernel and Triton's runtime. For Triton 3.6 and 3.7."""

import contextlib
import functools
import os
import types
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime import cache, driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from kernelgauge.compat.patching import patch, patch_item

REAL_LAUNCH, REAL_TUNING, _REAL_DOT = JITFunction.run, Autotuner.run, tl.dot
SHARED_BYTES = 227 * 2**10  # the most that an H100 allows
_wrappers: list[Callable[..., Any]] = []


class NoGpu:
    """As much of Triton's driver as compiling needs, and as solutions ask about."""

    def __init__(self, lacks: Callable[[str], Exception] = AttributeError) -> None:
        self.capability = 90
        self.utils = types.SimpleNamespace(get_device_properties=self._properties)
        self._lacks = lacks

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cuda", 0)

    def _properties(self, device: object) -> dict[str, int]:
        processors = torch.cuda.get_device_properties(0).multi_processor_count if torch.cuda.is_available() else 1
        return {
            "multiprocessor_count": processors,
            "max_shared_mem": SHARED_BYTES,
            "max_num_regs": 2**16,
            "warpSize": 32,
        }

    def __getattr__(self, name: str) -> Any:
        raise self._lacks(f"it asks Triton's driver for {name}")


def route(launch: Callable[..., Any], tune: Callable[..., Any], *, tf32: bool) -> None:
    """`launch` and `tune` take the place of the `run` methods of a kernel and of an autotuner."""
    patch(triton.knobs.runtime, interpret=False)  # whatever a solution puts in its environment: that has no bounds
    patch_item(os.environ, "TRITON_F32_DEFAULT", "tf32" if tf32 else "ieee")
    patch(tl, dot=_dot)
    patch(tl.core, dot=_dot)
    patch(cache, triton_key=_installation)
    patch(JITFunction, run=launch)
    for wrapper in _wrappers:
        _wrap_launches(wrapper)
    patch(Autotuner, run=tune)


def launch_through(wrapper: Callable[..., Any]) -> None:
    """For good, whatever is routed later. It gets a kernel's `run` method, and then that method's arguments."""
    _wrappers.append(wrapper)
    _wrap_launches(wrapper)


def _wrap_launches(wrapper: Callable[..., Any]) -> None:
    inner = JITFunction.run
    patch(JITFunction, run=lambda kernel, /, *args, **kwargs: wrapper(inner, kernel, *args, **kwargs))


def use_driver(stand_in: NoGpu | None) -> None:
    """With None, the real one."""
    if stand_in or isinstance(driver._active, NoGpu):
        patch(driver, _active=stand_in)


def try_once(tuner: Any, configuration: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """As the autotuner does when it times a configuration: on the real buffers, with its hooks."""
    patch(tuner, do_bench=lambda call, quantiles: call())
    tuner._bench(*args, config=configuration, **kwargs)
    named = dict(zip(tuner.arg_names, args, strict=False))
    tuner.pre_hook({**named, **kwargs, **configuration.all_kwargs()}, reset_only=True)


def compile_side_by_side(
    tuner: Any, configurations: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any], jobs: int
) -> None:
    """Into Triton's cache. One with a hook is left out, since that may change the arguments."""

    def compile_one(configuration: Any) -> None:
        with contextlib.suppress(Exception):  # its launch will raise the same
            tuner.fn.run(*args, **{**kwargs, **configuration.all_kwargs(), "warmup": True})

    with ThreadPoolExecutor(jobs) as threads:
        threads.map(compile_one, [each for each in configurations if not each.pre_hook])


@functools.wraps(_REAL_DOT)
def _dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: Any = None,
    allow_tf32: Any = None,
    *rest: Any,
    **named: Any,
) -> Any:
    """TRITON_F32_DEFAULT would overrule a kernel that names its precision in the older way."""
    if input_precision is None and (allowed := tl.core._unwrap_if_constexpr(allow_tf32)) is not None:
        input_precision, allow_tf32 = "tf32" if allowed else "ieee", None
    return _REAL_DOT(input, other, acc, input_precision, allow_tf32, *rest, **named)


def _installation() -> str:
    """For the keys of Triton's cache. It would hash its own library, of hundreds of megabytes, in every process."""
    library = os.stat(triton._C.libtriton.__file__)
    return f"{triton.__version__}-{library.st_size}-{library.st_mtime_ns}"
