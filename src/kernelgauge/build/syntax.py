"""CUDA source as a syntax tree, and edits to it. Offsets count bytes of UTF-8."""

import functools
import re
from collections.abc import Container, Iterable, Iterator

import tree_sitter_cuda
from msgspec import Struct
from tree_sitter import Language, Node, Parser

LOOPS = ("for_statement", "while_statement", "do_statement")

_COMMENT_OR_STRING = re.compile(
    rb"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n]){1,4}'""", re.DOTALL
)
_NAME = re.compile(rb"\b[A-Za-z_]\w*")
_NOT_NEWLINE = bytes(10 if byte == 10 else 32 for byte in range(256))
_MACRO = re.compile(rb"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:\\\n|[^\n])*)", re.MULTILINE)
_DIRECTIVE = re.compile(rb"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_SCOPE = re.compile(rb"\b(namespace|enum(?!\s+class)|extern)\b[^;(){}]*\{|[(){}]")
_TEMPLATE_PARTS = re.compile(rb"\btemplate\s*<[^<>]*>|::value\b")
_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}"}


class Edit(Struct, frozen=True, array_like=True):
    start: int
    end: int
    text: str


@functools.cache
def _language() -> Language:
    return Language(tree_sitter_cuda.language())


def parse(source: bytes) -> Node:
    return Parser(_language()).parse(source).root_node


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def walk(node: Node) -> Iterator[Node]:
    """The node and its named descendants, in source order."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(reversed(current.named_children))


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def enclosing(node: Node, types: Container[str]) -> Node | None:
    """The nearest ancestor of one of these types."""
    return next((each for each in ancestors(node) if each.type in types), None)


def declared_name(declarator: Node | None) -> Node | None:
    """The name inside a declarator such as `*const rows[4] = ...`."""
    while declarator and not declarator.type.endswith(("identifier", "operator_name", "primitive_type")):
        inner = declarator.child_by_field_name("declarator") or declarator.child_by_field_name("name")
        declarator = inner or (declarator.named_children[-1] if declarator.named_children else None)
    return declarator


def declared_names(declaration: Node) -> list[str]:
    return [text(declared_name(each)) for each in declaration.children_by_field_name("declarator")]


def replace(node: Node, new_text: str) -> Edit:
    return Edit(node.start_byte, node.end_byte, new_text)


def insert(offset: int, new_text: str) -> Edit:
    return Edit(offset, offset, new_text)


def overwrite(source: bytes, start: int, end: int, new_text: str = "") -> Edit:
    """An edit that leaves later lines at their numbers, so that a compiler's messages still point at the source."""
    return Edit(start, end, new_text + "\n" * max(0, source.count(b"\n", start, end) - new_text.count("\n")))


def apply(source: bytes, edits: Iterable[Edit]) -> bytes:
    """An edit that starts inside an earlier one is dropped with the text that it was to change."""
    pieces, done = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end != edit.start, -edit.end)):
        if edit.start >= done:
            pieces += [source[done : edit.start], edit.text.encode()]
            done = edit.end
    return b"".join([*pieces, source[done:]])


def code_only(source: bytes) -> bytes:
    """The source with its comments and strings turned to spaces, byte for byte."""
    return _COMMENT_OR_STRING.sub(lambda found: found[0].translate(_NOT_NEWLINE), source)


def names_in(code: bytes) -> set[str]:
    return {name.decode() for name in _NAME.findall(code)}


def names_used(source: str) -> set[str]:
    """Outside its comments and strings."""
    return names_in(code_only(source.encode(errors="replace")))


def macros_in(code: bytes) -> dict[str, set[str]]:
    """Each macro, with the names that its definitions use."""
    macros: dict[str, set[str]] = {}
    for found in _MACRO.finditer(code):
        macros.setdefault(found[1].decode(), set()).update(names_in(found[2]))
    return macros


def outer_names(code: bytes, *, in_namespaces: bool = True) -> set[str]:
    """Its macros, and the names outside its functions, classes and parameters: all that it could declare for others."""
    plain = _TEMPLATE_PARTS.sub(b" ", _DIRECTIVE.sub(b"", code))
    outside, hiding, depth, start = [], [], 0, 0
    for token in _SCOPE.finditer(plain):
        if not depth:
            outside.append(plain[start : token.end() if in_namespaces else token.start()])
        start = token.end()
        if token[0] not in (b")", b"}"):
            hiding.append(not token[1] or (token[1] == b"namespace" and not in_namespaces))
            depth += hiding[-1]
        elif hiding:
            depth -= hiding.pop()
    return names_in(b" ".join([*outside, plain[start:] * (not depth)])) | set(macros_in(code))


def open_conditions(code: bytes, offset: int) -> int:
    """How many `#if`s stand around this place."""
    directives = re.findall(rb"(?m)^[ \t]*#[ \t]*(if|endif)", code[:offset])
    return directives.count(b"if") - directives.count(b"endif")


def unmatched_bracket(source: bytes) -> tuple[str, int] | None:
    """The bracket and its line. None too where the preprocessor or a raw string could make them match."""
    code = code_only(source)
    if b'R"' in source or b"'" in code or b'"' in code or re.search(rb"(?m)^[ \t]*#[ \t]*if", code):
        return None
    if any(_first_unmatched(found[0]) is not None for found in _DIRECTIVE.finditer(code)):
        return None
    offset = _first_unmatched(code)
    return None if offset is None else (chr(code[offset]), code.count(b"\n", 0, offset) + 1)


def _first_unmatched(code: bytes) -> int | None:
    opened: list[re.Match[bytes]] = []
    for token in re.finditer(rb"[][(){}]", code):
        if token[0] in _CLOSERS:
            opened.append(token)
        elif not opened or (opened[-1][0] == b"{" and token[0] != b"}"):
            return token.start()
        elif _CLOSERS[(opener := opened.pop())[0]] != token[0]:
            return opener.start()
    return opened[-1].start() if opened else None
