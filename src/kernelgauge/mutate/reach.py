"""Which parts of a source can run, given the kernels that were launched."""

import ast
import functools
from collections.abc import Collection
from typing import NamedTuple

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.build.unit import Unit
from kernelgauge.languages.sources import KernelSource
from kernelgauge.mutate.triton.scope import File

_TRITON_PROBE = "{tl}.static_assert(False)"
_CUDA_PROBE = "__trap();"


class Function(NamedTuple):
    name: str
    start: int  # in bytes
    end: int
    on_device: bool
    names: frozenset[str]  # that it uses


class Outline:
    def __init__(self, source: KernelSource) -> None:
        self._bytes = source.text.encode(errors="replace")
        self._python = File(source.text) if source.language == "triton" else None
        self._unit = None if self._python else Unit(source.text)

    @functools.cached_property
    def functions(self) -> list[Function]:
        if unit := self._unit:
            return [
                Function(
                    e.name,
                    e.node.start_byte,
                    e.node.end_byte,
                    e.runs_on_device,
                    frozenset(unit.names_of(unit.code_of(e.body))),
                )
                for e in unit.functions
            ]
        file = self._python
        assert file
        return [Function(e.name, *file.span(e), e in file.kernels, _names_in(e)) for e in file.functions]

    def function_at(self, offset: int) -> Function:
        """The innermost."""
        return max((each for each in self.functions if each.start <= offset <= each.end), key=lambda each: each.start)

    def line_at(self, offset: int) -> int:
        return self._bytes.count(b"\n", 0, offset) + 1

    def reached(self, launched: Collection[str]) -> set[str]:
        """The kernels with these names, plain or mangled; all that they may call; and the host code that names them."""
        on_device = [each for each in self.functions if each.on_device]
        kernels = {
            e.name for e in on_device if any(e.name == one or f"{len(e.name)}{e.name}" in one for one in launched)
        }
        # C++ calls these with no name.
        found = kernels | {each.name for each in on_device if kernels and self._unit and self._is_implicit(each)}
        while new := {name for each in on_device if each.name in found for name in each.names} - found:
            found |= new
        return {e.name for e in self.functions if (e.name in found if e.on_device else e.names & kernels)}

    def statement_lines(self, edits: tuple[Edit, ...]) -> range:
        """Of Python. One of these runs if the changed code does."""
        statement = self._python_statement(min(each.start for each in edits))
        return range(statement.lineno, self.line_at(max(each.end for each in edits)) + 1)

    def probe(self, offset: int) -> tuple[Edit, ...]:
        """Device code that fails where the statement at this place would start. None where it can't be put."""
        if not self.function_at(offset).on_device:
            return ()
        if file := self._python:
            start = file.span(self._python_statement(offset))[0]
            indent = self._bytes[self._bytes.rfind(b"\n", 0, start) + 1 : start]
            if self._bytes.startswith((b"elif", b"def "), start):
                return ()
            return (
                syntax.insert(
                    start, _TRITON_PROBE.format(tl=file.tl) + ("; " if indent.strip() else f"\n{indent.decode()}")
                ),
            )
        assert self._unit
        node = self._unit.root.descendant_for_byte_range(offset, offset)
        while node and node.parent:
            is_statement = node.type.endswith("_statement") or node.type == "declaration"
            if is_statement and node.parent.type in (
                "compound_statement",
                "preproc_if",
                "preproc_ifdef",
                "preproc_else",
            ):
                return (syntax.insert(self._unit.start_of(node), _CUDA_PROBE),)
            if is_statement and node.type != "declaration" and node.parent.type in ("if_statement", "else_clause"):
                return syntax.insert(node.start_byte, f"{{ {_CUDA_PROBE}"), syntax.insert(node.end_byte, " }")
            node = node.parent
        return ()

    def _python_statement(self, offset: int) -> ast.stmt:
        file = self._python
        assert file
        around = (each for each in self._statements if file.span(each)[0] <= offset < file.span(each)[1])
        return max(around, key=lambda each: file.span(each)[0])

    @functools.cached_property
    def _statements(self) -> list[ast.stmt]:
        assert self._python
        return [each for each in self._python.parents if isinstance(each, ast.stmt)]

    def _is_implicit(self, function: Function) -> bool:
        """An operator, a constructor or a destructor."""
        assert self._unit
        name = function.name.encode()
        return (not name.isalnum() and b"_" not in name) or any(
            f"{kind} {function.name}".encode() in self._unit.code for kind in ("struct", "class")
        )


def _names_in(function: ast.FunctionDef) -> frozenset[str]:
    return frozenset(getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(function))
