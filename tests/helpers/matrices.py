"""Small runs, written out by hand."""

import contextlib

from kernelgauge.build.syntax import Edit
from kernelgauge.devices.facts import Observation
from kernelgauge.mutate.mutations import Mutation
from kernelgauge.oracle.facts import Bound, Comparison, Distance
from kernelgauge.run.records import Audited, Matrix, Mutant, Plan, Run, Setting, Subject
from kernelgauge.run.store import RunWriter
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Baseline, Cell

BOUND = 1e-3


def cell(error):
    """A number is the error, in every form. "stray" is a right output, and a write in a guard band."""
    seen, error = (Observation(stray_writes=True), 0) if error == "stray" else (Observation(), error)
    distance = Distance(error, error, error, error)
    return Cell(seen, None, [Comparison(error * 2**24, 0, 1, distance, distance)])


def matrix(trials, errors, name="p", original=0.0, family="boundary", second_rule=None):
    """`errors` is by mutant and then by trial. Each cell was tried twice, unless it is a list of its attempts."""
    mutation = Mutation("rule", family, (Edit(0, 0, ""),), second_rule)
    mutants = [Mutant(each, 0, mutation, None, each, "screened", finished=True) for each in errors]
    baselines = {index: Baseline(None, [Bound(BOUND * 2**24)], cell(original)) for index in range(len(trials))}
    cells = {
        mutant: {index: list(map(cell, each if isinstance(each, list) else [each] * 2)) for index, each in row.items()}
        for mutant, row in errors.items()
    }
    audited = Audited(Subject(Task(name, name), ""), Plan({}, list(trials), [], []), admitted=True)
    return Matrix(audited, baselines, mutants, cells)


def run_of(*matrices):
    return Run(Setting("", True, "", ""), list(matrices))


def stored(folder, setting, *matrices):
    with contextlib.closing(RunWriter(folder)) as store:
        store.settle(setting)
        for matrix in matrices:
            store.put_matrix(matrix)
    return folder
