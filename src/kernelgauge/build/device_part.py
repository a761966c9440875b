"""The device's share of a CUDA source: its kernels, and whatever they reach by name."""

from collections.abc import Iterable

from tree_sitter import Node

from kernelgauge.build import includes, syntax
from kernelgauge.build.unit import SPACES, Unit

_DEVICE_SPACES = SPACES - {"__host__"}
_HOST_NAMESPACES = {"py", "pybind11", "indexing", "chrono"}
_TYPES = ("struct_specifier", "class_specifier", "union_specifier", "enum_specifier")


def device_part(unit: Unit, kernels: Iterable[str]) -> str:
    """`kernels` are the expressions to instantiate. Their template arguments may name types too."""
    host_only = [f.node for f in unit.functions if not f.runs_on_device and "constexpr" not in f.head]
    needed = unit.names_of(" ".join(kernels).encode())
    dropped, undecided = [], []
    for item in unit.items():
        inner = _under_template(item)
        used = unit.names_of(unit.code_of(item))
        if inner in host_only:
            dropped.append(item)
        elif used & _DEVICE_SPACES or ("using namespace" in syntax.text(item)[:16] and not used & _HOST_NAMESPACES):
            needed |= used
        else:
            undecided.append((item, declared_names(item), used))
    while reached := [entry for entry in undecided if entry[1] & needed]:
        needed.update(*(used for _, _, used in reached))
        undecided = [entry for entry in undecided if entry not in reached]
    dropped += [item for item, _, _ in undecided]
    edits = [syntax.overwrite(unit.source, unit.start_of(item), item.end_byte) for item in dropped]
    edits += includes.drop_supplied(unit.source, standard_too=True)
    return syntax.apply(unit.source, edits).decode(errors="replace")


def device_variables(unit: Unit) -> list[str]:
    """The file's `__device__` and `__constant__` variables, which host code may copy to by name."""
    names = []
    for item in unit.root.named_children:
        used = unit.names_of(unit.code_of(item)) if item.type == "declaration" else set()
        if used & {"__device__", "__constant__"} and not used & {"const", "constexpr", "__shared__"}:
            variables = [each for each in item.children_by_field_name("declarator") if not _is_function(each)]
            names += [syntax.text(syntax.declared_name(each)) for each in variables]
    return names


def defined_names(unit: Unit) -> set[str]:
    """What it defines at file scope. Not what it only declares, nor a function that another file could call."""
    names = set()
    for item in unit.items():
        inner, used = _under_template(item), syntax.names_in(unit.code_of(item).partition(b"{")[0])
        if inner.type == "function_definition":
            is_anonymous = any(
                each.type == "namespace_definition" and not each.child_by_field_name("name")
                for each in syntax.ancestors(item)
            )
            if not (is_anonymous or inner != item or used & {"static", "inline", "__device__", "__global__"}):
                continue
        elif "extern" in used or (
            inner.type == "declaration" and _is_function(inner) and b"=" not in unit.code_of(item)
        ):
            continue
        if inner.type != "using_declaration":
            names |= declared_names(item)
    return {name for name in names if name.isidentifier()}


def _is_function(declarator: Node) -> bool:
    return any(node.type == "function_declarator" for node in syntax.walk(declarator))


def _under_template(item: Node) -> Node:
    while item.type == "template_declaration" and item.named_children:
        item = item.named_children[-1]
    return item


def declared_names(item: Node) -> set[str]:
    item = _under_template(item)
    names = [syntax.declared_name(each) for each in item.children_by_field_name("declarator")]
    for holder in (item, item.child_by_field_name("type")):
        if holder and (holder == item or (holder.type in _TYPES and holder.child_by_field_name("body"))):
            names.append(syntax.declared_name(holder.child_by_field_name("name")))
            names += [node.child_by_field_name("name") for node in syntax.walk(holder) if node.type == "enumerator"]
    if item.type == "using_declaration":
        names.append(item.named_children[-1])
    return {syntax.text(name).rpartition("::")[2] for name in names if name}
