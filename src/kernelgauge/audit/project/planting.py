"""One file of a project: its mutants, the tests that reach each, and each as a worker is given it."""

import ast
import functools
import textwrap
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from kernelgauge.audit.project.messages import Change, ExtensionChange, HostChange, KernelChange
from kernelgauge.audit.project.sources import SourceFile
from kernelgauge.base.cache import digest
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.syntax import Edit
from kernelgauge.languages.sources import KernelSource
from kernelgauge.mutate.export import describe_change
from kernelgauge.mutate.languages import mutations_in
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.mutate.reach import Function, Outline
from kernelgauge.mutate.rule import UserRule
from kernelgauge.run.records import Mutant
from kernelgauge.run.tested import Test, extension_key
from kernelgauge.task.source import locate_line, parse_python


def sources_in(file: SourceFile, extensions: Collection[Extension]) -> list[KernelSource]:
    """Its own text, and each extension that the tests call and that has a function from it."""
    built = [each for each in map(KernelSource.of, extensions) if file.has_cuda and Part(file, each).own_functions]
    return built + [KernelSource("triton", file.text)] * file.has_triton


class Part:
    """What one source holds of the file."""

    def __init__(self, file: SourceFile, source: KernelSource) -> None:
        self._file, self.source = file, source
        self.outline = Outline(source)
        self._key = extension_key(source.extension) if source.extension else ""
        self._reached = functools.cache(self.outline.reached)

    @functools.cached_property
    def own_functions(self) -> list[Function]:
        """An extension joins files, and strings that Python has formatted. Most of a function's lines survive that."""
        if not self.source.extension:
            return self.outline.functions
        held, text = {line.strip() for line in self._file.text.split("\n")}, self.source.text.encode(errors="replace")

        def is_own(function: Function) -> bool:
            lines = [each.strip() for each in text[function.start : function.end].decode(errors="replace").split("\n")]
            found = [e in held or e.replace("{", "{{").replace("}", "}}") in held for e in lines if len(e) > 2]
            return function.name in self._file.text and (len(found) < 2 or 2 * sum(found) > len(found))

        return list(filter(is_own, self.outline.functions))

    def mutants(self, index: int, user_rules: tuple[UserRule, ...]) -> list[Mutant]:
        """`describe` adds what only those that are kept need."""
        found, key = [], digest(self.source.text.encode(errors="replace"))
        for mutation in mutations_in(replace(self.source, extension=None), user_rules):
            if (function := self.outline.function_at(mutation.place()[0])) in self.own_functions:
                identity = digest(
                    msgspec.json.encode([self._file.name, self._key or key, mutation.rule, mutation.edits])
                )
                found.append(Mutant(identity[:10], index, mutation, None, "", function=function.name))
        return found

    def describe(self, mutant: Mutant) -> None:
        mutant.line, mutant.diff = describe_change(self._file.text, self.source.text, mutant.mutation.edits)

    def file_line(self, offset: int) -> int | None:
        line = self.outline.line_at(offset)
        return locate_line(self._file.text, self.source.text, line) if self.source.extension else line

    def touches(self, mutant: Mutant, lines: Collection[int]) -> bool:
        spans = [(self.file_line(each.start), self.file_line(each.end)) for each in mutant.mutation.edits]
        return any(line in lines for first, last in spans if first for line in range(first, (last or first) + 1))

    def reaching(self, mutant: Mutant, tests: list[Test]) -> list[int]:
        if self.source.extension:
            return [i for i, test in enumerate(tests) if mutant.function in self._launched_by(test)]
        lines = set(self.outline.statement_lines(mutant.mutation.edits))
        return [i for i, test in enumerate(tests) if not lines.isdisjoint(test.lines.get(self._file.name, ()))]

    def unlaunched(self, tests: list[Test]) -> dict[str, int]:
        ran = {line for test in tests for line in test.lines.get(self._file.name, ())}

        def is_reached(function: Function) -> bool:
            if self.source.extension:
                return any(function.name in self._launched_by(test) for test in tests)
            return not ran.isdisjoint(
                range(self.outline.line_at(function.start) + 1, self.outline.line_at(function.end) + 1)
            )

        return {e.name: self.file_line(e.start) or 1 for e in self.own_functions if e.on_device and not is_reached(e)}

    def change(self, edits: tuple[Edit, ...], *, traps: bool = False) -> Change:
        text, offset = mutated_source(self.source.text, edits), min(each.start for each in edits)
        if self.source.extension:
            return ExtensionChange(self.source.extension, text, traps)
        if not (function := self.outline.function_at(offset)).on_device:
            return HostChange(self._file.name, self.outline.line_at(offset), self.source.text, text)
        line = self.outline.line_at(function.start)
        nodes = ast.walk(parse_python(text, self._file.name))
        end = next(each.end_lineno for each in nodes if isinstance(each, ast.FunctionDef) and each.lineno == line)
        return KernelChange(self._file.name, line, textwrap.dedent("\n".join(text.split("\n")[line - 1 : end]) + "\n"))

    def _launched_by(self, test: Test) -> set[str]:
        return self._reached(tuple(test.kernels.get(self._key, ())))
