"""What the rules may know about a function: enough of its types to tell data from indices."""

import re
from dataclasses import dataclass
from typing import Literal

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.unit import Function, Unit

Kind = Literal["float", "int"]

_INT_TYPE = re.compile(r"\b(u?int\d*(_t)?|long|short|unsigned|s?size_t|ptrdiff_t|char|bool|dim3|[iI]ndex\w*)\b")
_FLOAT_LITERAL = re.compile(r"(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?f?", re.IGNORECASE)
_INT_LITERAL = re.compile(r"([-+]?(?:0x[\da-f]{1,16}|\d{1,20}))[ul]*", re.IGNORECASE)
_FLOAT_CONSTANT = re.compile(r"INFINITY|NAN|HUGE_VALF?|(FLT|DBL|M|CUDART)_\w+")
_INT_METHODS = {"size", "numel", "dim", "stride"}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass(frozen=True)
class Variable:
    kind: Kind | None
    form: Literal["value", "pointer", "array"]
    vector: bool  # such as float4
    shared: bool
    parameter: bool
    is_fixed: bool  # a constexpr, a global, or a parameter other than the data that a helper is given
    type: str
    value: Node | None

    @property
    def is_global_floats(self) -> bool:
        return self.kind == "float" and self.form == "pointer" and not self.vector and not self.shared


def field(node: Node, name: str) -> Node:
    """The child of that name; the node itself where the grammar lets it be missing."""
    return node.child_by_field_name(name) or node


def operator_of(node: Node) -> str:
    operator = node.child_by_field_name("operator")
    return operator.type if operator else ""  # a token's type is its text, and is quicker to get


def unwrapped(node: Node) -> Node:
    while node.type in ("parenthesized_expression", "condition_clause") and node.named_children:
        node = node.named_children[-1]
    return node


def arguments_of(call: Node) -> list[Node]:
    return [child for child in field(call, "arguments").named_children if child.type != "comment"]


def callee_of(node: Node) -> str:
    """`max` for `std::max<float>(...)`; empty for anything but a call."""
    if node.type != "call_expression":
        return ""
    return re.split(r"::|\.", re.sub(r"<.*>", "", syntax.text(field(node, "function")), flags=re.DOTALL))[-1].strip()


def float_literal(node: Node) -> float | None:
    text = syntax.text(node)
    is_float = node.type == "number_literal" and _FLOAT_LITERAL.fullmatch(text.lstrip("+-"))
    return float(text.rstrip("fF")) if is_float else None


def number(text: str) -> float | None:
    """The value of a literal of either kind."""
    if found := _INT_LITERAL.fullmatch(text):
        return int(found[1], 16 if "x" in text.lower() else 10)
    return float(text.rstrip("fF")) if _FLOAT_LITERAL.fullmatch(text.lstrip("+-")) else None


class Scope:
    def __init__(self, unit: Unit, function: Function) -> None:
        self.unit = unit
        self.function = function
        self.variables: dict[str, Variable] = {}
        self._kinds: dict[int, Kind | None] = {}
        self.nodes = list(syntax.walk(function.node))
        self.code = unit.code_of(function.body).decode(errors="replace")  # the body, without its comments
        for node in [*(item for item in unit.items() if item.type == "declaration"), *self.nodes]:
            if node.type in ("declaration", "parameter_declaration", "optional_parameter_declaration"):
                self._declare(node)
        self._kinds.clear()  # those were worked out before every name was known

    def text(self, node: Node) -> str:
        return self.unit.text_of(node)

    def variable(self, node: Node) -> Variable | None:
        """The variable that an expression such as `tile[i][j]` reads."""
        while node.type in ("subscript_expression", "pointer_expression"):
            node = unwrapped(field(node, "argument"))
        return self.variables.get(syntax.text(node))

    def sizes(self) -> list[str]:
        """The integer parameters, in their order."""
        values = {name: each for name, each in self.variables.items() if each.parameter and each.form == "value"}
        return [name for name, each in values.items() if each.kind == "int"]

    def definition(self, node: Node) -> Node:
        """What a name was first set to; any other expression as it is."""
        node = unwrapped(node)
        variable = self.variables.get(syntax.text(node))
        return unwrapped(variable.value) if variable and variable.value else node

    def sources(self, node: Node) -> set[str]:
        """The names in an expression, and in what those were first set to."""
        names = syntax.names_in(node.text or b"")
        pending = list(names)
        while pending:
            if (variable := self.variables.get(pending.pop())) and variable.value:
                new = syntax.names_in(variable.value.text or b"") - names
                names |= new
                pending += new
        return names

    def kind(self, node: Node) -> Kind | None:
        """Pointers count as integers: arithmetic on them is indexing."""
        if node.id not in self._kinds:
            self._kinds[node.id] = self._kind(unwrapped(node))
        return self._kinds[node.id]

    def _kind(self, node: Node) -> Kind | None:
        text = syntax.text(node)
        match node.type:
            case "number_literal":
                return "int" if float_literal(node) is None else "float"
            case "identifier":
                return self._kind_of_name(text)
            case "subscript_expression" | "pointer_expression":
                variable = self.variable(node)
                return "int" if operator_of(node) == "&" else variable.kind if variable else None
            case "field_expression" | "unary_expression" | "update_expression":
                return self.kind(field(node, "argument"))
            case "cast_expression":
                return _kind_of_type(syntax.text(field(node, "type")))
            case "binary_expression" if operator_of(node) in (*COMPARISONS, "&&", "||"):
                return "int"
            case "binary_expression":
                return self._widest([field(node, "left"), field(node, "right")])
            case "conditional_expression":
                return self._widest([field(node, "consequence"), field(node, "alternative")])
            case "call_expression":
                return self._kind_of_call(node)
        return "int" if node.type == "sizeof_expression" else None

    def compares(self, node: Node) -> Kind | None:
        """The kind of the values that a comparison compares; None for any other expression."""
        node = unwrapped(node)
        if node.type != "binary_expression" or operator_of(node) not in COMPARISONS:
            return None
        return self._widest([field(node, "left"), field(node, "right")])

    def _kind_of_name(self, name: str) -> Kind | None:
        if variable := self.variables.get(name):
            return variable.kind if variable.form == "value" else "int"
        if _FLOAT_CONSTANT.fullmatch(name):
            return "float"
        if found := re.search(rb"#\s*define\s+%s\s+(.*)" % re.escape(name).encode(), self.unit.code):
            return "float" if _FLOAT_LITERAL.search(found[1].decode(errors="replace")) else "int"
        # What is left undeclared is a template's parameter, which is a size, or a builtin.
        return "int"

    def _kind_of_call(self, call: Node) -> Kind | None:
        name, function = callee_of(call), syntax.text(field(call, "function"))
        if name.endswith("_cast"):
            return _kind_of_type(function.partition("<")[2])
        if name in _INT_METHODS or _INT_TYPE.fullmatch(name):
            return "int"
        if name in ("min", "max", "abs") or name.startswith("__shfl"):
            return self._widest(arguments_of(call)[1:2] if name.startswith("__shfl") else arguments_of(call)) or "float"
        defined = next((each for each in self.unit.functions if each.name == name), None)
        return _kind_of_type(syntax.text(field(defined.node, "type"))) if defined else "float"

    def _widest(self, nodes: list[Node]) -> Kind | None:
        kinds = [self.kind(node) for node in nodes]
        return "float" if "float" in kinds else "int" if "int" in kinds else None

    def _declare(self, declaration: Node) -> None:
        type_text = syntax.text(field(declaration, "type"))
        is_local = self.function.node.start_byte <= declaration.start_byte < self.function.node.end_byte
        is_parameter = declaration.type != "declaration"
        is_constant = not is_local or "constexpr" in syntax.text(declaration)
        shared = b"__shared__" in self.unit.code_of(declaration)
        for declarator in declaration.children_by_field_name("declarator"):
            name = syntax.declared_name(declarator)
            if name is None:
                continue
            layers = [node.type for node in syntax.ancestors(name) if node.start_byte >= declarator.start_byte]
            value = declarator.child_by_field_name("value")
            kind = _kind_of_type(type_text) if type_text != "auto" else self.kind(value) if value else None
            self.variables[syntax.text(name)] = Variable(
                kind,
                "array" if "array_declarator" in layers else "pointer" if "pointer_declarator" in layers else "value",
                vector=type_text.endswith(("2", "3", "4")),
                shared=shared,
                parameter=is_parameter,
                is_fixed=is_constant or (is_parameter and (kind == "int" or self.function.is_kernel)),
                type=type_text,
                value=value,
            )


def _kind_of_type(text: str) -> Kind:
    """Any other name, such as `scalar_t`, `T` or `float4`, stands for the data."""
    return "int" if _INT_TYPE.search(text) or "*" in text else "float"
