"""A source whose kernels return at once. It is done in the text, so it needs nothing of the solution's process."""

import ast
import re

from kernelgauge.task.source import parse_python

_GLOBAL = re.compile(r"^(?P<before>.*?)__global__|__global__", re.MULTILINE)
_IN_A_COMMENT = re.compile(r"(?!.*\\n).*(//|/\*(?!.*\*/))|\s*(#(?!\s*define)|\* )")
# Within a kernel's head. A quote or an escaped line end means that Python is still to piece it together.
_TOKEN = re.compile(r"//(?:(?!\\n).)*$|/\*[\s\S]*?\*/|\\\n|\\n|\{+|[();\"'\n]", re.MULTILINE)
_ONLY_IN_TRITON = re.compile(r"program_id|store|atomic_\w+")


def emptied(source: str) -> str | None:
    """None if it may hold a kernel that this would miss."""
    bodies = set()
    for found in _GLOBAL.finditer(source):
        before = found["before"] or ""
        if not _IN_A_COMMENT.match(before):
            if (body := _body_after(source, found.end(), in_macro="define" in before)) is None:
                return None
            bodies |= {body} - {0}
    for place in sorted(bodies, reverse=True):
        source = f"{source[:place]} return;{source[place:]}"
    return _without_triton(source)


def _body_after(source: str, start: int, *, in_macro: bool) -> int | None:
    """Just past its brace; 0 if it is only declared."""
    depth = groups = 0
    for token in _TOKEN.finditer(source, start):
        depth, groups = depth + (token[0] == "(") - (token[0] == ")"), groups + (token[0] == ")")
        if token[0] in ('"', "'", "\\n") or (token[0] == "\n" and in_macro) or depth < 0:
            return None
        if not depth and token[0][0] in "{;" and groups:
            return token.end() * (token[0] != ";")
    return None


def _without_triton(source: str) -> str | None:
    try:
        nodes = list(ast.walk(parse_python(source, "solution")))
    except SyntaxError:  # it is C++
        return source
    strings = (each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str))
    if any(re.search(r"\bdef\b", each) and re.search(r"\bjit\b|\btl\.", each) for each in strings):
        return None
    lines = source.encode().splitlines(keepends=True)
    for first in (each.body[0] for each in nodes if isinstance(each, ast.FunctionDef) and _is_a_kernel(each)):
        before, rest = lines[first.lineno - 1][: first.col_offset], lines[first.lineno - 1][first.col_offset :]
        lines[first.lineno - 1] = before + (b"return; " if before.strip() else b"return\n" + before) + rest
    return b"".join(lines).decode()


def _is_a_kernel(function: ast.FunctionDef) -> bool:
    """By its decorator, or, since that may be renamed or applied later, by what it calls."""
    if any(re.search(r"(?<!torch\.)\bjit\b", ast.unparse(each)) for each in function.decorator_list):
        return True
    inside = [node for statement in function.body for node in ast.walk(statement)]
    called = (ast.unparse(each.func).rpartition(".")[2] for each in inside if isinstance(each, ast.Call))
    return not any(isinstance(each, ast.FunctionDef) for each in inside) and any(map(_ONLY_IN_TRITON.fullmatch, called))
