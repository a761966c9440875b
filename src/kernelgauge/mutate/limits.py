"""How much syntax is mutated, in any language."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from kernelgauge.base.errors import UnsupportedError

T = TypeVar("T")

# Typing an expression recurses through it. Real kernels stay under 40 levels.
MAX_NESTING = 150
# Of syntax. Some rules take time in the square of it. Public solutions reach 1,700 in a function, and 4,600 in all.
MAX_FUNCTION_NODES, MAX_SOURCE_NODES = 20_000, 200_000


def require_mutable_size(nodes: int) -> None:
    if nodes > MAX_SOURCE_NODES:
        raise UnsupportedError(
            f"It has {nodes:,} nodes of syntax, and the limit is {MAX_SOURCE_NODES:,}. Audit fewer kernels at once."
        )


def is_past_limits(function: T, nodes: int, children: Callable[[T], Iterable[T]]) -> bool:
    if nodes > MAX_FUNCTION_NODES:
        return True
    level = [function]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in children(node)]
    return bool(level)
