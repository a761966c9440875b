"""Faults that libraries have shipped: a tile or a chunk at a limit, and a tensor that is taken as contiguous."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, on_calls, text
from kernelgauge.mutate.triton.scope import Scope


def _start_for_end(scope: Scope, node: ast.Compare) -> Iterator[str]:
    """Of a branch on whether a tile reaches past a limit, or fits under it."""
    match scope.file.parents[node], node:
        case ast.If(), ast.Compare(ast.BinOp(start, ast.Add(), size), [ast.Gt() | ast.LtE() as test], [limit]):
            if scope.varies(start) and not scope.varies(size) and not scope.is_float(node):
                yield f"{text(start)} {'>=' if isinstance(test, ast.Gt) else '<'} {text(limit)}"


def _shifted_index(scope: Scope, node: ast.Compare) -> Iterator[str]:
    """Where an index is held to its chunk's length, and then moved to the chunk's place by a parameter."""
    if isinstance(node.ops[0], ast.Lt) and isinstance(node.left, ast.Name) and node in scope.bounds:
        for each in scope.nodes:
            match each:
                case ast.Assign([ast.Name()], ast.BinOp(ast.Name(id=a), ast.Add(), ast.Name(id=b)) as shifted):
                    offset = b if a == node.left.id else a if b == node.left.id else None
                    if offset in scope.parameters and _is_scaled(scope, each.targets[0]):
                        yield f"{text(shifted)} < {text(node.comparators[0])}"
                        return


def _is_scaled(scope: Scope, name: ast.expr) -> bool:
    """By a stride, so that it is an index and not a pointer."""
    products = (each for each in scope.addresses if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Mult))
    factors = (factor for each in products for factor in (each.left, each.right))
    return any(text(name) == text(each.value if isinstance(each, ast.Subscript) else each) for each in factors)


def _strides_assumed(scope: Scope, call: ast.Call) -> Iterator[dict[ast.expr, str]]:
    """All of one argument's, once."""
    tensor = getattr(call.func, "value", None)
    if isinstance(tensor, ast.Name) and tensor.id in scope.parameters and scope.origin(tensor) is tensor:
        given = scope.sources(scope.launches)
        calls = [e for e in scope.calls(".stride") if e in given and ast.unparse(e.func) == ast.unparse(call.func)]
        if calls and call is calls[0]:
            yield {
                each.func.value: f"{tensor.id}.contiguous()" for each in calls if isinstance(each.func, ast.Attribute)
            }


def _not_contiguous(scope: Scope, call: ast.Call) -> Iterator[str]:
    if isinstance(call.func, ast.Attribute) and call in scope.sources(scope.launches):
        yield text(call.func.value)


BOUNDARY = [
    Rule(
        "triton-tile-start-for-end",
        "a tile that straddles a limit is judged by its start",
        ast.Compare,
        _start_for_end,
        limit=3,
    ),
    Rule(
        "triton-mask-shifted-index",
        "a chunk's length is compared with an index into the whole",
        ast.Compare,
        _shifted_index,
        limit=3,
    ),
]
INDEXING = [
    on_calls(
        "triton-strides-assumed",
        "a tensor is given the strides of a contiguous one",
        [".stride"],
        _strides_assumed,
        "launch",
    ),
    on_calls(
        "triton-contiguous-dropped",
        "a tensor is not made contiguous for its kernel",
        [".contiguous"],
        _not_contiguous,
        "launch",
    ),
]
