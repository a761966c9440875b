"""Rewrite `kernel<<<...>>>(...)` as plain C++. This works on tokens, since launches stand inside macros too."""

import re

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit

_OPEN = re.compile(rb"(?<!operator)<<[ \t]*<")
_BRACKET_OR_CLOSE = re.compile(rb"[()\[\]{};]|>>[ \t]*>(?=[\s\\]*\()")
_OPENERS = {ord(">"): ord("<"), ord(")"): ord("("), ord("]"): ord("[")}
_NAME_BYTES = re.compile(rb"\w")
_BLANKS = b" \t\n\\"


def rewrite_launches(source: bytes) -> bytes:
    code = syntax.code_only(source)
    edits = []
    for opening in _OPEN.finditer(code):
        if closing := _closing(code, opening.end()):
            configuration = source[opening.end() : closing.start()].decode(errors="replace")
            edits.append(
                syntax.insert(_callee_start(code, opening.start()), f"kg::configure({configuration}) ? (void)0 : ")
            )
            edits.append(Edit(opening.start(), closing.end(), ""))
    return syntax.apply(source, edits)


def _closing(code: bytes, start: int) -> re.Match[bytes] | None:
    depth = 0
    for token in _BRACKET_OR_CLOSE.finditer(code, start):
        depth += (token[0] in b"([{") - (token[0] in b")]}")
        if depth < 0 or token[0] == b";":
            return None
        if depth == 0 and token[0].startswith(b">"):
            return token
    return None


def _callee_start(code: bytes, end: int) -> int:
    """Step back over something like `space::name##suffix<float, 4>`."""
    while True:
        end = _skip_blanks(code, end)
        if end and code[end - 1] in _OPENERS:
            parenthesised = code[end - 1] == ord(")")
            end = _opening(code, end - 1)
            if parenthesised:
                return end
            continue
        while end and _NAME_BYTES.match(code, end - 1):
            end -= 1
        before = _skip_blanks(code, end)
        if code[max(0, before - 2) : before] not in (b"::", b"##"):
            return end
        end = before - 2


def _skip_blanks(code: bytes, end: int) -> int:
    while end and code[end - 1] in _BLANKS:
        end -= 1
    return end


def _opening(code: bytes, position: int) -> int:
    closer, depth = code[position], 1
    while position and depth:
        position -= 1
        if code[position] == ord(")") != closer:  # a comparison in parentheses is no angle bracket
            position = _opening(code, position)
        else:
            depth += (code[position] == closer) - (code[position] == _OPENERS[closer])
    return position
