"""Masks that `boundary` doesn't reach: those against a length that is loaded, and strict triangles."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, text
from kernelgauge.mutate.triton.scope import Scope


def _against_length(id: str, summary: str, form: str) -> Rule:
    """A length that is in no address looks like data. It is known by the lanes' indices that it is compared with."""

    def change(scope: Scope, node: ast.Compare) -> Iterator[str]:
        index, length = node.left, node.comparators[0]
        if isinstance(node.ops[0], ast.Lt) and node not in scope.bounds and scope.is_float(length):
            is_of_lanes = any(scope.called(each) == "arange" for each in scope.sources([index]))
            if is_of_lanes and not scope.is_float(index):
                yield form.format(i=text(index), n=text(length))

    return Rule(id, summary, ast.Compare, change, limit=3)


def _with_diagonal(scope: Scope, node: ast.Compare) -> Iterator[str]:
    match node:
        case ast.Compare(ast.Subscript() as row, [ast.Gt()], [ast.Subscript() as column]) if node in scope.bounds:
            yield f"{text(row)} >= {text(column)}"


RULES = [
    _against_length("triton-length-one-over", "a sequence is read one element past its length", "{i} <= {n}"),
    _against_length("triton-length-one-short", "a sequence loses its last element", "{i} < {n} - 1"),
    Rule("triton-diagonal-included", "a strict triangle includes its diagonal", ast.Compare, _with_diagonal, limit=3),
]
