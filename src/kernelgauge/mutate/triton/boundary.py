"""Masks, what masked lanes hold, and the ends of loops and grids."""

import ast
from collections.abc import Iterator

from kernelgauge.mutate.triton.rule import Rule, number, on_calls, rewritten, text
from kernelgauge.mutate.triton.scope import WRITES, Scope, argument

_LIMIT = 8
_LOOPS = ("range", "static_range")


def _load_unmasked(scope: Scope, call: ast.Call) -> Iterator[str]:
    if scope.mask_of(call):
        yield rewritten(call, (2, "other", None), (1, "mask", None))


def _store_unmasked(scope: Scope, call: ast.Call) -> Iterator[str]:
    if scope.mask_of(call):
        yield rewritten(call, (2, "mask", None))


def _unchecked(scope: Scope, call: ast.Call) -> Iterator[str]:
    if argument(call, 3, "boundary_check"):
        yield rewritten(call, (4, "padding_option", None), (3, "boundary_check", None))


def _comparison(id: str, summary: str, forms: dict[type[ast.cmpop], str]) -> Rule:
    def change(scope: Scope, node: ast.Compare) -> Iterator[str]:
        if node in scope.bounds and len(node.ops) == 1 and type(node.ops[0]) in forms:
            yield forms[type(node.ops[0])].format(a=text(node.left), b=text(node.comparators[0]))

    return Rule(id, summary, ast.Compare, change, limit=_LIMIT)


def _limit_of(scope: Scope, node: ast.AST) -> str | None:
    match node:
        case ast.Compare(ops=[ast.Lt()], comparators=[ast.Name(id=name)]) if node in scope.bounds:
            return name if name in scope.parameters else None
    return None


def _other_limit(scope: Scope, node: ast.Compare) -> Iterator[str]:
    limits = {_limit_of(scope, each) for each in scope.nodes}
    names = [name for name in scope.parameters if name in limits]
    if (name := _limit_of(scope, node)) and len(names) > 1:
        yield f"{text(node.left)} < {names[names.index(name) - 1]}"


def _halves(scope: Scope, node: ast.BinOp | ast.BoolOp) -> list[str]:
    if not isinstance(node.op, (ast.BitAnd, ast.And)) or node not in scope.bounds or node in scope.addresses:
        return []
    return [text(each) for each in (node.values if isinstance(node, ast.BoolOp) else (node.left, node.right))]


def _either(scope: Scope, node: ast.BinOp | ast.BoolOp) -> Iterator[str]:
    if halves := _halves(scope, node):
        yield " | ".join(halves)


def _other_dropped(scope: Scope, call: ast.Call) -> Iterator[str]:
    """A masked lane then holds zero."""
    other = argument(call, 2, "other")
    if other and number(other) != 0 and call in scope.reduced:
        yield rewritten(call, (2, "other", None))


def _other_one(scope: Scope, call: ast.Call) -> Iterator[str]:
    other = argument(call, 2, "other")
    if scope.mask_of(call) and (not other or number(other) == 0) and call in scope.reduced:
        yield rewritten(call, (2, "other", "1"))


def _padding_kept(scope: Scope, call: ast.Call) -> Iterator[str]:
    if len(call.args) == 3 and call.args[0] in scope.bounds and number(call.args[1]) is None:
        yield text(call.args[1])


def _rounded_down(scope: Scope, node: ast.Call | ast.BinOp) -> Iterator[str]:
    if not (scope.is_kernel or node in scope.grids):
        return
    match node:
        case ast.Call(args=[count, block]) if scope.called(node) == "cdiv":
            yield f"{text(count)} // {text(block)}"
        case ast.BinOp(
            ast.BinOp(ast.BinOp(count, ast.Add(), added), ast.Sub(), ast.Constant(1)), ast.FloorDiv(), block
        ):
            if text(added) == text(block):
                yield f"{text(count)} // {text(block)}"


def _loop(scope: Scope, call: ast.Call, bounds: str) -> Iterator[str]:
    if isinstance(scope.file.parents[call], ast.For) and call.args:
        start, end, step = [*["0"] * (len(call.args) == 1), *map(text, call.args), "1"][:3]
        arguments = [bounds.format(start=start, end=end, step=step), *map(text, call.args[2:])]
        yield f"{ast.unparse(call.func)}({', '.join([*arguments, *map(ast.unparse, call.keywords)])})"


def _block_capped(scope: Scope, call: ast.Call) -> Iterator[str]:
    if call in scope.sources(scope.launches) and call not in scope.grids:
        yield f"min({text(call)}, 1024)"


_AND = (ast.BinOp, ast.BoolOp)
_DIVISION = (ast.Call, ast.BinOp)

RULES = [
    on_calls("triton-load-unmasked", "a load loses its mask", ["load"], _load_unmasked),
    on_calls("triton-store-unmasked", "a store or an atomic loses its mask", WRITES, _store_unmasked),
    on_calls(
        "triton-boundary-unchecked", "a block pointer is used with no boundary check", ["load", "store"], _unchecked
    ),
    _comparison(
        "triton-mask-one-over", "a mask lets one more index through", {ast.Lt: "{a} <= {b}", ast.GtE: "{a} >= {b} - 1"}
    ),
    _comparison(
        "triton-mask-one-short",
        "a mask lets one index fewer through",
        {ast.Lt: "{a} < {b} - 1", ast.LtE: "{a} < {b}", ast.GtE: "{a} > {b}"},
    ),
    Rule("triton-mask-other-size", "an index is held to another axis's size", ast.Compare, _other_limit, limit=_LIMIT),
    Rule("triton-mask-half-dropped", "a mask keeps only one of its conditions", _AND, _halves, limit=_LIMIT),
    Rule("triton-mask-either", "a mask's & becomes |", _AND, _either, limit=_LIMIT),
    on_calls(
        "triton-other-dropped", "masked lanes enter a reduction as zero, not as its identity", ["load"], _other_dropped
    ),
    on_calls("triton-other-one", "masked lanes enter a reduction as one, not as zero", ["load"], _other_one),
    on_calls("triton-padding-kept", "lanes past the end are not blanked by tl.where", ["where"], _padding_kept),
    Rule("triton-cdiv-rounded-down", "a kernel's count of blocks leaves out the partial one", _DIVISION, _rounded_down),
    Rule("triton-grid-rounded-down", "the grid leaves out the partial block", _DIVISION, _rounded_down, "launch"),
    on_calls(
        "triton-first-trip-skipped",
        "a loop starts one trip late",
        _LOOPS,
        lambda scope, call: _loop(scope, call, "{start} + {step}, {end}"),
    ),
    on_calls(
        "triton-last-trip-skipped",
        "a loop ends one trip early",
        _LOOPS,
        lambda scope, call: _loop(scope, call, "{start}, {end} - {step}"),
    ),
    on_calls(
        "triton-block-capped",
        "a block that must hold a whole row stops at 1,024",
        ["next_power_of_2"],
        _block_capped,
        "launch",
    ),
]
