"""The wrong element: program ids, strides and offsets."""

import ast
import itertools
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, number, on_calls, rewritten, text
from kernelgauge.mutate.triton.scope import WRITES, Scope, argument

_LIMIT = 8


def _other_axis(scope: Scope, call: ast.Call) -> Iterator[str]:
    used = {number(argument(each, 0, "axis")) for each in scope.calls("program_id")}
    others = sorted(each for each in used - {number(argument(call, 0, "axis"))} if each is not None)
    for axis in others[:1]:
        yield rewritten(call, (0, "axis", str(axis)))


def _scaled(scope: Scope, node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """The index and the stride of a product in an address."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and node in scope.addresses:
        for index, stride in itertools.permutations((node.left, node.right)):
            if scope.varies(index) and not scope.varies(stride) and number(stride) != 1:
                return index, stride
    return None


def _stride_dropped(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    if found := _scaled(scope, node):
        yield text(found[0])


def _stride_mistaken(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    """For the next stride in the order of the parameters."""
    strides = {ast.unparse(found[1]) for each in scope.nodes if (found := _scaled(scope, each))}
    names = [name for name in scope.parameters if name in strides]
    if (found := _scaled(scope, node)) and (name := ast.unparse(found[1])) in names and len(names) > 1:
        yield f"{text(found[0])} * {names[(names.index(name) + 1) % len(names)]}"


def _offset_dropped(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    if isinstance(node.op, ast.Add) and node in scope.addresses:
        for kept, dropped in itertools.permutations((node.left, node.right)):
            # One that holds a pointer or sets the block's shape can't go.
            inside = scope.sources([dropped])
            needed = any(scope.called(each) == "arange" or _is_pointer(scope, each) for each in inside)
            if scope.varies(dropped) and not needed:
                yield text(kept)


def _is_pointer(scope: Scope, node: ast.AST) -> bool:
    """A parameter at the head of a sum in an address."""
    parent = scope.file.parents.get(node)
    heads = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add) and parent.left is node
    return heads and isinstance(node, ast.Name) and node.id in scope.parameters


def _next_element(scope: Scope, call: ast.Call) -> Iterator[str]:
    if (pointer := argument(call, 0, "pointer")) and not argument(call, 9, "boundary_check"):
        yield rewritten(call, (0, "pointer", f"{text(pointer)} + 1"))


def _broadcast(scope: Scope, node: ast.Subscript) -> Iterator[str]:
    turned = {"(:, None)": "None, :", "(None, :)": ":, None"}
    key = f"({', '.join(map(ast.unparse, node.slice.elts))})" if isinstance(node.slice, ast.Tuple) else ""
    if key in turned:
        yield f"{text(node.value)}[{turned[key]}]"


def _quotient(scope: Scope, node: ast.BinOp) -> Iterator[str]:
    if isinstance(node.op, (ast.FloorDiv, ast.Mod)) and node in scope.addresses and scope.varies(node.left):
        yield f"{text(node.left)} {'//' if isinstance(node.op, ast.Mod) else '%'} {text(node.right)}"


def _not_advanced(scope: Scope, node: ast.AugAssign | ast.Assign) -> Iterator[str]:
    steps = node in scope.addresses if isinstance(node, ast.AugAssign) else scope.called(node.value) == "advance"
    if steps and scope.in_loop(node):
        yield "pass"


def _range_shifted(scope: Scope, call: ast.Call) -> Iterator[str]:
    if call in scope.addresses:
        yield f"{text(call)} + 1"


def _narrowed(scope: Scope, call: ast.Call) -> Iterator[str]:
    if call in scope.addresses and call.args and ast.unparse(call.args[0]).endswith(".int64"):
        yield rewritten(call, (0, "dtype", f"{scope.tl}.int32"))


def _grid_turned(scope: Scope, node: ast.Tuple) -> Iterator[str]:
    parent = scope.file.parents[node]
    is_grid = isinstance(parent, (ast.Subscript, ast.Lambda, ast.Return)) or (
        isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Name)
    )
    if is_grid and node in scope.grids and len(node.elts) > 1:
        yield ", ".join(map(text, [node.elts[1], node.elts[0], *node.elts[2:]]))


def _stride_of_other_axis(scope: Scope, call: ast.Call) -> Iterator[str]:
    axis = number(argument(call, 0, "dim"))
    if axis is not None and call in scope.sources(scope.launches):
        yield rewritten(call, (0, "dim", str(axis - 1 if axis else 1)))


RULES = [
    on_calls(
        "triton-program-id-zero",
        "every program takes itself for the first",
        ["program_id"],
        lambda _, call: [f"{text(call)} * 0"],
    ),
    on_calls(
        "triton-program-id-axis", "a program id is read from another axis of the grid", ["program_id"], _other_axis
    ),
    Rule("triton-stride-dropped", "an index is not multiplied by its stride", ast.BinOp, _stride_dropped, limit=_LIMIT),
    Rule(
        "triton-stride-mistaken", "an index is multiplied by another stride", ast.BinOp, _stride_mistaken, limit=_LIMIT
    ),
    Rule(
        "triton-offset-dropped",
        "an address loses a program's or a trip's offset",
        ast.BinOp,
        _offset_dropped,
        limit=_LIMIT,
    ),
    on_calls("triton-next-element", "a load or a store is one element too far on", ["load", *WRITES], _next_element),
    on_calls("triton-arange-from-one", "a block's indices start at 1", ["arange"], _range_shifted),
    Rule(
        "triton-broadcast-turned",
        "[:, None] and [None, :] are mistaken for each other",
        ast.Subscript,
        _broadcast,
        limit=_LIMIT,
    ),
    Rule("triton-quotient-for-remainder", "// and % are mistaken for each other", ast.BinOp, _quotient, limit=_LIMIT),
    Rule("triton-pointer-not-advanced", "a loop doesn't move its pointers", (ast.AugAssign, ast.Assign), _not_advanced),
    on_calls(
        "triton-transpose-dropped", "a block is not transposed", ["trans"], lambda _, call: map(text, call.args[:1])
    ),
    on_calls("triton-index-in-32-bits", "an index is not widened to 64 bits", [".to"], _narrowed),
    Rule("triton-grid-axes-swapped", "the grid's first two sizes change places", ast.Tuple, _grid_turned, "launch"),
    on_calls(
        "triton-stride-of-other-axis",
        "a kernel is given the stride of the wrong axis",
        [".stride"],
        _stride_of_other_axis,
        "launch",
    ),
]
