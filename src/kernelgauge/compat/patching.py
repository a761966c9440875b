"""Replace a library's attribute. In a worker that lasts; in a user's own process, it is undone afterwards."""

import contextlib
from collections.abc import Iterator, MutableMapping
from typing import Any

_ABSENT = object()
_undoing: list[contextlib.ExitStack] = []


def patch(owner: object, **replacements: object) -> None:
    for name, value in replacements.items():
        if _undoing:
            was = vars(owner).get(name, _ABSENT)
            if was is _ABSENT:
                _undoing[-1].callback(delattr, owner, name)
            else:
                _undoing[-1].callback(setattr, owner, name, was)
        setattr(owner, name, value)


def patch_item(mapping: MutableMapping[str, Any], key: str, value: object) -> None:
    if _undoing and key in mapping:
        _undoing[-1].callback(mapping.__setitem__, key, mapping[key])
    elif _undoing:
        _undoing[-1].callback(mapping.pop, key, None)
    mapping[key] = value


@contextlib.contextmanager
def undone_afterwards() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        _undoing.append(stack)
        stack.callback(_undoing.pop)
        yield
