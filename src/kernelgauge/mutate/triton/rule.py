"""A rule over Python's syntax trees, and the pieces that its new text is made of."""

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from kernelgauge.mutate.rule import Code
from kernelgauge.mutate.triton.scope import Scope

# Given a node of the rule's type, yields each mutant there: its new text, or that of several nodes.
Change = Callable[[Scope, Any], Iterable[str | dict[ast.expr, str]]]


@dataclass(frozen=True)
class Rule:
    id: str
    summary: str
    node_type: type[ast.AST] | tuple[type[ast.AST], ...]
    change: Change
    code: Code = "device"
    limit: int | None = None  # of its mutants in one function
    gives_way: bool = False

    def at_most(self, limit: int) -> "Rule":
        return replace(self, limit=limit)


def giving_way(*rules: Rule) -> list[Rule]:
    """For rules added since a release: an older rule keeps a mutant that both make."""
    return [replace(each, gives_way=True) for each in rules]


def text(node: ast.AST) -> str:
    """Fit to stand anywhere. The parentheses that aren't needed are dropped later."""
    return f"({ast.unparse(node)})"


def on_calls(id: str, summary: str, names: Iterable[str], change: Change, code: Code = "device") -> Rule:
    wanted = set(names)
    return Rule(
        id, summary, ast.Call, lambda scope, call: change(scope, call) if scope.called(call) in wanted else (), code
    )


def renaming(id: str, summary: str, names: dict[str, str]) -> Rule:
    def change(scope: Scope, call: ast.Call) -> Iterator[str]:
        yield rewritten(call, function=f"{scope.tl}.{names[scope.called(call)]}")

    return on_calls(id, summary, names, change)


def rewritten(call: ast.Call, *changes: tuple[int, str, str | None], function: str | None = None) -> str:
    """A change is an argument's position, name and new text. None drops it, and the unnamed ones after it."""
    placed = [ast.unparse(each) for each in call.args]
    named = {each.arg: ast.unparse(each.value) for each in call.keywords}
    for position, name, new in changes:
        if position < len(placed):
            placed[position:] = [] if new is None else [new, *placed[position + 1 :]]
        elif new is None:
            named.pop(name, None)
        else:
            named[name] = new
    arguments = placed + [f"{name}={value}" if name else f"**{value}" for name, value in named.items()]
    return f"{function or ast.unparse(call.func)}({', '.join(arguments)})"


def number(node: ast.AST | None) -> float | None:
    """The value of a literal, `-float("inf")` included."""
    match node:
        case ast.Constant(value=int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand) if (inner := number(operand)) is not None:
            return -inner
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value="inf" | "-inf" as word)]):
            return float(word)
    return None


def is_whole_literal(scope: Scope, node: ast.AST) -> bool:
    return number(node) is not None and number(scope.file.parents[node]) is None


def accumulation(scope: Scope, node: ast.AST) -> tuple[str, str] | None:
    """The name and the term of a statement that adds to a sum in a loop."""
    match node:
        case ast.AugAssign(target=ast.Name(id=name), op=ast.Add(), value=term):
            found = text(term)
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.BinOp(ast.Name(id=same), ast.Add(), term)) if (
            same == name
        ):
            found = text(term)
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() as call) if scope.called(call) == "dot":
            if name not in map(ast.unparse, [*call.args[2:], *(each.value for each in call.keywords)]):
                return None
            found = rewritten(call, (2, "acc", None))
        case _:
            return None
    return (name, found) if scope.in_loop(node) else None
