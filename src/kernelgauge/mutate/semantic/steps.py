"""A step that is left out, or taken out of turn."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import decided, exchanged, grouped, removed
from kernelgauge.mutate.flow import condition_of, expression_of, identifiers, loops_around, neighbours
from kernelgauge.mutate.idioms import is_pointer, on_floats
from kernelgauge.mutate.rule import ASSIGNMENT, BRANCH, CALL, DECLARATION, NAME, STATEMENT, Change, Rule
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, operator_of


def _written(scope: Scope, statement: Node) -> str:
    """The float variable that a statement updates."""
    update = expression_of(statement)
    is_update = update.type in ASSIGNMENT and on_floats(scope, update) and field(update, "left").type in NAME
    return scope.text(field(update, "left")) if is_update else ""


def _reordered(*, update_first: bool) -> Change:
    """Of two statements in a row, one updates a variable and the other reads it."""

    def change(scope: Scope, node: Node) -> Iterator[list[Edit]]:
        before, after = neighbours(node)
        others, name = after[:1] if update_first else before[-1:], _written(scope, node)
        for other in others if name else []:
            declared = set(syntax.declared_names(other))
            is_simple = other.type in (*STATEMENT, *DECLARATION) and _written(scope, other) != name
            if is_simple and name in identifiers(other) and not declared & identifiers(node):
                yield exchanged(scope, node, other)

    return change


def _helper(scope: Scope, node: Node) -> Node | None:
    """The body of the source's own function that a call gets a float from."""
    name = callee_of(node)
    return next((each.body for each in scope.unit.functions if each.name == name and on_floats(scope, node)), None)


def _skip_helper(scope: Scope, node: Node) -> Iterator[str]:
    if _helper(scope, node) and node.parent and node.parent.type not in STATEMENT:
        values = [each for each in arguments_of(node) if on_floats(scope, each)]
        if len(values) == 1:
            yield grouped(scope, values[0])


def _apply_twice(scope: Scope, node: Node) -> Iterator[str]:
    """Not one without arithmetic, such as a ReLU or a maximum, which changes nothing the second time."""
    body, values = _helper(scope, node), arguments_of(node)
    if body and re.search(r"[*/+]", scope.text(body)) and len(values) == 1 and on_floats(scope, values[0]):
        yield f"{scope.text(field(node, 'function'))}({scope.text(node)})"


def _carries_state(scope: Scope, node: Node) -> bool:
    """A plain `old = new` in a loop, which hands a value on to the next trip."""
    if operator_of(node) != "=" or not on_floats(scope, node) or field(node, "left").type not in NAME:
        return False
    loops = loops_around(node)
    return bool(loops and node.parent and node.parent.parent == loops[0].body) and field(node, "right").type in NAME


def _is_flag(scope: Scope, node: Node) -> bool:
    variable = scope.variable(node)
    is_null_test = operator_of(node) == "!=" and scope.text(field(node, "right")) in ("nullptr", "NULL")
    return is_null_test or (node.type in NAME and (not variable or variable.is_fixed))


def _skips_option(scope: Scope, node: Node) -> bool:
    return _is_flag(scope, condition_of(node))


def _forces_option(scope: Scope, node: Node) -> bool:
    condition = condition_of(node)
    return (
        _is_flag(scope, condition)
        and condition.type in NAME
        and not is_pointer(scope, condition)
        and "[" not in scope.text(field(node, "consequence"))
    )


RULES = [
    Rule(
        "use-before-update",
        "a value is used before its update, as in an exclusive scan",
        STATEMENT,
        _reordered(update_first=True),
    ),
    Rule(
        "use-after-update", "a value is updated before its old self is used", STATEMENT, _reordered(update_first=False)
    ),
    Rule("drop-carry", "a loop doesn't hand its state on to the next trip", STATEMENT, removed(_carries_state)),
    Rule(
        "skip-helper", "a value goes on without passing through a function, such as a warp's sum", CALL, _skip_helper
    ).at_most(3),
    Rule("apply-twice", "a function, such as an activation, is applied twice", CALL, _apply_twice).at_most(1),
    Rule(
        "ignore-option", "an option, such as a bias, is never applied", BRANCH, decided("false", _skips_option)
    ).at_most(3),
    Rule("force-option", "an option is applied though it is off", BRANCH, decided("true", _forces_option)).at_most(2),
]
