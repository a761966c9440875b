"""The host's share of a CUDA source: kernels become stubs, and device functions lose their bodies."""

from kernelgauge.build import includes, syntax
from kernelgauge.build.launches import rewrite_launches
from kernelgauge.build.syntax import Edit
from kernelgauge.build.unit import Function, Unit

STUB_TAG = "kg_stub"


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
    return rewrite_launches(syntax.apply(unit.source, edits)).decode(errors="replace")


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
