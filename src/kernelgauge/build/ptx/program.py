"""The text of one `asm` statement: its scopes, registers, labels and predicates."""

import re

from kernelgauge.build.ptx.instructions import translate_instruction
from kernelgauge.build.ptx.operands import NAME, Instruction, Registers, UnknownPtxError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PART = re.compile(
    rf"(?P<brace>[{{}}])|(?P<label>{NAME})\s*:(?!:)|\.reg\s*\.(?P<type>\w+)\s+(?P<names>[^;.]+);"
    rf"|(?:@\s*(?P<guard>!?\s*(?:%\d+|{NAME}))\s+)?(?P<opcode>[^\s;\[{{%]+)(?P<operands>[^;]*);?"
)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|[^,])+")


def unsupported(name: str) -> str:
    """Says so only if a thread gets there: many solutions keep wgmma or bulk copies for some of their shapes."""
    printable = re.sub(r"[^\w.:% ]", "", name)
    return f'kg_unsupported("{printable}")'


def translate_program(template: str) -> str:
    parts = list(_PART.finditer(_COMMENT.sub(" ", template).replace("%%", "%").replace("%=", "")))
    labels = [part["label"] for part in parts if part["label"]]
    if len(set(labels)) < len(labels):
        return f"{unsupported('with two labels of one name')};"
    registers = Registers()
    lines = []
    for part in parts:
        if part["brace"] == "{":
            registers.open_scope()
        elif part["brace"]:
            registers.close_scope()
        elif part["label"]:
            lines.append(f"kg_label{labels.index(part['label'])}:;")
        elif part["names"]:
            registers.declare(part["names"], is_predicate=part["type"] == "pred")
        else:
            lines.append(_guarded(part, registers, labels))
    # All is declared first, since a jump may not pass a declaration.
    local_labels = "".join(f"__label__ kg_label{number}; " for number in range(len(labels)))
    return f"{{ {local_labels}{registers.declarations()} {' '.join(lines)} }}"


def _guarded(part: re.Match[str], registers: Registers, labels: list[str]) -> str:
    opcode, operands = part["opcode"], [each.strip() for each in _OPERAND.findall(part["operands"].strip())]
    condition = ""
    try:
        if part["guard"]:
            condition = f"if ({registers.value(part['guard'])}) "
        if opcode in ("bra", "bra.uni") and operands and operands[0] in labels:
            code = f"KG_TICK; goto kg_label{labels.index(operands[0])};"
        else:
            code = translate_instruction(Instruction(opcode, operands, registers))
    except UnknownPtxError as error:
        code = f"{unsupported(f'{opcode} {error}'.strip())};"
    return f"{condition}{{ {code} }}"
