"""Wrong arithmetic on the data."""

import re
from collections.abc import Iterator
from itertools import pairwise

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import only_operand, operator, removed, stored_value, swapped_operands
from kernelgauge.mutate.flow import visible_at
from kernelgauge.mutate.idioms import (
    ABS,
    EXP,
    both,
    is_constant,
    is_output,
    named,
    on_floats,
    on_indices,
    on_the,
    unless,
)
from kernelgauge.mutate.rule import ASSIGNMENT, BINARY, NAME, NUMBER, STATEMENT, Rule, Test, rewrite
from kernelgauge.mutate.scope import Scope, field, float_literal, operator_of, unwrapped

_FMA = named("fmaf?|__fmaf_rn")


def _drop_negation(scope: Scope, node: Node) -> Iterator[str]:
    if operator_of(node) == "-" and on_floats(scope, node):
        yield scope.text(field(node, "argument"))


def _drop_parentheses(scope: Scope, node: Node) -> Iterator[str]:
    inner, outer = unwrapped(node), node.parent
    if outer and outer.type in BINARY and inner.type in BINARY and on_floats(scope, outer) and on_floats(scope, inner):
        is_right = field(outer, "right") == node
        is_sum, symbol = operator_of(inner) in ("+", "-"), operator_of(outer)
        if (is_sum and symbol in ("*", "/")) or (is_right and symbol == ("-" if is_sum else "/")):
            yield scope.text(inner)


def _updates(*symbols: str) -> Test:
    return lambda scope, node: node.type in ASSIGNMENT and operator_of(node) in symbols and on_floats(scope, node)


def _wrong_variable(scope: Scope, node: Node) -> Iterator[str]:
    """The float that was declared just before the right one."""

    def is_scalar(name: str) -> bool:
        variable = scope.variables.get(name)
        return bool(variable and (variable.kind, variable.form, variable.vector) == ("float", "value", False))

    if is_scalar(scope.text(node)) and node.parent and node.parent.type in BINARY:
        names = [name for name, _ in visible_at(node) if is_scalar(name)]
        yield from (earlier for later, earlier in pairwise(names) if later == scope.text(node))


def _integer_division(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    left, right = field(node, "left"), field(node, "right")
    if operator_of(node) == "/" and (top := float_literal(left)) and top.is_integer():
        if (bottom := float_literal(right)) and bottom.is_integer() and top % bottom:
            yield [syntax.replace(left, str(int(top))), syntax.replace(right, str(int(bottom)))]
        elif scope.kind(right) == "int":
            yield [syntax.replace(left, str(int(top)))]


def _drop_constant_sign(scope: Scope, node: Node) -> Iterator[str]:
    if (float_literal(node) or 0) < 0:
        yield scope.text(node).removeprefix("-")


def _misplace_decimal_point(scope: Scope, node: Node) -> Iterator[str]:
    value = float_literal(node)
    if value and 1e-3 < abs(value) < 1 and abs(value) != 0.5:
        yield f"{value / 10:.9g}f"


def _sign_matters(scope: Scope, node: Node) -> bool:
    """Not that of a difference whose every use squares it, or takes its absolute value."""
    holder = node.parent or node
    if holder.type == "argument_list":
        return on_floats(scope, node) and not ABS(scope, field(holder.parent or holder, "function"))
    name = re.escape(scope.text(field(holder, "declarator"))) if holder.type == "init_declarator" else None
    signless = rf"\b{name} \* {name}\b|abs\w?\({name}\)|\b{name} ="
    return on_floats(scope, node) and (not name or bool(re.search(rf"\b{name}\b", re.sub(signless, "", scope.code))))


RULES = [
    Rule("add-to-subtract", "a + b becomes a - b", BINARY, operator({"+": "-"}, on_floats)),
    Rule("subtract-to-add", "a - b becomes a + b", BINARY + ASSIGNMENT, operator({"-": "+", "-=": "+="}, on_floats)),
    Rule("multiply-to-add", "a * b becomes a + b", BINARY + ASSIGNMENT, operator({"*": "+", "*=": "+="}, on_floats)),
    Rule("multiply-to-divide", "a * b becomes a / b", BINARY + ASSIGNMENT, operator({"*": "/", "*=": "/="}, on_floats)),
    Rule("divide-to-multiply", "a / b becomes a * b", BINARY + ASSIGNMENT, operator({"/": "*", "/=": "*="}, on_floats)),
    rewrite("add-to-multiply", "a + b becomes a * b", {"$a + $b": "$a * $b"}, on_floats).at_most(2),
    Rule("swap-subtraction", "a - b becomes b - a", BINARY, swapped_operands("-", _sign_matters)),
    Rule("swap-division", "a / b becomes b / a", BINARY, swapped_operands("/", on_floats)),
    Rule("drop-term", "a + b or a - b becomes a", BINARY, only_operand(("+", "-"), ("left",), on_floats)),
    Rule("drop-factor", "a * b or a / b becomes a", BINARY, only_operand(("*", "/"), ("left",), on_floats)),
    Rule(
        "drop-coefficient",
        "0.5 * a or alpha * a becomes a",
        BINARY,
        only_operand(("*",), ("right",), both(on_floats, on_the("left", is_constant))),
    ),
    Rule(
        "drop-leading-one",
        "1 + a or 1 - a becomes a",
        BINARY,
        only_operand(("+", "-"), ("right",), both(on_floats, on_the("left", named(r"1(\.0*f?)?")))),
    ),
    Rule("drop-negation", "-a becomes a", ("unary_expression",), _drop_negation),
    Rule("drop-parentheses", "(a + b) * c becomes a + b * c", ("parenthesized_expression",), _drop_parentheses),
    Rule("accumulate-to-assign", "sum += a becomes sum = a", ASSIGNMENT, operator({"+=": "="}, on_floats)),
    Rule("accumulate-to-subtract", "sum += a becomes sum -= a", ASSIGNMENT, operator({"+=": "-="}, on_floats)),
    rewrite("accumulate-twice", "sum += a becomes sum += sum + a", {"$s += $a": "$s += $s + $a"}, on_floats).at_most(1),
    rewrite(
        "accumulate-into-output", "out[i] = a becomes out[i] += a", {"$out = $a": "$out += $a"}, out=is_output
    ).at_most(1),
    Rule("drop-accumulation", "a step sum += a is left out", STATEMENT, removed(_updates("+=", "-="))).at_most(3),
    Rule(
        "drop-rescale",
        "a step sum *= a, as in an online softmax, is left out",
        STATEMENT,
        removed(_updates("*=", "/=")),
    ),
    rewrite("drop-fused-addend", "fma(a, b, c) becomes a * b", {"$f($a, $b, $c)": "$a * $b"}, f=_FMA),
    rewrite(
        "shift-before-scale",
        "a * b + c becomes (a + c) * b",
        {"$a * $b + $c": "($a + $c) * $b", "$f($a, $b, $c)": "($a + $c) * $b"},
        on_floats,
        f=_FMA,
    ).at_most(2),
    rewrite(
        "swap-scale-and-shift",
        "a * b + c becomes a * c + b",
        {"$a * $b + $c": "$a * $c + $b", "$f($a, $b, $c)": "$f($a, $c, $b)"},
        on_floats,
        f=_FMA,
    ).at_most(2),
    rewrite(
        "divide-twice", "a mean is divided by its count again", {"$a / $n": "$a / $n / $n"}, on_floats, n=on_indices
    ),
    Rule("integer-division", "1.0f / n becomes 1 / n", BINARY, _integer_division),
    rewrite("negate-exponent", "exp(a) becomes exp(-a)", {"$f($a)": "$f(-$a)"}, f=EXP, a=unless(named(r".*-.*"))),
    Rule("drop-constant-sign", "a negative constant loses its sign", NUMBER, _drop_constant_sign),
    Rule("misplace-decimal-point", "a constant gains a zero after its point", NUMBER, _misplace_decimal_point),
    Rule("wrong-variable", "a value is replaced by the one computed before it", NAME, _wrong_variable).at_most(3),
    Rule("negate-store", "a result is stored with the wrong sign", ASSIGNMENT, stored_value("-({})")),
]
