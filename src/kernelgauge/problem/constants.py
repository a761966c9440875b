"""Find and rewrite a problem's integer constants: `N = 2048 * 2`, `h, w = 32, 32`, `shape = (8, 64)`."""

import ast
from collections.abc import Iterator

from kernelgauge.problem.recipe import Sizes

_ARITHMETIC = (ast.Constant, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Pow, ast.LShift)
_GETTERS = ("get_inputs", "get_init_inputs")


def find_constants(tree: ast.Module) -> Sizes:
    """Those derived from others are left out: they follow."""
    return {name: value for name, _, value in _constants(tree)}


def rewrite_constants(tree: ast.Module, sizes: Sizes) -> ast.Module:
    """Changes the tree in place."""
    replacements = {node: sizes[name] for name, node, _ in _constants(tree) if name in sizes}

    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if node in replacements:
                return ast.copy_location(ast.Constant(replacements[node]), node)
            return self.generic_visit(node)

    Rewriter().visit(tree)
    return tree


def _constants(tree: ast.Module) -> Iterator[tuple[str, ast.AST, int]]:
    getters = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name in _GETTERS]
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
    parts = list(ast.walk(node))
    if not all(isinstance(part, _ARITHMETIC) for part in parts):
        return None
    if any(type(part.value) is not int for part in parts if isinstance(part, ast.Constant)):
        return None
    for part in parts:
        grows_fast = isinstance(part, ast.BinOp) and isinstance(part.op, (ast.Pow, ast.LShift))
        if grows_fast and isinstance(part, ast.BinOp) and not 0 < (_evaluate(part.right) or 0) < 64:
            return None
    try:
        value = eval(compile(ast.Expression(node), "<constant>", "eval"))
    except ArithmeticError:
        return None
    return value if isinstance(value, int) and value > 0 else None
