"""Tests that tell what a piece of code is for, by its types and its shape rather than by its names."""

import re

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.mutate.flow import loops_around
from kernelgauge.mutate.rule import ASSIGNMENT, BINARY, SUBSCRIPT, Test
from kernelgauge.mutate.scope import Scope, callee_of, field, number, operator_of, unwrapped

# A threshold this large marks where a formula has levelled out, as softplus's 20 does. Its value hardly matters.
CUT_OFF = 10


def named(pattern: str) -> Test:
    """Whatever its namespace."""
    expression = re.compile(rf"(\w*::)*({pattern})")
    return lambda scope, node: bool(expression.fullmatch(scope.text(node)))


def calling(pattern: str) -> Test:
    expression = re.compile(pattern)
    return lambda scope, node: bool(expression.fullmatch(callee_of(node)))


def both(*tests: Test) -> Test:
    return lambda scope, node: all(test(scope, node) for test in tests)


def unless(test: Test) -> Test:
    return lambda scope, node: not test(scope, node)


def on_the(side: str, test: Test) -> Test:
    """Tests one part of the node, such as its "left" operand."""
    return lambda scope, node: test(scope, unwrapped(field(node, side)))


EXP = named("(__)?expf?")
ABS = named("fabsf?|abs")
MAX = named("fmaxf?|max")
MIN_OR_MAX = named("f?(min|max)f?")
TANH = named("tanhf?")
ERF = named("erff?")
SHUFFLE = named(r"__shfl\w*_sync")


def on_floats(scope: Scope, node: Node) -> bool:
    return scope.kind(field(node, "left") if node.type in ASSIGNMENT else node) == "float"


def on_indices(scope: Scope, node: Node) -> bool:
    """Integer arithmetic, other than an array's declared size."""
    return scope.kind(node) == "int" and not syntax.enclosing(node, ["array_declarator"])


def comparing_floats(scope: Scope, node: Node) -> bool:
    return scope.compares(node) == "float"


def comparing_indices(scope: Scope, node: Node) -> bool:
    return scope.compares(node) == "int"


def is_literal(scope: Scope, node: Node) -> bool:
    return number(scope.text(node)) is not None


def is_setting(scope: Scope, node: Node) -> bool:
    """A parameter, a macro or a constant: the same for every thread."""
    variable = scope.variable(node)
    return node.type == "identifier" and (not variable or (variable.form == "value" and variable.is_fixed))


def is_constant(scope: Scope, node: Node) -> bool:
    return is_literal(scope, node) or is_setting(scope, node)


def is_size(scope: Scope, node: Node) -> bool:
    return is_setting(scope, node) and scope.kind(node) == "int"


def varies(scope: Scope, node: Node) -> bool:
    """Computed, in the end, from the thread's place in the grid or from a loop's counter."""
    names = scope.sources(node)
    return bool(names & {"threadIdx", "blockIdx"}) or any(loop.counter in names for loop in loops_around(node))


def of_thread(scope: Scope, node: Node) -> bool:
    return "threadIdx" in scope.sources(node)


def is_position(scope: Scope, node: Node) -> bool:
    """Integer arithmetic that picks an element, as opposed to a size or a limit."""
    return on_indices(scope, node) and varies(scope, node)


def is_pointer(scope: Scope, node: Node) -> bool:
    """A pointer, or a sum that starts with one."""
    node = unwrapped(node)
    while node.type in BINARY:
        node = unwrapped(field(node, "left"))
    variable = scope.variable(node) if node.type == "identifier" else None
    return bool(variable and variable.form != "value")


def is_compared(scope: Scope, node: Node) -> bool:
    return any(scope.compares(each) for each in syntax.ancestors(node) if each.type in BINARY)


def is_bounds_test(scope: Scope, node: Node) -> bool:
    node = unwrapped(node)
    if operator_of(node) in ("&&", "||"):
        return all(is_bounds_test(scope, field(node, side)) for side in ("left", "right"))
    return comparing_indices(scope, node) and operator_of(node) not in ("==", "!=")


def is_output(scope: Scope, node: Node) -> bool:
    """An element of floats in global memory."""
    variable = scope.variable(node)
    return node.type in (*SUBSCRIPT, "pointer_expression") and bool(variable and variable.is_global_floats)


def is_shared(scope: Scope, node: Node) -> bool:
    variable = scope.variable(node)
    return bool(variable and variable.shared)


def is_register(scope: Scope, node: Node) -> bool:
    """An array that each thread has to itself."""
    variable = scope.variable(node)
    return bool(variable and variable.form == "array" and not variable.shared)


def holds_partial_total(scope: Scope, node: Node) -> bool:
    """Comes after shuffles that bring the total to lane 0 alone, with no barrier between to share it."""
    before = scope.unit.code[scope.function.body.start_byte : node.start_byte]
    if b"__syncthreads" not in scope.unit.code:
        before = scope.unit.code[: node.start_byte]  # the shuffles may be in a helper
    return re.findall(rb"__shfl\w*|__syncthreads", before)[-1:] == [b"__shfl_down_sync"]


def is_store(scope: Scope, node: Node) -> bool:
    """The whole target of an assignment."""
    return node.parent is not None and node.parent.type in ASSIGNMENT and field(node.parent, "left") == node


def is_read(node: Node) -> bool:
    """A whole value that is loaded: not a store's target, an address, or part of a longer subscript."""
    parent = node.parent
    if parent is None or (parent.type in (*ASSIGNMENT, *SUBSCRIPT) and parent.named_children[0] == node):
        return False
    return operator_of(parent) != "&" or parent.type in BINARY


def index_of(subscript: Node) -> Node:
    return (field(subscript, "indices").named_children or [subscript])[-1]
