"""The host's share of a CUDA source: kernels become stubs, and device functions lose their bodies."""

import re

from tree_sitter import Node

from kernelgauge.build import includes, syntax
from kernelgauge.build.device_part import declared_names
from kernelgauge.build.launches import rewrite_launches
from kernelgauge.build.syntax import Edit
from kernelgauge.build.unit import Function, Unit

STUB_TAG = "kg_stub"
_DEVICE_LIBRARIES = {"cub", "cooperative_groups"}
_GROUPS_ALIAS = re.compile(rb"namespace\s+(\w+)\s*=\s*cooperative_groups")


def host_part(unit: Unit) -> str:
    edits = includes.drop_supplied(unit.source, standard_too=False)
    for function in unit.functions:
        if function.is_kernel:
            edits += _stub(unit, function)
        elif function.is_device_only:
            initialisers = [child for child in function.node.children if child.type == "field_initializer_list"]
            start = (initialisers[0] if initialisers else function.body).start_byte
            edits.append(syntax.overwrite(unit.source, start, function.body.end_byte, "{}"))
    for item in unit.items():
        if item.type == "declaration" and b"__shared__" in unit.code_of(item):
            edits.append(syntax.overwrite(unit.source, unit.start_of(item), item.end_byte))
    edits += [syntax.overwrite(unit.source, unit.start_of(item), item.end_byte) for item in _for_the_device_only(unit)]
    return _as_cpp(unit, edits)


def uncut_host_part(unit: Unit) -> str:
    return _as_cpp(unit, includes.drop_supplied(unit.source, standard_too=False))


def _as_cpp(unit: Unit, edits: list[Edit]) -> str:
    # nvcc defines this for host code too. We can't, or CUDA's own headers would take g++ for nvcc.
    edits += [Edit(*found.span(), "KG_CUDACC") for found in re.finditer(rb"\b__CUDACC__\b", unit.code)]
    return rewrite_launches(syntax.apply(unit.source, edits)).decode(errors="replace")


def _for_the_device_only(unit: Unit) -> list[Node]:
    """Types and device functions that are built on a library which only the device's compiler can read."""
    if not _DEVICE_LIBRARIES & syntax.names_in(unit.code):
        return []
    code = bytearray(unit.code)
    for body in (function.body for function in unit.functions if function.is_device_only):
        code[body.start_byte : body.end_byte] = bytes(body.end_byte - body.start_byte)
    needed = {
        function.node.end_byte for function in unit.functions if function.is_kernel or not function.runs_on_device
    }
    rest = [item for item in unit.items() if item.end_byte not in needed and item.type != "namespace_alias_definition"]
    names = _DEVICE_LIBRARIES | {alias.decode() for alias in _GROUPS_ALIAS.findall(unit.code)}
    found = []
    for item in rest:  # in order, since a name is declared before it is used
        if (
            unit.names_of(bytes(code[item.start_byte : item.end_byte])) & names
            and b"using namespace" not in (item.text or b"")[:16]
        ):
            found.append(item)
            names |= declared_names(item)
    return found


def _stub(unit: Unit, kernel: Function) -> list[Edit]:
    """The local type's name spells out the kernel and its template arguments, for the device build to instantiate."""
    declarator = kernel.node.child_by_field_name("declarator")
    parameters = declarator.child_by_field_name("parameters") if declarator else None
    edits = []
    arguments: list[str] = []
    for parameter in parameters.named_children if parameters else []:
        if not parameter.type.endswith("parameter_declaration") or syntax.text(parameter) == "void":
            continue
        name = syntax.text(syntax.declared_name(parameter.child_by_field_name("declarator")))
        if not name:
            name = f"kg_unnamed_{len(arguments)}"
            default = next((child.start_byte for child in parameter.children if child.type == "="), None)
            edits.append(syntax.insert(default or parameter.end_byte, f" {name} "))
        arguments.append(name + "..." * parameter.type.startswith("variadic"))
    body = f"{{ struct {STUB_TAG} {{}}; kg::launch<{STUB_TAG}>({', '.join(arguments)}); }}"
    return [*edits, syntax.overwrite(unit.source, kernel.body.start_byte, kernel.body.end_byte, body)]
