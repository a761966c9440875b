"""Values that pass through a narrower type."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import stored_value
from kernelgauge.mutate.idioms import MIN_OR_MAX, SHUFFLE, is_read, is_setting, is_shared, named, on_floats
from kernelgauge.mutate.pattern import same
from kernelgauge.mutate.rule import ASSIGNMENT, BINARY, CALL, DECLARATION, NAME, NUMBER, SUBSCRIPT, Rule, rewrite
from kernelgauge.mutate.scope import Scope, arguments_of, callee_of, field, number, operator_of, unwrapped

_THROUGH_HALF = "__half2float(__float2half({}))"
_TO_TF32 = "__uint_as_float(__float_as_uint({}) & 0xffffe000u)"


def _half_load(scope: Scope, node: Node) -> Iterator[str]:
    variable = scope.variable(node)
    if variable and variable.is_global_floats and is_read(node):
        yield _THROUGH_HALF.format(scope.text(node))


def _half_accumulator(scope: Scope, node: Node) -> Iterator[str]:
    if operator_of(node) == "+=" and on_floats(scope, node):
        total, term = (scope.text(field(node, side)) for side in ("left", "right"))
        yield f"{total} = {_THROUGH_HALF.format(f'{total} + ({term})')}"


def _double_to_float(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    if scope.text(field(node, "type")) == "double":
        yield [syntax.replace(field(node, "type"), "float")]


def _is_scalar_float(scope: Scope, node: Node) -> bool:
    variable = scope.variable(node)
    return bool(variable and variable.kind == "float" and not variable.vector and "half" not in variable.type)


def _half_shared(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    target, value = field(node, "left"), field(node, "right")
    if (
        operator_of(node) == "="
        and is_shared(scope, target)
        and _is_scalar_float(scope, target)
        and value.type not in (*SUBSCRIPT, *NUMBER)
    ):
        yield [syntax.replace(value, _THROUGH_HALF.format(scope.text(value)))]


def _half_intermediate(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    name, value = field(node, "declarator"), field(node, "value")
    is_computed = value.type in (*BINARY, *CALL) and not MIN_OR_MAX(scope, field(value, "function"))
    if name.type in NAME and is_computed and _is_scalar_float(scope, name) and not is_setting(scope, name):
        yield [syntax.replace(value, _THROUGH_HALF.format(scope.text(value)))]


def _half_setting(scope: Scope, node: Node) -> Iterator[str]:
    is_factor = node.parent is not None and node.parent.type in BINARY and operator_of(node.parent) in ("*", "/")
    if is_factor and scope.function.is_kernel and is_setting(scope, node) and _is_scalar_float(scope, node):
        yield _THROUGH_HALF.format(scope.text(node))


def _tf32_product(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    product = unwrapped(field(node, "right"))
    if operator_of(node) == "+=" and operator_of(product) == "*" and product.type in BINARY and on_floats(scope, node):
        factors = [field(product, "left"), field(product, "right")]
    else:
        factors = arguments_of(product)[:2] if callee_of(product) == "fmaf" else []
    if factors and not same(factors[0], factors[-1]):
        yield [syntax.replace(each, _TO_TF32.format(scope.text(each))) for each in factors]


def _integer_total(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """As `auto sum = 0;` makes one."""
    declarator = field(node, "declarator")
    name = re.escape(scope.text(field(declarator, "declarator")))
    is_alone = scope.text(field(node, "type")) == "float" and len(node.children_by_field_name("declarator")) == 1
    if is_alone and number(scope.text(field(declarator, "value"))) == 0 and re.search(rf"\b{name} *\+=", scope.code):
        yield [syntax.replace(field(node, "type"), "int")]


RULES = [
    Rule("half-store", "a result passes through fp16 before it is stored", ASSIGNMENT, stored_value(_THROUGH_HALF)),
    Rule("half-load", "an input passes through fp16 as it is loaded", SUBSCRIPT, _half_load),
    Rule("half-accumulator", "a running sum is kept in fp16", ASSIGNMENT, _half_accumulator),
    Rule("half-shared", "shared memory holds fp16", ASSIGNMENT, _half_shared).at_most(2),
    Rule(
        "half-intermediate",
        "a value on the way, such as a mean, is kept in fp16",
        ("init_declarator",),
        _half_intermediate,
    ).at_most(2),
    Rule("half-setting", "a scalar argument is passed in fp16", NAME, _half_setting).at_most(1),
    rewrite(
        "half-shuffle",
        "lanes exchange partial sums in fp16",
        {"$s += $f($mask, $v, $by)": f"$s += $f($mask, {_THROUGH_HALF.format('$v')}, $by)"},
        on_floats,
        f=SHUFFLE,
    ).at_most(1),
    rewrite(
        "half-function",
        "exp, tanh or erf is evaluated in fp16",
        {"$f($x)": _THROUGH_HALF.format("$f($x)")},
        f=named("(__)?expf|tanhf|erff|expm1f"),
    ).at_most(1),
    Rule(
        "tf32-product", "a sum of products keeps 10 bits of each factor, as TF32 does", ASSIGNMENT, _tf32_product
    ).at_most(1),
    Rule("double-to-float", "a double becomes a float", DECLARATION, _double_to_float).at_most(1),
    Rule("integer-total", "a sum is declared as an integer", DECLARATION, _integer_total).at_most(1),
    rewrite("integer-abs", "the integers' abs is used on a float", {"fabsf($x)": "(float)abs((int)$x)"}).at_most(1),
]
