"""Choose where a witness can run, and run it there."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.analysis.changes import Line, changed_lines, describe_trial
from kernelgauge.analysis.export import faulty_solution, find_mutant
from kernelgauge.analysis.witness import fails, failure, is_valid, witnesses_of
from kernelgauge.base.errors import InputError, NoAnswerError
from kernelgauge.build import runtime
from kernelgauge.build.artifacts import EMULATOR
from kernelgauge.devices.choice import CAPABILITIES, DeviceKind, DeviceName, choose_device
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.machine import memory_share_bytes
from kernelgauge.process.pool import Pool
from kernelgauge.process.worker import ForkServer, WorkerLost
from kernelgauge.run.records import Matrix, Mutant, Stream, Subject
from kernelgauge.trials.trial import Baseline, Cell, Definition, Trial

_WORKER = "kernelgauge.reproduction.worker"
_TIMEOUT_S = 600
_MOST_TRIED = 4  # inputs, where the witness itself is too large


class Element(Struct):
    index: list[int]
    expected: str  # as text, since JSON has no NaN
    found: str


class Called(Struct):
    device: str
    baseline: Baseline  # with this call's cell
    difference: str = ""
    elements: list[Element] = []  # those that are furthest off


class Witnessing(Protocol):
    def call(self, subject: Subject, trial: Trial, baseline_effort: float | None) -> Called: ...


class Reproduced(Struct):
    id: str
    problem: str
    rule: str
    lines: list[Line]
    device: str
    emulated: bool
    input: str
    is_the_witness: bool  # if not, that one is too large for the emulator, or shows nothing there
    failure: str
    difference: str
    elements: list[Element]


def reproduce(
    run: Stream, mutant_id: str, problems: Sequence[Path], definition: Definition, device: DeviceName
) -> Reproduced:
    if any(each.tested for each in run.subjects):
        raise InputError("A witness of this run is one of a project's tests. `export` the mutant, and run that test.")
    matrix, mutant = find_mutant(run, mutant_id, problems)
    if (index := witnesses_of(matrix, mutant).get((definition, "general"))) is None:
        raise InputError(f"The mutant {mutant_id} has no witness to run. `kernelgauge mutants` shows which have one.")
    witness = matrix.plan.trials[index]
    kind = "cpu" if run.setting.emulated or not _is_safe(matrix, mutant, index) else choose_device(device)
    is_alike = run.setting.emulated or CAPABILITIES[kind].runs_stated_sizes
    trials = [witness] if is_alike else _for_the_emulator(matrix, mutant, witness, definition)
    correct = matrix.audited.subject
    faulty = Subject(correct.problem, faulty_solution(matrix, mutant))
    with contextlib.ExitStack() as stack:
        worker = _start(kind, stack)
        for trial in trials:
            try:
                original = worker.call(correct, trial, None).baseline
                if not (original.cell and is_valid(original, definition)):
                    continue
                called = worker.call(faulty, trial, original.cell.observation.effort)
            except WorkerLost as lost:
                raise NoAnswerError(f"The witness could not be run: {lost}.") from None
            if (cell := called.baseline.cell) and fails(cell, original, definition):
                return Reproduced(
                    id=mutant.id,
                    problem=matrix.name,
                    rule=" with ".join(filter(None, (mutant.mutation.rule, mutant.mutation.second_rule))),
                    lines=changed_lines(matrix, mutant),
                    device=called.device,
                    emulated=not CAPABILITIES[kind].runs_machine_code,
                    input=describe_trial(matrix, trial, cell, with_order=mutant.mutation.family == "synchronization"),
                    is_the_witness=trial == witness,
                    failure=failure(cell, original.bounds) or "it differs from PyTorch by more than 1e-2",
                    difference=called.difference,
                    elements=called.elements,
                )
    raise NoAnswerError(_why_not(run, matrix, mutant, index, is_alike=is_alike, tried=len(trials)))


def _is_safe(matrix: Matrix, mutant: Mutant, index: int) -> bool:
    """As a plain solution it has none of the audit's deadlines, so one that ever strayed or hung stays off a GPU."""
    seen = [cell.observation for attempts in matrix.cells[mutant.id].values() for cell in attempts]
    strays = any(each.unsafe or each.stray_writes or each.device_error for each in seen)
    return not strays and matrix.plan.trials[index].recipe.sizes not in mutant.unsafe_on


def _for_the_emulator(matrix: Matrix, mutant: Mutant, witness: Trial, definition: Definition) -> list[Trial]:
    """In place of a GPU's witness, at the audit's small shapes: the same values, then others that it failed on."""
    plan, cells = matrix.plan, matrix.cells[mutant.id]
    # A grafted model that has no smaller shape was only ever run there without data.
    shapes = [sizes for sizes in plan.screens if sizes or not matrix.audited.graft]
    failed = [plan.trials[i] for i, each in sorted(cells.items()) if _shows(each[0], matrix.baselines[i], definition)]
    shrunk = [replace(witness, recipe=replace(witness.recipe, sizes=sizes)) for sizes in shapes]
    distinct: dict[str, Trial] = {}
    for each in (each for each in (witness, *shrunk[:1], *failed, *shrunk) if each.recipe.sizes in shapes):
        distinct.setdefault(str((each.recipe, each.conditions)), each)
    return list(distinct.values())[:_MOST_TRIED]


def _shows(cell: Cell, baseline: Baseline, definition: Definition) -> bool:
    return is_valid(baseline, definition) and fails(cell, baseline, definition)


def _start(kind: DeviceKind, stack: contextlib.ExitStack) -> Witnessing:
    server = stack.enter_context(contextlib.closing(ForkServer(_WORKER)))
    runtime.prepare(EMULATOR)  # while the server imports torch
    memory_bytes = None if CAPABILITIES[kind].has_own_memory else memory_share_bytes(1)
    pool = stack.enter_context(contextlib.closing(Pool(server, Spawn(f"{_WORKER}:Witness", [kind], memory_bytes), 1)))
    return speaking(Witnessing, pool.call, timeout_s=_TIMEOUT_S)


def _why_not(run: Stream, matrix: Matrix, mutant: Mutant, index: int, *, is_alike: bool, tried: int) -> str:
    cell, trial = matrix.cells[mutant.id][index][0], matrix.plan.trials[index]
    words = describe_trial(matrix, trial, cell, with_order=False)
    stored = f"On {run.setting.device}, with {words}, {failure(cell, matrix.baselines[index].bounds) or 'it failed'}."
    if is_alike:
        return f"The fault did not show again: it may depend on the device, or on torch's version. {stored}"
    lack = "The fault did not show on the emulator" if tried else "The problem is too large for the emulator"
    advice = "Run this on a GPU." if _is_safe(matrix, mutant, index) else "It strays, so it is not run on a GPU."
    return f"{lack}. {stored} {advice}"
