"""Stand in the way of every launch that a test makes: to note it, to screen it, and to make it a mutant's."""

import contextlib
import functools
import gc
import hashlib
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from msgspec.structs import replace

from kernelgauge.audit.project.messages import Change, ExtensionChange, HostChange, KernelChange
from kernelgauge.audit.project.worker.screening import Screen, Unsafe
from kernelgauge.base import cache
from kernelgauge.base.errors import BuildError
from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.build.builder import compile_extension
from kernelgauge.build.diagnosis import first_error
from kernelgauge.build.toolchain import CompileError
from kernelgauge.compat.cpp_extension import stand_in_for_cpp_extension
from kernelgauge.devices.module import Module
from kernelgauge.task.numbers import SINGLE_OR_LESS, facts_of
from kernelgauge.task.tensors import bits_of, bytes_of, tensors_in
from kernelgauge.testing.stage import Stage


@dataclass
class Launched:
    """In one run of one test."""

    at_each: Callable[[], None] = lambda: None
    noisy: bool = False  # every float that a kernel reads is a step off
    elements: int = 0
    dtypes: set[torch.dtype] = field(default_factory=set)
    images: set[str] = field(default_factory=set)
    extensions: dict[Extension, set[str]] = field(default_factory=dict)  # with their kernels' mangled names
    refusal: BuildError | None = None  # the compiler's, of the last launch
    unsafe: str | None = None

    @property
    def working(self) -> torch.dtype:
        """The narrowest type that kernels compute from. Codes of 8 bits are exact."""
        return max(self.dtypes & SINGLE_OR_LESS or {torch.float32}, key=lambda each: facts_of(each).unit)

    @property
    def digest(self) -> str:
        return cache.digest(" ".join(sorted(self.images)).encode())


class Launching:
    def __init__(self, stage: Stage, screen: Screen | None, name_of: Callable[[str], str | None]) -> None:
        """`name_of` is given a path, and gives the audited file's name if it is one."""
        self._stage, self._screen, self._name_of = stage, screen, name_of
        self.now = Launched()
        self._wrapped: set[int] = set()
        self._functions: weakref.WeakSet[types.FunctionType] = weakref.WeakSet()  # of the audited files
        self._swap: Callable[[Module, Extension], Extension] = lambda module, extension: extension
        stand_in_for_cpp_extension(
            load_inline=functools.partial(self._load, stage.load_inline),
            load=functools.partial(self._load, stage.load_inline.load),
        )
        if stage.triton:
            from kernelgauge.compat.triton_kernels import Kernels
            from kernelgauge.compat.triton_runtime import launch_through

            self._kernels = Kernels()
            launch_through(self._launch_triton)

    @contextlib.contextmanager
    def changed(self, change: Change) -> Iterator[None]:
        """In memory, and only inside. Raises BuildError."""
        if isinstance(change, KernelChange):
            swap = self._kernels.changed(lambda path: self._name_of(path) == change.file, change.line, change.source)
        else:
            swap = self._host_changed(change) if isinstance(change, HostChange) else self._extension_changed(change)
        with swap:
            yield

    def settle(self) -> None:
        """Notes the functions that exist now. No later collection walks today's objects: a fork would copy them."""
        gc.collect()
        functions = (each for each in gc.get_objects() if type(each) is types.FunctionType)
        self._functions.update(each for each in functions if self._name_of(each.__code__.co_filename))
        gc.freeze()

    def build(self, extension: Extension) -> Built:
        try:
            return compile_extension(extension, self._stage.device.target)
        except CompileError as error:
            raise BuildError(first_error(error)) from None

    @contextlib.contextmanager
    def _extension_changed(self, change: ExtensionChange) -> Iterator[None]:
        """At its first call, since a test may be what builds it."""
        faulty, swapped = replace(change.extension, cuda=change.cuda), set[int]()
        built, unchanged = self.build(faulty), self._swap

        def swap(module: Module, extension: Extension) -> Extension:
            if extension == change.extension and id(module) not in swapped:
                swapped.add(id(module))
                stack.enter_context(module.kg_swapped(built))
            return faulty if extension == change.extension else extension

        with contextlib.ExitStack() as stack:
            self._swap = swap
            stack.callback(setattr, self, "_swap", unchanged)
            yield

    @contextlib.contextmanager
    def _host_changed(self, change: HostChange) -> Iterator[None]:
        """Each function around the line gets new code, so whoever holds one of them holds the mutant."""
        functions = [each for each in self._functions if self._name_of(each.__code__.co_filename) == change.file]
        with contextlib.ExitStack() as stack:
            for path in {each.__code__.co_filename for each in functions}:
                codes = (
                    _named_code(compile(e, path, "exec", dont_inherit=True)) for e in (change.before, change.after)
                )
                for old, new in zip(*codes, strict=True):
                    if old.co_firstlineno <= change.line and old != new:
                        for function in (each for each in functions if _is_from(each.__code__, old)):
                            stack.callback(setattr, function, "__code__", function.__code__)
                            if function.__code__.co_freevars == new.co_freevars:  # or its maker has the change
                                function.__code__ = new
            yield

    def _load(self, load: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = load(*args, **kwargs)
        for each in self._stage.load_inline.loaded:
            if (module := each.module) and id(module) not in self._wrapped:
                self._wrapped.add(id(module))
                for name, function in list(vars(module).items()):
                    if isinstance(function, types.FunctionType):
                        call = functools.partial(self._call_extension, module, each.extension, function)
                        setattr(module, name, functools.update_wrapper(call, function))
        return result

    def _call_extension(self, module: Module, extension: Extension, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        in_use = self._swap(module, extension)
        try:
            with self._launching((args, kwargs)):
                if self._screen:
                    return self._screen.call_extension(function, in_use, module.kg_image, args, kwargs)
                return function(*args, **kwargs)
        finally:
            self.now.extensions.setdefault(extension, set()).update(module.kg_take_kernels())

    def _launch_triton(self, run: Any, kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        from kernelgauge.languages.triton.errors import as_build_error

        self.now.refusal = None
        try:
            with self._launching((args, kwargs)):
                if self._screen and not warmup:
                    compiled = self._screen.launch_triton(run, kernel, grid, args, kwargs)
                else:
                    compiled = run(kernel, *args, grid=grid, warmup=warmup, **kwargs)
        except Exception as error:
            self.now.refusal = as_build_error(error, "")
            raise
        self.now.images.add(hashlib.sha256(compiled.kernel).hexdigest())
        return compiled

    @contextlib.contextmanager
    def _launching(self, arguments: object) -> Iterator[None]:
        now, tensors = self.now, tensors_in(arguments)
        if now.unsafe:  # and the test has gone on regardless
            raise Unsafe(now.unsafe)
        now.at_each()
        with torch._C.DisableTorchFunction():
            now.elements += sum(each.numel() for each in tensors)
            now.dtypes |= {each.dtype for each in tensors}
        try:
            with _a_step_off(tensors if now.noisy else []):
                yield
        except Unsafe as refusal:
            now.unsafe = str(refusal)
            raise


@contextlib.contextmanager
def _a_step_off(tensors: list[torch.Tensor]) -> Iterator[None]:
    """Each float is its neighbour above or below, until the launch is over. Zeros and infinities stay."""
    moved: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []
    with torch._C.DisableTorchFunction():
        floats = {e.untyped_storage(): e.dtype for e in tensors if e.dtype in (*SINGLE_OR_LESS, torch.float64)}
        for storage, dtype in floats.items():
            values = bytes_of(storage)[: storage.nbytes() // dtype.itemsize * dtype.itemsize].view(dtype)
            bits, draws = bits_of(values), torch.Generator(values.device).manual_seed(len(values) + len(moved))
            steps = torch.randint(2, bits.shape, generator=draws, dtype=bits.dtype, device=bits.device) * 2 - 1
            steps *= values.isfinite() & (values != 0) & (bits + steps).view(dtype).isfinite()
            moved.append((bits, steps, bits.add_(steps).clone()))
    yield
    with torch._C.DisableTorchFunction():
        for bits, steps, given in moved:
            bits.sub_(steps * (bits == given))


def _named_code(code: types.CodeType) -> list[types.CodeType]:
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType) and not each.co_name.startswith("<")]
    return [one for each in inner for one in (each, *_named_code(each))]


def _is_from(code: types.CodeType, compiled: types.CodeType) -> bool:
    return (code.co_name, code.co_firstlineno) == (compiled.co_name, compiled.co_firstlineno)


@contextlib.contextmanager
def tracing(name_of: Callable[[str], str | None]) -> Iterator[dict[str, set[int]]]:
    """The lines of the audited files that run. Interpreted Triton is Python, at its own lines."""
    lines: dict[str, set[int]] = {}

    def trace(frame: types.FrameType, event: str, _: object) -> Any:
        if name := name_of(frame.f_code.co_filename):
            lines.setdefault(name, set()).add(frame.f_lineno)
            return trace
        return None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield lines
    finally:
        sys.settrace(before)
