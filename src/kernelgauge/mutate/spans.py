"""Where a node of Python's syntax lies, in the bytes that an edit counts."""

import ast
import itertools
from collections.abc import Callable


def span_finder(source: str) -> Callable[[ast.expr | ast.stmt], tuple[int, int]]:
    starts = [0, *itertools.accumulate(map(len, source.encode(errors="replace").splitlines(keepends=True)))]

    def span(node: ast.expr | ast.stmt) -> tuple[int, int]:
        end = starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        return starts[node.lineno - 1] + node.col_offset, end

    return span
