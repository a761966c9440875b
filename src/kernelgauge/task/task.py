"""A task as data: what its user gave. Users call it a problem. Nothing here runs it."""

import hashlib

from msgspec import Struct


class Task(Struct, frozen=True, omit_defaults=True):
    """A KernelBench problem file: `Model`, `get_inputs()` and `get_init_inputs()`."""

    name: str
    source: str
    cast_to: str | None = None  # a float type for the inputs and both models, as KernelBench's `precision` casts them


def source_hash(source: str) -> str:
    """Blind to a byte-order mark, line ends, trailing spaces and blank lines, which editors change."""
    text = source.lstrip("\ufeff").replace("\r", "\n")
    lines = [line.rstrip() for line in text.split("\n") if line.strip()]
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:16]
