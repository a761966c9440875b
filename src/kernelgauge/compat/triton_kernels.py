"""Change what a Triton kernel is compiled from, and how far. For Triton 3.6 to 3.9."""

import ast
import contextlib
import os
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from triton.backends.nvidia.compiler import CUDABackend
from triton.runtime import cache, driver
from triton.runtime.jit import JITFunction

from kernelgauge.compat.patching import patch

_REAL_PARSE, _REAL_INIT, _REAL_STAGES = JITFunction.parse, JITFunction.__init__, CUDABackend.add_stages


def first_line(kernel: Any) -> int:
    """Of its `def`, in its file."""
    decorators = next(i for i, line in enumerate(kernel.raw_src) if line.lstrip().startswith("def "))
    return int(kernel.starting_line_number + decorators)


def compile_as(rewrite: Callable[[ast.Module, dict[str, Any]], ast.Module] | None) -> None:
    """For an NVIDIA GPU, `rewrite` gets each user's kernel and its globals. Call it after `route`."""

    def parse(kernel: Any) -> Any:
        tree = _REAL_PARSE(kernel)
        is_users = not (kernel.fn.__module__ or "").startswith("triton.") and "Gluon" not in type(kernel).__name__
        if rewrite and is_users and driver.active.get_current_target().backend == "cuda":
            return rewrite(tree, kernel.fn.__globals__)
        return tree

    patch(JITFunction, parse=parse)
    if rewrite:
        _add_to_cache_keys(rewrite.__name__)


def compile_only_the_front_end() -> None:
    """The interpreter needs no machine code, which takes nine tenths of the time. Triton's own IR stands in for it."""

    def finish(module: Any, metadata: dict[str, Any]) -> bytes:
        metadata.update(name=module.get_entry_func_name(), shared=0, global_scratch_size=0, cluster_dims=(1, 1, 1))
        return str(module).encode()

    def add_stages(backend: Any, stages: dict[str, Any], *rest: Any) -> None:
        _REAL_STAGES(backend, every := dict[str, Any](), *rest)
        stages.update({"ttir": every["ttir"], "cubin": finish} if "ttir" in every else every)

    patch(CUDABackend, add_stages=add_stages)
    _add_to_cache_keys("front end")


def _add_to_cache_keys(word: str) -> None:
    before = cache.triton_key
    patch(cache, triton_key=lambda: f"{before()}-{word}")


class Kernels:
    """Every kernel that is defined from now on. One at a time can be given another source."""

    def __init__(self) -> None:
        self._defined: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._change: Callable[[Any], str | None] = lambda _: None

        def define(kernel: Any, *args: Any, **kwargs: Any) -> None:
            _REAL_INIT(kernel, *args, **kwargs)
            self._defined[id(kernel)] = kernel
            kernel.unchanged_source = kernel.src
            self._apply(kernel)

        patch(JITFunction, __init__=define)

    @contextlib.contextmanager
    def changed(self, is_file: Callable[[str], bool], line: int, source: str) -> Iterator[None]:
        """The kernel whose `def` is at that line. Those that call it are compiled again, and no others."""

        def change(kernel: Any) -> str | None:
            return source if is_file(os.fspath(kernel.fn.__code__.co_filename)) and first_line(kernel) == line else None

        used = [(each, each.hash, each.device_caches) for each in self._defined.values() if each.hash]
        self._set(change)
        try:
            for kernel, key, _ in used:
                if _key_of(kernel) != key:
                    kernel.device_caches = defaultdict(kernel.create_binder)
            yield
        finally:
            self._set(lambda _: None)
            for kernel in self._defined.values():
                kernel.device_caches = defaultdict(kernel.create_binder)
            for kernel, key, compiled in used:
                kernel.hash, kernel.device_caches = key, compiled

    def _set(self, change: Callable[[Any], str | None]) -> None:
        self._change = change
        for kernel in self._defined.values():
            self._apply(kernel)

    def _apply(self, kernel: Any) -> None:
        kernel._unsafe_update_src(self._change(kernel) or kernel.unchanged_source)  # this also forgets its hash


def _key_of(kernel: Any) -> str | None:
    try:
        return str(kernel.cache_key)
    except Exception:  # its launch will raise the same
        kernel.hash = None
        return None
