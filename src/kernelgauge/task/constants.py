"""Find and rewrite a problem's integer constants: `N = 2048 * 2`, `h, w = 32, 32`, `shape = (8, 64)`."""

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any

from kernelgauge.task.recipe import Sizes

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}
_LARGEST = 2**128  # of an operand: a few powers of powers would take hours
_GETTERS = ("get_inputs", "get_init_inputs")


def find_constants(tree: ast.Module, getter: str = "") -> Sizes:
    """Those derived from others are left out: they follow."""
    return {name: value for name, _, value in _constants(tree, getter)}


def rewrite_constants(tree: ast.Module, sizes: Sizes, getter: str = "") -> ast.Module:
    """Changes the tree in place."""
    replacements = {node: sizes[name] for name, node, _ in _constants(tree, getter) if name in sizes}

    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if node in replacements:
                return ast.copy_location(ast.Constant(replacements[node]), node)
            return self.generic_visit(node)

    Rewriter().visit(tree)
    return tree


def _constants(tree: ast.Module, own_getter: str) -> Iterator[tuple[str, ast.AST, int]]:
    getters = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name in (*_GETTERS, own_getter)]
    for statement in [*tree.body, *(inner for getter in getters for inner in getter.body)]:
        if isinstance(statement, ast.Assign):
            yield from _assigned(statement.targets[0], statement.value)
        elif isinstance(statement, ast.AnnAssign) and statement.value:
            yield from _assigned(statement.target, statement.value)
    for getter in getters:
        yield from _literal_shapes(getter)


def _assigned(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.AST, int]]:
    items = value.elts if isinstance(value, (ast.Tuple, ast.List)) else None
    if isinstance(target, ast.Tuple) and items and len(items) == len(target.elts):
        for each_target, each_value in zip(target.elts, items, strict=True):
            yield from _assigned(each_target, each_value)
    elif isinstance(target, ast.Name):
        named = [(f"{target.id}[{i}]", item) for i, item in enumerate(items)] if items else [(target.id, value)]
        yield from ((name, node, number) for name, node in named if (number := _evaluate(node)))


def _literal_shapes(getter: ast.FunctionDef) -> Iterator[tuple[str, ast.AST, int]]:
    """Sizes written straight into a draw, as in `torch.rand(4096, 512)`. Equal numbers are taken to be one size."""
    for call in ast.walk(getter):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr in ("rand", "randn"):
            for argument in call.args:
                for node in argument.elts if isinstance(argument, (ast.Tuple, ast.List)) else [argument]:
                    if number := _evaluate(node):
                        yield f"literal_{number}", node, number


def _evaluate(node: ast.expr) -> int | None:
    """A positive integer written with literals alone."""
    try:
        value = _arithmetic(node)
    except (ArithmeticError, ValueError, RecursionError):
        return None
    return value if value > 0 else None


def _arithmetic(node: ast.expr) -> int:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    if not isinstance(node, ast.BinOp) or type(node.op) not in _OPERATORS:
        raise ValueError
    left, right = _arithmetic(node.left), _arithmetic(node.right)
    if abs(left) > _LARGEST or (isinstance(node.op, (ast.Pow, ast.LShift)) and not 0 < right < 64):
        raise OverflowError
    return _OPERATORS[type(node.op)](left, right)


def written_value(tree: ast.Module, name: str) -> Any:
    """Of a global that is made of literals, arithmetic on whole numbers, and earlier globals. Raises ValueError."""
    known: dict[str, ast.expr] = {}

    class Folding(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            node = known.get(node.id, node) if isinstance(node, ast.Name) else self.generic_visit(node)
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict" and not node.args:
                return ast.Dict(
                    [ast.Constant(each.arg) for each in node.keywords], [each.value for each in node.keywords]
                )
            return ast.Constant(number) if isinstance(node, ast.BinOp) and (number := _evaluate(node)) else node

    for statement in tree.body:
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            value = Folding().visit(statement.value)
            if isinstance(target, ast.Name) and (target.id == name or isinstance(value, ast.Constant)):
                known[target.id] = value
    if name not in known:
        raise ValueError("it does not set that name")
    try:
        return ast.literal_eval(known[name])
    except (ValueError, TypeError, RecursionError):
        raise ValueError("it computes them") from None
