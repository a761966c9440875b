"""Edits that stop a hung loop, force a thread order, guard shared memory and lose an update. All keep line numbers."""

import itertools
import re

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.build.unit import Function, Unit

_SHARED_WORDS = re.compile(r"\b(extern|static|__shared__)\b")
_DECLARING = {"declaration", "comment", "alias_declaration", "type_definition", "static_assert_declaration"}


def supervise(unit: Unit) -> list[Edit]:
    """Each trip of a loop that could run for ever passes through KG_TICK."""
    edits = []
    for function in _device_functions(unit):
        entry = " KG_ENTER_BODY" + " KG_ENTER_KERNEL" * function.is_kernel + " "
        edits.append(syntax.insert(function.body.start_byte + 1, entry))
        for node in syntax.walk(function.body):
            if node.type == "lambda_expression" and (body := node.child_by_field_name("body")):
                edits.append(syntax.insert(body.start_byte + 1, " KG_ENTER_BODY "))
            elif node.type in syntax.LOOPS and not node.has_error and not _is_tight(unit, node):
                edits += _tick(node)
    return edits


def poison_shared(unit: Unit) -> list[Edit]:
    """For a GPU. Only among a kernel's opening declarations: later, its barrier might hide a race or never be met."""
    edits = []
    for kernel in (function for function in _device_functions(unit) if function.is_kernel):
        for node in itertools.takewhile(lambda each: each.type in _DECLARING, kernel.body.named_children):
            is_static = _declares_shared(unit, node) and "extern" not in unit.names_of(unit.code_of(node))
            if node.type == "declaration" and is_static and not node.has_error:
                calls = (f" kg::poison(&{name}, sizeof({name}));" for name in syntax.declared_names(node))
                edits.append(syntax.insert(node.end_byte, "".join(calls)))
    return edits


def emulate(unit: Unit) -> list[Edit]:
    edits = supervise(unit)
    for item in unit.items():
        if item.type == "declaration" and {"extern", "__shared__"} <= unit.names_of(unit.code_of(item)):
            edits.append(_shared(unit, item))
    for function in _device_functions(unit):
        in_lockstep = "volatile" in unit.names_of(unit.code_of(function.node))
        shared_names: set[str] = set()
        own_arrays: set[str] = set()
        for node in syntax.walk(function.body):
            if node.type == "declaration" and _declares_shared(unit, node):
                edits.append(_shared(unit, node))
                shared_names.update(syntax.declared_names(node))
            elif node.type == "array_declarator":
                own_arrays |= {syntax.text(syntax.declared_name(node))} - shared_names
            elif node.type in ("assignment_expression", "update_expression"):
                target = unit.text_of(_target(node)).partition("[")[0]
                edits += [] if target in own_arrays else _watch_update(unit, node)
                edits += _lockstep(node, loads_too=in_lockstep) if in_lockstep or target in shared_names else []
    return edits


def _device_functions(unit: Unit) -> list[Function]:
    return [function for function in unit.functions if function.is_device_only]


def _is_tight(unit: Unit, loop: Node) -> bool:
    """A counting loop that is innermost or unrolled. It ends by itself, and a tick would slow it most."""
    update, condition = loop.child_by_field_name("update"), loop.child_by_field_name("condition")
    operator = condition.child_by_field_name("operator") if condition else None
    if not update or "++" not in syntax.text(update) or syntax.text(operator) not in ("<", "<="):
        return False
    unrolled = b"unroll" in unit.code_of(loop, loop.start_byte)
    return unrolled or not any(node.type in syntax.LOOPS for node in syntax.walk(loop) if node != loop)


def _tick(loop: Node) -> list[Edit]:
    condition = loop.child_by_field_name("condition")
    if condition is None:
        semicolons = [child for child in loop.children if child.type == ";"]
        return [syntax.insert(semicolons[-1].start_byte, "KG_TICK, true")] if semicolons else []
    if loop.type == "for_statement":
        return [syntax.insert(condition.start_byte, "KG_TICK, ")]
    declares = any(child.type == "declaration" for child in condition.named_children)
    return [] if declares else [syntax.insert(condition.start_byte + 1, "KG_TICK, ")]


def _declares_shared(unit: Unit, declaration: Node) -> bool:
    """Not if it names a lambda that does."""
    return b"__shared__" in unit.code_of(declaration).partition(b"=")[0]


def _shared(unit: Unit, declaration: Node) -> Edit:
    """The declaration becomes a struct's members, and each of its names a reference into guarded memory."""
    start = unit.start_of(declaration)
    code = unit.code_of(declaration).decode(errors="replace")
    members = re.sub(r"\[\s*\]", "[1]", _SHARED_WORDS.sub("", code))
    holder = f"kg_shared_{start}"
    # Each has a buffer to itself, or an index past the first array's end would land unseen in the second.
    static = "struct alignas({0}) {0}_{1} {{ decltype({0}::{1}) value; }}; auto& {1} = kg::shared<{0}_{1}>().value;"
    dynamic = "auto& {1} = kg::dynamic_shared<decltype({0}::{1})>();"
    reference = dynamic if "extern" in syntax.names_in(code.encode()) else static
    references = " ".join(reference.format(holder, name) for name in syntax.declared_names(declaration))
    return syntax.overwrite(unit.source, start, declaration.end_byte, f"struct {holder} {{ {members} }}; {references}")


def _lockstep(assignment: Node, *, loads_too: bool) -> list[Edit]:
    """A lane's store waits for its warp's earlier loads, as on a GPU. Only `volatile` makes loads wait for stores."""
    target, value = assignment.child_by_field_name("left"), assignment.child_by_field_name("right")
    if not target or not value or value.type == "initializer_list":
        return []
    if not any(node.type == "subscript_expression" for node in syntax.walk(assignment)):
        return []
    return [
        syntax.insert(value.start_byte, f"({'kg_converge(), ' * loads_too}kg::in_lockstep("),
        syntax.insert(value.end_byte, "))"),
    ]


def _target(update: Node) -> Node:
    return update.child_by_field_name("left") or update.child_by_field_name("argument") or update


def _watch_update(unit: Unit, update: Node) -> list[Edit]:
    """Marks the load in `x[i] += y`, `++*p` or `x[i] = max(x[i], y)`, so that a missing atomic can lose it."""
    target = inner = _target(update)
    while inner.type == "parenthesized_expression" and inner.named_children:
        inner = inner.named_children[0]
    if update.has_error or inner.type not in ("subscript_expression", "pointer_expression"):
        return []
    loads = [target]
    if syntax.text(update.child_by_field_name("operator")) == "=":
        loads = [node for node in syntax.walk(update) if node != target and node.text == target.text]
    return [syntax.replace(load, f"kg::updating({unit.text_of(load)}).target") for load in loads[:1]]
