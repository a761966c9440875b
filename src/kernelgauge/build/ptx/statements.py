"""Find the `asm` statements in preprocessed C++, and put C++ in their place."""

import re
from collections.abc import Iterator

from kernelgauge.build.ptx.program import translate_program, unsupported

KEYWORDS = frozenset({"asm", "__asm__", "__asm"})

_STRING = r"""R"(?P<fence>\w*)\((?P<raw>.*?)\)(?P=fence)"|"(?P<text>(?:\\.|[^"\\\n])*)\""""
_LITERAL = rf"{_STRING}|'(?:\\.|[^'\\\n]){{1,4}}'"
_OPENING = re.compile(rf"{_LITERAL}|\b(?P<asm>{'|'.join(KEYWORDS)})\b[\w\s]*\(", re.DOTALL)
_TOKEN = re.compile(rf"{_LITERAL}|[():,]", re.DOTALL)
_OPERAND = re.compile(r'\s*"(?P<use>[=+]?)&?[a-zA-Z]"\s*(?P<value>\(.*\))\s*', re.DOTALL)


def translate(source: str) -> str:
    pieces, done = [], 0
    for opening in _OPENING.finditer(source):
        if opening["asm"] and opening.start() >= done:
            sections, end = _sections(source, opening.end())
            template = "".join(_strings(sections[0][0]))
            if len(sections) > 1 or not template.isidentifier():  # or it gives a declaration its linker's name
                pieces += [source[done : opening.start()], _statement(template, sections[1:3])]
                done = end
    return "".join([*pieces, source[done:]])


def _sections(source: str, start: int) -> tuple[list[list[str]], int]:
    """What the colons divide, each divided at its commas; and where the closing parenthesis ends."""
    sections: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.finditer(source, start):
        if depth == 0 and token[0] in (")", ":", ","):
            sections[-1].append(source[start : token.start()])
            start = token.end()
            if token[0] == ")":
                return sections, start
            if token[0] == ":":
                sections.append([])
        else:
            depth += (token[0] == "(") - (token[0] == ")")
    return [[""]], len(source)


def _strings(code: str) -> Iterator[str]:
    for found in re.finditer(_STRING, code, re.DOTALL):
        yield found["raw"] or re.sub(r"\\(.)", lambda escape: _unescaped(escape[1]), found["text"] or "")


def _unescaped(letter: str) -> str:
    return {"n": "\n", "t": " ", "r": " "}.get(letter, letter)


def _statement(template: str, sections: list[list[str]]) -> str:
    """Each operand is evaluated once, and the outputs are written last, so one variable may be both."""
    before, after = [], []
    operands = [each for section in sections for each in section if each.strip()]
    for number, operand in enumerate(operands):
        if not (found := _OPERAND.fullmatch(operand)):
            return unsupported("with named operands")
        value = found["value"]
        if found["use"]:
            before.append(f"auto& kg_output{number} = {value};")
            after.append(f"kg::ptx::assign(kg_output{number}, kg_operand{number});")
            value = f"kg_output{number}"
        initial = "kg_undefined" if found["use"] == "=" else f"kg::ptx::bits({value})"
        before.append(f"kg::ptx::Bits kg_operand{number} = {initial};")
    return f"do {{ {' '.join(before)} {translate_program(template)} {' '.join(after)} }} while (0)"
