"""Act once a library is imported, by whoever imports it. For any version."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import wrapt

_waiting: dict[str, list[Callable[[], None]]] = {}


@contextlib.contextmanager
def when_imported(name: str, action: Callable[[], None]) -> Iterator[None]:
    """At once if it has been, or else as soon as it is, inside."""
    if name in sys.modules:
        action()
        yield
        return
    if name not in _waiting:
        _waiting[name] = []
        wrapt.register_post_import_hook(lambda _: [each() for each in _waiting[name]], name)
    _waiting[name].append(action)
    try:
        yield
    finally:
        _waiting[name].remove(action)
