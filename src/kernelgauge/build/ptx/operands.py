"""An instruction's parts, and its operands as C++ expressions. Every register is 64 untyped bits."""

import re

NAME = r"(?:[A-Za-z_$][\w$]*|%[A-Za-z_][\w$]*)"

_TYPE = re.compile(r"[bus](8|16|32|64)|f32|f64|tf32|pred|(b?f16|e4m3|e5m2)(x2)?")
_TERM = re.compile(
    rf"(?P<operand>%\d+)|0[fFdD](?P<bits>[0-9a-fA-F]{{8,16}})|(?P<real>\d+\.\d*(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)"
    rf"|(?P<whole>0[xX][0-9a-fA-F]+|0[bB][01]+|\d+)U?|(?P<name>{NAME}(?:\.\w+)?)|(?P<sign>[-+*/&|^~!()]|<<|>>)|\S"
)
_DECLARED = re.compile(rf"({NAME})\s*(?:<\s*(\d{{1,3}})\s*>)?")
_INDICES = {"tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"}
_SPECIAL = {
    **{f"%{name}.{axis}": f"{index}.{axis}" for name, index in _INDICES.items() for axis in "xyz"},
    **{f"%lanemask_{name}": f"kg::ptx::lanemask_{name}()" for name in ("eq", "lt", "le", "gt", "ge")},
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer"), "clock64()"),
    "%laneid": "kg_lane",
    "%warpid": "kg::ptx::warpid()",
    "%smid": "0",  # blocks run one after another, as if on one processor
    "WARP_SZ": "32",
}


class UnknownPtxError(Exception):
    """The emulator lacks this instruction, or this form of it."""


class Registers:
    """The names that an `asm` statement can use."""

    def __init__(self) -> None:
        self._scopes: list[dict[str, str]] = [{"_": "kg_discarded"}]
        self._variables = ["kg_discarded"]
        self._predicates: set[str] = set()

    def open_scope(self) -> None:
        self._scopes.append(dict(self._scopes[-1]))

    def close_scope(self) -> None:
        self._scopes = self._scopes[:-1] or self._scopes  # an earlier statement may have opened it

    def declare(self, names: str, *, is_predicate: bool) -> None:
        for stem, count in _DECLARED.findall(names):
            for name in [f"{stem}{number}" for number in range(int(count))] if count else [stem]:
                variable = self._scopes[-1][name] = f"kg_register{len(self._variables)}"
                self._variables.append(variable)
                if is_predicate:
                    self._predicates.add(variable)

    def declarations(self) -> str:
        return f"kg::ptx::Bits {', '.join(f'{each} = kg_undefined' for each in self._variables)};"

    def is_predicate(self, operand: str) -> bool:
        return self._scopes[-1].get(operand.lstrip("! ")) in self._predicates

    def value(self, operand: str, real_type: str = "f32") -> str:
        """`real_type` is what a constant such as 1.5 stands for."""
        terms = list(_TERM.finditer(operand))
        if any(term["real"] for term in terms):
            if not all(term["real"] or term["sign"] for term in terms):
                raise UnknownPtxError(f"with {operand}")
            return f"kg::ptx::bits(kg::ptx::{real_type}({operand}))"
        return " ".join(map(self._term, terms))

    def _term(self, term: re.Match[str]) -> str:
        if term["operand"]:
            return f"kg_operand{term[0][1:]}"
        if term["bits"]:
            return f"0x{term['bits']}ull"
        if term["whole"]:
            return f"kg::ptx::Bits({term['whole']})"
        if term["sign"]:
            return term[0]
        if term[0] in _SPECIAL:
            return f"kg::ptx::Bits({_SPECIAL[term[0]]})"
        if term[0] in self._scopes[-1]:
            return self._scopes[-1][term[0]]
        raise UnknownPtxError(f"with {term[0]}")


class Instruction:
    """Such as `ld.global.v2.f32 {%0, %1}, [%2]`. PTX takes the modifiers in any order, and the types in one."""

    def __init__(self, opcode: str, operands: list[str], registers: Registers) -> None:
        self.name, *suffixes = opcode.split(".")
        self.types = [each for each in suffixes if _TYPE.fullmatch(each)]
        self.modifiers = [each.removesuffix("::cta") for each in suffixes if not _TYPE.fullmatch(each)]
        self.operands = operands
        self.registers = registers

    def take(self, pattern: str) -> list[str]:
        """Removes the modifiers that match. Any that no one takes makes the instruction unknown."""
        taken = [each for each in self.modifiers if re.fullmatch(pattern, each)]
        self.modifiers = [each for each in self.modifiers if each not in taken]
        return taken

    def take_one(self, pattern: str) -> str:
        if len(taken := self.take(pattern)) != 1:
            raise UnknownPtxError
        return taken[0]

    def operand(self, index: int) -> str:
        if index >= len(self.operands):
            raise UnknownPtxError
        return self.operands[index]

    def value(self, index: int) -> str:
        return self.registers.value(self.operand(index), "f64" if self.types[-1:] == ["f64"] else "f32")

    def values(self, first: int) -> list[str]:
        return [self.value(index) for index in range(first, len(self.operands))]

    def elements(self, index: int) -> list[str]:
        """Of `{a, b}` or `a|b`. A lone register is one element."""
        real_type = "f64" if self.types[-1:] == ["f64"] else "f32"
        return [self.registers.value(each, real_type) for each in re.split(r"[,|]", self.operand(index).strip("{}"))]

    def address(self, index: int) -> str:
        """Takes the state space."""
        address = self.registers.value(self.operand(index).strip("[]"))
        self.take("global")
        return f"kg::ptx::{'shared' if self.take('shared') else 'generic'}({address})"
