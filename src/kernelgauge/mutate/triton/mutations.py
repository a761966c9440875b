"""Apply every Triton rule at every place in a solution's file."""

import ast
from collections.abc import Collection, Iterator

from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.limits import is_past_limits, require_mutable_size
from kernelgauge.mutate.mutations import Mutation
from kernelgauge.mutate.triton import CATALOGUE, Rule
from kernelgauge.mutate.triton.scope import File, Scope

_LOOSEST_FIRST = [
    (ast.Tuple,),
    (ast.IfExp, ast.Lambda, ast.BoolOp, ast.Not),
    (ast.Compare,),
    (ast.BitOr,),
    (ast.BitXor,),
    (ast.BitAnd,),
    (ast.LShift, ast.RShift),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.MatMult),
    (ast.USub, ast.UAdd, ast.Invert),
    (ast.Pow,),
]


def has_kernels(source: str) -> bool:
    return bool(File(source).kernels)


def has_mutable_code(source: str) -> bool:
    """Kernels, or launches of another file's."""
    file = File(source)
    return bool(file.kernels) or any(Scope(file, each).launches for each in file.functions)


def find_mutations(source: str, launched: Collection[str] = ()) -> list[Mutation]:
    """In source order. Where two rules write the same text, the later family has it, being the more particular.

    A library's file holds kernels for other calls too. If some are named as `launched`, the rest are left alone.
    """
    file = File(source)
    require_mutable_size(len(file.parents))
    found: dict[tuple[Edit, ...], Mutation] = {}
    for function in file.functions:
        if not _is_too_large(function) and (not launched or _reaches(file, function, launched)):
            for rule, mutation in _in_function(Scope(file, function)):
                if not (rule.gives_way and mutation.edits in found):
                    found[mutation.edits] = mutation
    return sorted(found.values(), key=Mutation.place)


def too_large(source: str) -> list[str]:
    """The functions that `find_mutations` leaves alone."""
    return [each.name for each in File(source).functions if _is_too_large(each)]


def host_code(source: str) -> str:
    """The file without the kernels' bodies, whatever its layout."""
    file = File(source)
    for kernel in file.kernels:
        kernel.body = []
    return ast.dump(file.tree)


def _reaches(file: File, function: ast.FunctionDef, launched: Collection[str]) -> bool:
    if function in file.kernels:
        return function.name in launched
    return any(isinstance(node, ast.Name) and node.id in launched for node in ast.walk(function))


def _in_function(scope: Scope) -> Iterator[tuple[Rule, Mutation]]:
    code = "device" if scope.is_kernel else "launch" if scope.launches else None
    nodes = [node for node in scope.nodes if isinstance(node, (ast.expr, ast.stmt))]
    nodes.sort(key=lambda node: (node.lineno, node.col_offset))
    for family, rules in CATALOGUE.items():
        for rule in (each for each in rules if each.code == code):
            places = [node for node in nodes if isinstance(node, rule.node_type)]
            made = [edits for node in places for new in rule.change(scope, node) if (edits := _edits(scope, node, new))]
            count = min(rule.limit or len(made), len(made))
            for index in range(count):  # spread evenly through the function
                yield rule, Mutation(rule.id, family, made[(2 * index + 1) * len(made) // (2 * count)])


def _edits(scope: Scope, node: ast.expr | ast.stmt, new: str | dict[ast.expr, str]) -> tuple[Edit, ...]:
    changes = [(node, new)] if isinstance(new, str) else new.items()
    edits = [_edit(scope, *each) for each in changes]
    return tuple(filter(None, edits)) if all(edits) else ()


def _edit(scope: Scope, node: ast.expr | ast.stmt, text: str) -> Edit | None:
    try:
        statement = ast.parse(text).body[0]
    except SyntaxError:  # such as a slice or a starred value, moved to where none can stand
        return None
    new = statement.value if isinstance(statement, ast.Expr) and isinstance(node, ast.expr) else statement
    if (written := ast.unparse(new)) == ast.unparse(node):
        return None
    operated_on = isinstance(
        scope.file.parents[node], (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Attribute, ast.Subscript)
    )
    is_looser = operated_on and _tightness(new) < _tightness(node)
    return Edit(*scope.file.span(node), f"({written})" if is_looser else written)


def _tightness(node: ast.AST) -> int:
    kind = node.op if isinstance(node, (ast.BinOp, ast.UnaryOp)) else node
    return next((rank for rank, kinds in enumerate(_LOOSEST_FIRST) if isinstance(kind, kinds)), len(_LOOSEST_FIRST))


def _is_too_large(function: ast.AST) -> bool:
    return is_past_limits(function, sum(1 for _ in ast.walk(function)), ast.iter_child_nodes)
