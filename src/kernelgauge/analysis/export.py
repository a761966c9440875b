"""One of a run's mutants, as a solution file."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kernelgauge.base.errors import InputError
from kernelgauge.formats.readers.definitions import Definition
from kernelgauge.library.export import export_at_site
from kernelgauge.mutate.export import export_solution, with_module_replaced
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.run.records import Matrix, Mutant, Run, Stream, Subject
from kernelgauge.run.sources import Problems
from kernelgauge.task.code import Solution

_UNPACKING = """\
import importlib, pathlib, sys, tempfile

folder = pathlib.Path(tempfile.mkdtemp(prefix="solution_"))
for name, text in {files!r}.items():
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
sys.path[:0] = [str(folder), str(folder.parent)]
module = importlib.import_module(".".join([folder.name, *pathlib.Path({path!r}).with_suffix("").parts]))
globals().update({{name: each for name, each in vars(module).items() if not name.startswith("__")}})
"""


def export_mutant(run: Run | Stream, mutant_id: str, problems: Sequence[Path] = ()) -> str:
    """A solution file that differs from the audited one by this fault alone.

    A packed run needs the problem's file to be among `problems`, or in a folder there.
    """
    matrix, mutant = find_mutant(run, mutant_id, problems)
    # Last, so that lines keep the numbers that `mutants` gives.
    note = f"# Deliberately wrong: kernelgauge's mutant {mutant.id} ({mutant.mutation.rule})."
    source = as_file(Subject(matrix.audited.subject.problem, faulty_solution(matrix, mutant)))
    return f"{source.rstrip()}\n\n{note}\n"


def find_mutant(run: Run | Stream, mutant_id: str, problems: Sequence[Path]) -> tuple[Matrix, Mutant]:
    """With its problem's source put back, if the run is packed."""
    for matrix in run.matrices:
        for mutant in matrix.mutants:
            if mutant.id == mutant_id:
                return replace(matrix, audited=Problems(problems).restore(matrix.audited)), mutant
    raise InputError(f"This run has no mutant {mutant_id!r}. `kernelgauge mutants` lists their ids.")


def as_file(subject: Subject) -> str:
    """The solution as one Python file."""
    code, source = subject.code, _own_text(subject.code)
    if code.takes_outputs is not None:  # its JSON said what to call, and how
        definition = msgspec.json.decode(subject.problem.facts, type=Definition)
        names = ", ".join(f"a{i}" for i in range(len(definition.inputs) + len(definition.outputs) * code.takes_outputs))
        source += f"\n\ndef run({names}, entry={code.entry}):\n    return entry({names})\n"
    files = {name: text for name, text in code.files if text and name != code.path}
    return _UNPACKING.format(files=files | {"__init__.py": "", code.path: source}, path=code.path) if files else source


def _own_text(code: Solution) -> str:
    return (
        f"from {code.module} import {code.entry.partition('.')[0]}\n"
        if code.module and not code.source
        else code.source
    )


def faulty_solution(matrix: Matrix, mutant: Mutant) -> Solution:
    code, sources, edits = matrix.audited.subject.code, matrix.plan.sources, mutant.mutation.edits
    source, solution = sources[mutant.extension], _own_text(code)
    faulty = mutated_source(source.text, edits)
    if (site := matrix.site_of(mutant)) and source.extension:
        return replace(code, source=export_at_site(solution, site.name, replace(source.extension, cuda=faulty)))
    if source.module and any(text == source.text for _, text in code.files):
        return replace(code, files=tuple((name, faulty if text == source.text else text) for name, text in code.files))
    if source.module:
        return replace(code, source=with_module_replaced(solution, source.module, faulty))
    return replace(code, source=export_solution(solution, [each.text for each in sources], mutant.extension, edits))
