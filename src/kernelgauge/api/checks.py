"""`check`, as a function."""

import os
from collections.abc import Iterable
from pathlib import Path

from kernelgauge.base.errors import InputError
from kernelgauge.base.files import Source, clean
from kernelgauge.checking.result import DEFAULT_TIMEOUT_S, BaselineKind, Precision, Result, make_terms
from kernelgauge.devices.choice import DeviceName
from kernelgauge.formats.lookup import Reading, find_problem, find_solution, is_text
from kernelgauge.process.confinement.terms import make_access
from kernelgauge.service.checker import Submission
from kernelgauge.service.shared import shared_checker
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Range
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Contract


def check(
    problem: Source,
    solution: Source,
    *,
    device: DeviceName = "auto",
    contract: Contract | None = None,
    precision: Precision = "fp32",
    timeout: float = DEFAULT_TIMEOUT_S,
    min_own_share: float = 0.0,
    sanitize: bool = False,
    suite: Source | None = None,
    seed: int | None = None,
    format: str | None = None,
    inputs: Source | None = None,
    arguments: Source | None = None,
    range: Range | None = None,
    backward: bool = False,
    cautions: bool = False,
    reproduce: Source | None = None,
    allow_read: Iterable[Source] = (),
    require_confinement: bool = False,
    baseline: BaselineKind = "eager",
) -> Result:
    """Judge one solution. Each is source text, a path or `FILE.py:FUNCTION`. The problem may be a bundled name.

    The first call starts the workers, and later ones find them warm. It is safe to call from many threads.
    Raises InputError for a broken problem or a bad argument; whatever a solution does is a verdict.
    """
    task = find_problem(problem, Reading(inputs, arguments, backward, format, range))
    access = make_access(allow_read, require_confinement)
    suite_file, script = (Path(each) if each else None for each in (suite, reproduce))
    terms = make_terms(
        contract, precision, timeout, min_own_share, sanitize, suite_file, cautions, script, access, baseline
    )
    submission = Submission(task, _solution_of(solution, problem, task), terms(task), seed=seed)
    result = shared_checker(None, device).check(submission)
    return result.in_file(solution) if os.path.isfile(solution) else result


def _solution_of(solution: object, problem: Source, task: Task) -> str | Solution:
    """One line may be all that a model said. So a str is a path only if the problem is a str of one line too."""
    if not isinstance(solution, str | os.PathLike):
        raise InputError(f"The solution is {solution!r:.60}. Give its source, or its path.")
    is_named = isinstance(problem, str) and not is_text(problem)
    if isinstance(solution, str) and not (is_named and solution and not is_text(solution)):
        return clean(solution)
    return find_solution(solution, task)
