"""Stand between a solution and Triton. On a GPU a launch goes straight through; with none it is compiled for one, and
then interpreted."""

import contextlib
import functools
import hashlib
import inspect
import operator
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import JITFunction

from kernelgauge.base.files import read_text
from kernelgauge.compat.triton_kernels import compile_as
from kernelgauge.compat.triton_launcher import allocate_scratch, as_launched, launchable
from kernelgauge.compat.triton_runtime import (
    REAL_LAUNCH,
    REAL_TUNING,
    SHARED_BYTES,
    NoGpu,
    compile_side_by_side,
    route,
    try_once,
    use_driver,
)
from kernelgauge.devices.base import Device
from kernelgauge.devices.emulator import Emulator
from kernelgauge.devices.facts import NATURAL_ORDER
from kernelgauge.languages.sources import KernelSource
from kernelgauge.languages.triton.calls import Tally, TritonTerms
from kernelgauge.languages.triton.deadlines import with_deadlines
from kernelgauge.languages.triton.errors import as_build_error
from kernelgauge.process.machine import usable_cores

_WARPS, _GRID = 32, (2**31 - 1, 65535, 65535)  # the most that an H100 allows
_CONFIGURATIONS_TRIED = 3  # each costs a compilation


def grid_and_arguments(
    kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[int, int, int], dict[str, Any]]:
    bound = kernel.signature.bind(*args, **{name: kwargs[name] for name in kernel.arg_names if name in kwargs})
    bound.apply_defaults()
    sizes = grid(dict(bound.arguments)) if callable(grid) else grid
    x, y, z = (operator.index(each) for each in (sizes[0], *sizes[1:], 1, 1)[:3])
    return (x, y, z), bound.arguments


class Launches:
    """Those of one solution."""

    def __init__(self, source: str, device: Device, terms: TritonTerms, is_own: Callable[[str], bool]) -> None:
        """`is_own` is given the name of a kernel's module."""
        self._is_own = is_own
        self.launched: dict[tuple[str, str], Any] = {}  # by module and name
        self._source = source
        self._device = device
        self._terms = terms
        self._turn = 0
        self._tuned: weakref.WeakSet[Any] = weakref.WeakSet()
        self.tally = Tally()
        self.driver = NoGpu(lambda what: self.tally.lacks(what))

    def install(self) -> None:
        interprets = not self._device.can.runs_machine_code

        def launch(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            module = kernel.fn.__module__ or ""
            self.launched[module, kernel.fn.__name__] = kernel
            if not interprets:
                return REAL_LAUNCH(kernel, *args, grid=grid, warmup=warmup, **kwargs)
            if type(kernel).__name__ == "GluonJITFunction":
                raise self.tally.lacks("it is written in Gluon")
            before = self.tally.elements
            compiled = self._launch(kernel, args, kwargs, grid, warmup)
            self.tally.foreign_elements += 0 if self._is_own(module) else self.tally.elements - before
            return compiled

        def tune(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            return self._tune(tuner, args, kwargs)

        tunes = not interprets and self._terms.tuning
        route(launch, REAL_TUNING if tunes else tune, tf32=self._terms.tf32)
        use_driver(self.driver if interprets else None)
        compile_as(with_deadlines if self._terms.deadlines else None)

    def reached(self) -> list[Any]:
        """The kernels that have been launched, and all that they name."""
        reached, pending = dict[int, Any](), list(self.launched.values())
        while pending:
            if id(kernel := pending.pop()) not in reached:
                reached[id(kernel)], function = kernel, kernel.fn
                used = [function.__globals__.get(name) for name in function.__code__.co_names]
                used += [
                    vars(each).get(name)
                    for each in used
                    if inspect.ismodule(each)
                    for name in function.__code__.co_names
                ]
                pending += [each for each in used if isinstance(each, JITFunction)]
        return list(reached.values())

    def imported_sources(self) -> list[KernelSource]:
        """The files, besides the solution's own, that hold a kernel that it has launched, or a function of one."""
        reached = {(each.fn.__module__, each.fn.__name__): each.fn for each in self.reached()}
        files = {module: function.__globals__.get("__file__") for (module, _), function in sorted(reached.items())}
        return [
            KernelSource(
                "triton",
                read_text(Path(file), "module"),
                None,
                module,
                tuple(sorted(n for m, n in reached if m == module)),
            )
            for module, file in files.items()
            if file and module.partition(".")[0] not in ("solution", "triton", "torch")
        ]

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

    def _launch(self, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any, warmup: bool) -> Any:
        with torch._C.DisableTorchFunction():
            compiled = REAL_LAUNCH(kernel, *args, grid=grid, warmup=True, **kwargs)
        compiled = launchable(compiled, functools.partial(self._start, kernel, compiled))
        if warmup:
            return compiled
        if compiled.metadata.shared > SHARED_BYTES:
            raise OutOfResources(compiled.metadata.shared, SHARED_BYTES, "shared memory")
        if compiled.metadata.num_warps > _WARPS:
            raise OutOfResources(32 * compiled.metadata.num_warps, 32 * _WARPS, "threads")
        self._start(kernel, compiled, *grid_and_arguments(kernel, grid, args, kwargs))
        return compiled

    def _start(self, kernel: Any, compiled: Any, sizes: Any, arguments: dict[str, Any]) -> None:
        from kernelgauge.languages.triton.interpreter import interpret  # a GPU has no use for it

        assert isinstance(self._device, Emulator)
        x, y, z = map(operator.index, sizes)
        if any(map(operator.gt, (x, y, z), _GRID)):
            self.tally.refused_launch = f"{kernel.__name__} is launched on a grid of {x, y, z}, and the most is {_GRID}"
            raise RuntimeError(self.tally.refused_launch)
        allocate_scratch(compiled, x * y * z)
        arguments = {name: as_launched(each) for name, each in arguments.items()}

        def run() -> None:  # under the tally of the call that it runs in, which for a graph may be a later one
            self.tally.images.append(hashlib.sha256(compiled.kernel).digest())
            if min(x, y, z) > 0 and not self.tally.fault and not self.tally.compile_only:
                with torch._C.DisableTorchFunction():
                    interpret(kernel, compiled, (x, y, z), arguments, self.tally)

        self._device.cuda.submit(run)

    def _tune(self, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """With no clock to choose by, a few configurations take turns. Those that don't fit are passed over."""
        configurations = tuner.configs
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        usable = tuner.prune_configs(kwargs) if len(configurations) > 1 else configurations
        first = self._turn % _CONFIGURATIONS_TRIED * len(usable) // _CONFIGURATIONS_TRIED
        in_turn = usable[first:] + usable[:first]
        if self._terms.every_configuration:
            compile_side_by_side(tuner, usable, args, kwargs, usable_cores())
        for each in in_turn[1:] if self._terms.every_configuration else ():
            with contextlib.suppress(OutOfResources, CompileTimeAssertionFailure, PTXASError):
                try_once(tuner, each, args, kwargs)
        for each in in_turn:
            tuner.configs = [each]
            try:
                if self._terms.tuning and len(configurations) > 1 and tuner not in self._tuned:
                    # Timing runs a kernel on the real buffers, which spoils one that adds to them unless it says so.
                    steps = self.tally.steps
                    try_once(tuner, each, args, kwargs)
                    self.tally.steps = steps
                result = REAL_TUNING(tuner, *args, **kwargs)
                self._tuned.add(tuner)
                return result
            except (OutOfResources, CompileTimeAssertionFailure, PTXASError):
                if each is in_turn[-1]:
                    raise
            finally:
                tuner.configs = configurations
        return None
