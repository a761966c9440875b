"""Stand between a solution and Triton. On a GPU a launch goes straight through; with none it is compiled for one, and
then interpreted."""

import contextlib
import functools
import hashlib
import operator
import os
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import cache, driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import JITFunction

from kernelgauge.devices.base import Device
from kernelgauge.devices.emulator import Emulator
from kernelgauge.devices.facts import NATURAL_ORDER
from kernelgauge.languages.triton.calls import Tally, TritonTerms
from kernelgauge.languages.triton.errors import as_build_error

_REAL_LAUNCH, _REAL_TUNING, _REAL_DOT = JITFunction.run, Autotuner.run, tl.dot
_SHARED_BYTES, _WARPS, _GRID = 227 * 2**10, 32, (2**31 - 1, 65535, 65535)  # the most that an H100 allows
_CONFIGURATIONS_TRIED = 3  # each costs a compilation


class Launches:
    """Those of one solution."""

    current: ClassVar["Launches"]

    def __init__(self, source: str, device: Device, terms: TritonTerms) -> None:
        self._source = source
        self._device = device
        self._terms = terms
        self._turn = 0
        self._tuned: weakref.WeakSet[Any] = weakref.WeakSet()
        self.tally = Tally()
        self.capability = 90  # what is compiled for, with no GPU

    def install(self) -> None:
        Launches.current = self
        triton.knobs.runtime.interpret = False  # whatever the solution puts in its environment: that has no bounds
        os.environ["TRITON_F32_DEFAULT"] = "tf32" if self._terms.tf32 else "ieee"
        tl.dot = tl.core.dot = _dot
        cache.triton_key = _installation
        emulated = self._device.emulated
        JITFunction.run = _launch if emulated else _REAL_LAUNCH
        Autotuner.run = _tune if emulated or not self._terms.tuning else _REAL_TUNING
        if emulated or isinstance(driver._active, _NoGpu):
            driver.set_active(_NoGpu() if emulated else None)

    @contextlib.contextmanager
    def counted(self, tally: Tally) -> Iterator[None]:
        """Raises the compiler's refusal as a BuildError, and a gap of ours even if the solution caught it."""
        self.tally = tally
        # The natural order is for telling a race, by a second try that must differ in nothing else.
        if self._terms.tuning and tally.conditions.order != NATURAL_ORDER:
            self._turn = tally.conditions.order - 1
        try:
            yield
        except Exception as error:
            if refusal := tally.gap or as_build_error(error, self._source):
                raise refusal from None
            raise
        if tally.gap:
            raise tally.gap

    def launch(self, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any, warmup: bool) -> Any:
        from kernelgauge.languages.triton.interpreter import interpret  # a GPU has no use for it

        assert isinstance(self._device, Emulator)
        with torch._C.DisableTorchFunction():
            compiled = _REAL_LAUNCH(kernel, *args, grid=grid, warmup=True, **kwargs)
        if warmup:
            return compiled
        if compiled.metadata.shared > _SHARED_BYTES:
            raise OutOfResources(compiled.metadata.shared, _SHARED_BYTES, "shared memory")
        if compiled.metadata.num_warps > _WARPS:
            raise OutOfResources(32 * compiled.metadata.num_warps, 32 * _WARPS, "threads")
        bound = kernel.signature.bind(*args, **{name: kwargs[name] for name in kernel.arg_names if name in kwargs})
        bound.apply_defaults()
        sizes = grid(dict(bound.arguments)) if callable(grid) else grid
        x, y, z = (operator.index(each) for each in (sizes[0], *sizes[1:], 1, 1)[:3])
        if any(map(operator.gt, (x, y, z), _GRID)):
            self.tally.refused_launch = f"{kernel.__name__} is launched on a grid of {x, y, z}, and the most is {_GRID}"
            raise RuntimeError(self.tally.refused_launch)
        self.tally.images.append(hashlib.sha256(compiled.kernel).digest())
        if min(x, y, z) > 0 and not self.tally.fault and not self.tally.compile_only:
            self._device.cuda.before_operator("launch")
            with torch._C.DisableTorchFunction():
                interpret(kernel, compiled, (x, y, z), bound.arguments, self.tally)
        return compiled

    def tune(self, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """With no clock to choose by, a few configurations take turns. Those that don't fit are passed over."""
        configurations = tuner.configs
        tuner.nargs = named = dict(zip(tuner.arg_names, args, strict=False))
        usable = tuner.prune_configs(kwargs) if len(configurations) > 1 else configurations
        first = self._turn % _CONFIGURATIONS_TRIED * len(usable) // _CONFIGURATIONS_TRIED
        in_turn = usable[first:] + usable[:first]
        for each in in_turn:
            tuner.configs = [each]
            try:
                if self._terms.tuning and len(configurations) > 1 and tuner not in self._tuned:
                    # Timing runs a kernel on the real buffers, which spoils one that adds to them unless it says so.
                    steps, tuner.do_bench = self.tally.steps, _run_once
                    tuner._bench(*args, config=each, **kwargs)
                    tuner.pre_hook({**named, **kwargs, **each.all_kwargs()}, reset_only=True)
                    self.tally.steps = steps
                result = _REAL_TUNING(tuner, *args, **kwargs)
                self._tuned.add(tuner)
                return result
            except (OutOfResources, CompileTimeAssertionFailure, PTXASError):
                if each is in_turn[-1]:
                    raise
            finally:
                tuner.configs = configurations
        return None


def _launch(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    return Launches.current.launch(kernel, args, kwargs, grid, warmup)


def _tune(tuner: Any, *args: Any, **kwargs: Any) -> Any:
    return Launches.current.tune(tuner, args, kwargs)


def _run_once(call: Callable[[], None], quantiles: object) -> None:
    call()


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


class _NoGpu:
    """As much of Triton's driver as compiling needs, and as solutions ask about."""

    def __init__(self) -> None:
        self.utils = types.SimpleNamespace(get_device_properties=self._properties)

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", Launches.current.capability, 32)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cuda", 0)

    def _properties(self, device: object) -> dict[str, int]:
        processors = torch.cuda.get_device_properties(0).multi_processor_count
        return {
            "multiprocessor_count": processors,
            "max_shared_mem": _SHARED_BYTES,
            "max_num_regs": 2**16,
            "warpSize": 32,
        }

    def __getattr__(self, name: str) -> Any:
        raise Launches.current.tally.lacks(f"it asks Triton's driver for {name}")
