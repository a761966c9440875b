"""Join runs that were made apart, on one kind of device."""

import contextlib
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.base.errors import InputError
from kernelgauge.run.records import Cells, Checked, Matrix, Mutant, Plan, Run
from kernelgauge.run.store import FILENAME, RunWriter, load_run
from kernelgauge.run.twins import mark_twins
from kernelgauge.trials.trial import Trial

# Of two accounts of a mutant, the later stage holds. A duplicate's twin may have been sampled in one run only.
_STAGES = ["generated", "not_compiled", "compiled", "equivalent", "duplicate", "screened", "crashing"]


class Merged(Struct):
    device: str
    emulated: bool
    problems: int
    mutants: int
    overlapping: list[str]  # the problems that more than one run held
    warnings: list[str]


def merge_runs(folders: list[Path], out: Path) -> Merged:
    """Adds them to the run in `out`. All that can be refused is, before anything is written."""
    for folder in folders:
        if folder.exists() and out.exists() and folder.samefile(out):
            raise InputError(f"{out} is one of the runs to merge. To add the others to it, name it only as --out.")
    runs = {folder: load_run(folder) for folder in folders}
    with contextlib.ExitStack() as stack:
        store = None
        if (out / FILENAME).exists():  # held from before it is read
            store = stack.enter_context(contextlib.closing(RunWriter(out)))
            store.settle(next(iter(runs.values())).setting)
            runs = {out: load_run(out)} | runs
        matrices, merged = _join(runs)
        store = store or stack.enter_context(contextlib.closing(RunWriter(out)))
        store.settle(next(iter(runs.values())).setting)
        for matrix in matrices:
            store.put_matrix(matrix)
    return merged


def _join(runs: dict[Path, Run]) -> tuple[list[Matrix], Merged]:
    first, setting = next((folder, run.setting) for folder, run in runs.items())
    held: dict[str, tuple[Path, Matrix]] = {}
    overlapping, warnings = set(), []
    for folder, run in runs.items():
        if (run.setting.device, run.setting.emulated) != (setting.device, setting.emulated):
            raise InputError(
                f"The run in {first} was made on {setting.device}, and that in {folder} on {run.setting.device}. "
                "Results of two devices are never pooled: score them apart."
            )
        if len({bool(each.tested) for each in (*runs[first].subjects, *run.subjects)}) > 1:
            raise InputError(f"Only one of {first} and {folder} is an audit of a project's tests. Score them apart.")
        if run.setting != setting:
            versions = f"kernelgauge {run.setting.kernelgauge} and torch {run.setting.torch}"
            warnings.append(f"{folder} was made with {versions}. The merged run names the versions of {first}.")
        for matrix in run.matrices:
            earlier, ours = held.setdefault(matrix.name, (folder, matrix))
            if ours is matrix:
                continue
            overlapping.add(matrix.name)
            if not ours.audited.admitted or not matrix.audited.admitted:  # then its mutants don't count
                held[matrix.name] = max((earlier, ours), (folder, matrix), key=lambda each: _reach(each[1]))
            elif difference := _difference(ours, matrix):
                raise InputError(
                    f"{earlier} and {folder} both hold {matrix.name}, with {difference}. "
                    "Leave one out, or audit that problem again under another name."
                )
            else:
                _absorb(ours, matrix)
    matrices = [matrix for _, matrix in held.values()]
    mutants = sum(len(each.mutants) for each in matrices if each.audited.admitted)
    return matrices, Merged(setting.device, setting.emulated, len(matrices), mutants, sorted(overlapping), warnings)


def _reach(matrix: Matrix) -> tuple[bool, int]:
    return matrix.audited.admitted, len(matrix.mutants)


def _difference(ours: Matrix, theirs: Matrix) -> str | None:
    def searched(plan: Plan) -> Plan:
        return replace(
            plan, trials=[each for each in plan.trials if not each.for_protocols], too_large=[], forces_orders=False
        )

    if ours.audited.subject.key != theirs.audited.subject.key:
        return "another problem file or solution"
    if ours.audited.tested != theirs.audited.tested:
        return "another run of its tests"
    return "other inputs, as another version plans them" if searched(ours.plan) != searched(theirs.plan) else None


def _absorb(ours: Matrix, theirs: Matrix) -> None:
    """Where both hold a fact, ours stands."""
    index = _add_trials(ours.plan.trials, theirs.plan.trials)
    ours.baselines = {index[trial]: each for trial, each in theirs.baselines.items()} | ours.baselines
    mutants = {each.id: each for each in ours.mutants}
    for mutant in theirs.mutants:
        mutants[mutant.id] = _joined(mutants.get(mutant.id, mutant), mutant)
        cells: Cells = ours.cells.get(mutant.id, {})
        for trial, attempts in theirs.cells.get(mutant.id, {}).items():
            if not ours.baselines[index[trial]].invalid:
                cells[index[trial]] = max(cells.get(index[trial], []), attempts, key=len)
        if cells:
            ours.cells[mutant.id] = cells
    ours.mutants = sorted(mutants.values(), key=Mutant.place)
    _drop_twins(ours)
    for command, checked in theirs.audited.checkers.items():
        known = ours.audited.checkers.get(command, checked)
        ours.audited.checkers[command] = Checked(known.refusal and checked.refusal, checked.passed | known.passed)


def _add_trials(ours: list[Trial], theirs: list[Trial]) -> list[int]:
    """Where each of theirs is among ours. Protocols append their trials in the order that they were asked for."""
    index = []
    for place, trial in enumerate(theirs):
        ours += [trial] * (trial not in ours)
        index.append(place if ours[place : place + 1] == [trial] else ours.index(trial))
    return index


def _joined(ours: Mutant, theirs: Mutant) -> Mutant:
    """A ladder screens shapes of its own, so either run may know of one at which the mutant is not safe."""
    later = max(ours, theirs, key=_progress)
    return replace(later, unsafe_on=ours.unsafe_on + [each for each in theirs.unsafe_on if each not in ours.unsafe_on])


def _progress(mutant: Mutant) -> tuple[int, bool]:
    return _STAGES.index(mutant.stage), mutant.finished


def _drop_twins(matrix: Matrix) -> None:
    """Two samples may each have kept another of two mutants with the same machine code, which is one fault."""
    distinct = [each for each in matrix.mutants if each.stage in ("screened", "crashing")]
    distinct.sort(key=lambda each: (not each.finished, bool(each.mutation.second_rule)))
    for mutant in mark_twins([*distinct, *(each for each in matrix.mutants if each.stage == "duplicate")]):
        matrix.cells.pop(mutant.id, None)
