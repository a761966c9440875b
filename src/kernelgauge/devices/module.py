"""A built extension as the module that `load_inline` would have returned."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from ctypes import c_void_p
from typing import Any

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build.artifacts import Built
from kernelgauge.devices.cudart import Runtime


class Module:
    """Its own attributes start with an underscore or `kg_`, to leave the other names to the extension's functions."""

    def __init__(self, built: Built, runtime: Runtime) -> None:
        self._runtime = runtime
        self._host, self.kg_image = _open_host(built), runtime.load(built.image)
        for index, (name, arity, keywords) in enumerate(runtime.bridge.kg_functions(self._host)):
            setattr(self, name, self._function(index, name, arity, keywords))

    def __deepcopy__(self, memo: object) -> "Module":
        return self

    @property
    def __file__(self) -> str:
        raise UnsupportedError("the fast build lacks a library file that a solution could open by itself")

    def kg_unload(self) -> None:
        self._runtime.api.cudaLibraryUnload(self.kg_image.library)  # fails only once the device is lost

    def kg_take_kernels(self) -> list[str]:
        """The mangled names of those that it has launched since the last time."""
        return list(self._runtime.bridge.kg_take_kernels(self._host))

    @contextlib.contextmanager
    def kg_swapped(self, built: Built) -> Iterator[None]:
        """Run another build of the same functions, such as a mutant, in place of this one."""
        original, image = (self._host, self.kg_image), self._runtime.load(built.image)
        for name, (address, size_bytes) in image.variables.items():  # often filled just once, by the constructor
            self._runtime.copy(address, self.kg_image.variables[name][0], size_bytes)
        self._host, self.kg_image = _open_host(built), image
        try:
            yield
        finally:
            self.kg_unload()
            self._host, self.kg_image = original

    def _bind(self) -> None:
        """Extensions that differ only in device code share one host library, so it is bound before each call."""
        if self._runtime.bound.get(self._host.value) is not self.kg_image:
            self._runtime.bound[self._host.value] = self.kg_image
            for stub, kernel in self.kg_image.kernels.items():
                self._runtime.bridge.kg_bind_kernel(self._host, stub.encode(), kernel)
            for name, (address, _) in self.kg_image.variables.items():
                self._runtime.bridge.kg_bind_variable(self._host, name.encode(), address)

    def _function(self, index: int, name: str, arity: int, keywords: list[tuple[Any, ...]]) -> Callable[..., Any]:
        call = self._runtime.bridge.kg_call
        overloaded = getattr(self, name, None)
        defaults = {keyword[0]: keyword[1] for keyword in keywords if len(keyword) > 1}

        def function(*arguments: Any, **named: Any) -> Any:
            complete = arguments
            if named or len(arguments) != arity:
                rest = [keyword[0] for keyword in keywords[len(arguments) :]]
                known = {**defaults, **named}
                complete += tuple(known[each] for each in rest if each in known)
                if len(complete) != arity or not set(named) <= set(rest):
                    if overloaded:
                        return overloaded(*arguments, **named)
                    raise TypeError(f"{name}() takes {arity} arguments, and was given {len(arguments) + len(named)}")
            self._bind()
            return call(self._host, index, complete)

        function.__name__ = name
        return function


@contextlib.contextmanager
def loaded_briefly(built: Built, runtime: Runtime) -> Iterator[Any]:
    module = Module(built, runtime)
    try:
        yield module
    finally:
        module.kg_unload()


def _open_host(built: Built) -> c_void_p:
    open_module = ctypes.PyDLL(built.host.path).kg_open_module
    open_module.restype = c_void_p
    return c_void_p(open_module())
