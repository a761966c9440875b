"""One function for another: activations, roots, logarithms and losses."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.mutate.changes import dropped_call, grouped, renamed_call
from kernelgauge.mutate.idioms import ABS, EXP, MAX, MIN_OR_MAX, TANH, is_constant, named, on_floats
from kernelgauge.mutate.rule import CALL, Rule, rewrite
from kernelgauge.mutate.scope import Scope, arguments_of, field

_OTHER_BASE = {"expf": "exp2f", "exp": "exp2", "__expf": "exp2f", "logf": "log2f", "log": "log2", "__logf": "__log2f"}
_OTHER_ROOT = {"sqrtf": "rsqrtf", "rsqrtf": "sqrtf", "sqrt": "rsqrt", "rsqrt": "sqrt"}
_RELU = ("$f($x, 0)", "$f(0, $x)", "$x > 0 ? $x : 0", "$x < 0 ? 0 : $x")


def _relu_becomes(id: str, summary: str, replacement: str) -> Rule:
    return rewrite(id, summary, dict.fromkeys(_RELU, replacement), on_floats, f=MAX).at_most(1)


def _drop_clamp(scope: Scope, node: Node) -> Iterator[str]:
    """A clamp is a minimum or maximum against a constant or a setting, as ReLU is."""
    arguments = arguments_of(node)
    if MIN_OR_MAX(scope, field(node, "function")) and len(arguments) == 2 and on_floats(scope, node):
        kept = [each for each in arguments if not is_constant(scope, each)]
        if len(kept) == 2:  # a helper's limit is its parameter
            kept = [each for each in kept if not _is_parameter(scope, each)]
        if len(kept) == 1:
            yield grouped(scope, kept[0])


def _is_parameter(scope: Scope, node: Node) -> bool:
    variable = scope.variable(node)
    return bool(variable and variable.parameter and variable.form == "value")


RULES = [
    Rule("drop-clamp", "a clamp or ReLU is left out", CALL, _drop_clamp),
    rewrite(
        "swap-clamp-limits",
        "a clamp's lower and upper limits trade places",
        {"$f($g($x, $a), $b)": "$f($g($x, $b), $a)", "$f($b, $g($a, $x))": "$f($a, $g($b, $x))"},
        on_floats,
        f=MIN_OR_MAX,
        g=MIN_OR_MAX,
        a=is_constant,
        b=is_constant,
    ),
    _relu_becomes("relu-to-leaky", "a ReLU lets a hundredth of a negative value through", "fmaxf($x, 0.01f * $x)"),
    _relu_becomes("relu-to-relu6", "a ReLU is capped at 6", "fminf(fmaxf($x, 0.0f), 6.0f)"),
    Rule("drop-abs", "an absolute value is left out", CALL, dropped_call("fabsf", "fabs", "abs")),
    rewrite("abs-to-square", "an absolute value becomes a square", {"$f($a)": "$a * $a"}, on_floats, f=ABS).at_most(2),
    rewrite("square-to-abs", "a square becomes an absolute value", {"$a * $a": "fabsf($a)"}, on_floats).at_most(2),
    Rule("drop-root", "a square root is left out", CALL, dropped_call("sqrtf", "sqrt")),
    Rule("invert-root", "sqrt and rsqrt are confused", CALL, renamed_call(_OTHER_ROOT)),
    rewrite("variance-for-deviation", "a value is scaled by 1 / variance", {"$f($a)": "1.0f / $a"}, f=named("rsqrtf?")),
    Rule("wrong-base", "exp or log uses base 2", CALL, renamed_call(_OTHER_BASE)),
    Rule(
        "drop-exp", "a logarithm is used as if it were the value", CALL, dropped_call("expf", "exp", "__expf")
    ).at_most(2),
    Rule("drop-log", "a logarithm is left out", CALL, dropped_call("logf", "log", "__logf", "log1pf", "log1p")),
    Rule("expm1-to-exp", "exp(x) - 1 loses its - 1", CALL, renamed_call({"expm1f": "expf", "expm1": "exp"})),
    Rule("log1p-to-log", "log(1 + x) loses its 1", CALL, renamed_call({"log1pf": "logf", "log1p": "log"})),
    Rule("drop-tanh", "a tanh is left out", CALL, dropped_call("tanhf", "tanh")),
    rewrite("tanh-to-sigmoid", "a tanh becomes a sigmoid", {"$f($x)": "1.0f / (1.0f + expf(-$x))"}, f=TANH),
    rewrite(
        "sigmoid-to-hard",
        "a sigmoid becomes its piecewise linear form",
        {"$a / (1 + $f(-$x))": "$a * fminf(fmaxf($x / 6.0f + 0.5f, 0.0f), 1.0f)"},
        f=EXP,
    ),
    Rule(
        "erf-to-erfc", "the error function becomes its complement", CALL, renamed_call({"erff": "erfcf", "erf": "erfc"})
    ),
    rewrite("swap-power-operands", "pow(a, b) becomes pow(b, a)", {"$f($a, $b)": "$f($b, $a)"}, f=named("(__)?powf?")),
    rewrite(
        "swap-blend",
        "(1 - z) * a + z * b becomes (1 - z) * b + z * a",
        {"(1 - $z) * $a + $z * $b": "(1 - $z) * $b + $z * $a"},
        on_floats,
    ),
]
