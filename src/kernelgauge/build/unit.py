"""A CUDA translation unit: which of its functions run where."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from kernelgauge.build import syntax

SPACES = {"__global__", "__device__", "__host__", "__constant__", "__shared__"}

# The grammar knows these only in some positions. Hidden from it, they can't derail the tree.
_ATTRIBUTES = re.compile(
    rb"\b(?:__launch_bounds__|__align__|__cluster_dims__|__maxnreg__|__builtin_align__|_Pragma)\s*\((?:[^()]|\([^()]*\))*\)"
    rb"|\b(?:__global__|__device__|__host__|__constant__|__shared__|__forceinline__|__noinline__|__inline__"
    rb"|__grid_constant__|__restrict__|__restrict)\b"
    rb"|^[ \t]*#[ \t]*pragma(?:\\\n|[^\n])*",
    re.MULTILINE,
)
_PARENTHESIS = re.compile(rb"[()]")
_SPECIFIERS = SPACES | {"__forceinline__", "__inline__", "__noinline__", "inline", "static", "__restrict__"}
_CONTAINERS = ("namespace_definition", "linkage_specification", "declaration_list", "translation_unit")


@dataclass(frozen=True)
class Function:
    node: Node
    body: Node
    name: str
    head: str  # all that stands before the body, qualifiers included
    spaces: frozenset[str]

    @property
    def is_kernel(self) -> bool:
        return "__global__" in self.spaces

    @property
    def runs_on_device(self) -> bool:
        return bool(self.spaces & {"__global__", "__device__"})

    @property
    def is_device_only(self) -> bool:
        return self.runs_on_device and "__host__" not in self.spaces and "constexpr" not in self.head


class Unit:
    def __init__(self, source: str) -> None:
        self.source = source.encode(errors="replace")
        self.code = syntax.code_only(self.source)
        self.macros = syntax.macros_in(self.code)
        self._hidden = self._find_attributes()
        visible = bytearray(self.source)
        for start, end in self._hidden.items():
            visible[start:end] = re.sub(rb"[^\n]", b" ", self.source[start:end])
        for start, end in self._statements_given_to_macros():
            visible[start:end] = re.sub(rb"[^\n]", b" ", self.source[start:end])
            if not re.match(rb"\s*[;{),]", self.code[end + 1 : end + 200]):  # it is a whole statement: `NAME( );`
                visible[self.code.index(b";", start)], visible[end] = b");"
        self.root = syntax.parse(bytes(visible))
        self._hidden_by_end = {end: start for start, end in self._hidden.items()}

    def _find_attributes(self) -> dict[int, int]:
        found = list(_ATTRIBUTES.finditer(self.code))
        # So are macros that stand for qualifiers, as in `#define DEVICE __device__ __forceinline__`.
        if qualifiers := [name for name, used in self.macros.items() if used and used <= _SPECIFIERS]:
            found += re.finditer(rb"\b(?:%s)\b" % "|".join(qualifiers).encode(), self.code)
        return {each.start(): each.end() for each in found if not self._in_directive(each.start())}

    def _statements_given_to_macros(self) -> Iterator[tuple[int, int]]:
        """No grammar has those as arguments, and the tree would lose the functions that follow."""
        for call in re.finditer(rb"\b(%s)\s*\(" % "|".join(self.macros).encode(), self.code) if self.macros else []:
            depth = 1
            for token in _PARENTHESIS.finditer(self.code, call.end()):
                depth += 1 if token[0] == b"(" else -1
                if not depth:
                    arguments = self.code[call.end() : token.start()]
                    is_plain = b";" in arguments and not re.search(rb"\[[&=]?\]|__shared__", arguments)
                    if is_plain and not self._in_directive(call.start()):
                        yield call.end(), token.start()
                    break

    def _in_directive(self, offset: int) -> bool:
        start = self.code.rfind(b"\n", 0, offset) + 1
        while start >= 2 and self.code[start - 2] == ord("\\"):
            start = self.code.rfind(b"\n", 0, start - 1) + 1
        return self.code[start:offset].lstrip().startswith(b"#")

    def start_of(self, node: Node) -> int:
        """Where the node starts, counting the qualifiers before it that the tree doesn't show."""
        if node.parent and node.parent.type == "linkage_specification":  # `extern "C"` before one declaration
            node = node.parent
        start = position = node.start_byte
        while True:
            if position in self._hidden_by_end:
                start = position = self._hidden_by_end[position]
            elif position and self.code[position - 1 : position].isspace():
                position -= 1
            else:
                return start

    def code_of(self, node: Node, end: int | None = None) -> bytes:
        return self.code[self.start_of(node) : node.end_byte if end is None else end]

    def text_of(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def names_of(self, code: bytes) -> set[str]:
        """The names in the code, and in the macros that it uses."""
        names = syntax.names_in(code)
        pending = list(names)
        while pending:
            new = self.macros.get(pending.pop(), set()) - names
            names |= new
            pending += new
        return names

    @functools.cached_property
    def functions(self) -> list[Function]:
        found, pending = [], [self.root]
        while pending:
            node = pending.pop()
            body = node.child_by_field_name("body") if node.type == "function_definition" else None
            if body is None:
                pending.extend(reversed(node.named_children))
                continue
            head = self.code_of(node, body.start_byte)
            name = syntax.text(syntax.declared_name(node.child_by_field_name("declarator")))
            found.append(
                Function(node, body, name, head.decode(errors="replace"), frozenset(self.names_of(head) & SPACES))
            )
        return found

    def items(self) -> Iterator[Node]:
        """The declarations at file and namespace scope, in every branch of the preprocessor."""
        pending = [self.root]
        while pending:
            node = pending.pop()
            if node.type in _CONTAINERS or node.type.startswith(("preproc_if", "preproc_el")):
                labels = [node.child_by_field_name(field) for field in ("name", "condition", "value")]
                pending.extend(child for child in reversed(node.named_children) if child not in labels)
            elif node.type != "comment" and not node.type.startswith("preproc_"):
                yield node
