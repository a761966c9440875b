"""Call a worker through a typed interface: a Protocol that its class implements, in a module that needs no torch."""

import functools
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def speaking(interface: Callable[..., T], call: Callable[..., Any], **options: object) -> T:
    """Each method of the result is `call(its name, its return type, *its arguments, **options)`."""
    return typing.cast(T, _Proxy(interface, functools.partial(call, **options)))


class _Proxy:
    def __init__(self, interface: object, call: Callable[..., Any]) -> None:
        self._interface, self._call = interface, call

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._call, method, _return_type(self._interface, method))


@functools.cache
def _return_type(interface: object, method: str) -> Any:
    return typing.get_type_hints(getattr(interface, method))["return"]
