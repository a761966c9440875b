"""Check the samples that a store has no result for."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kernelgauge.base import cache
from kernelgauge.base.errors import EntryError, InputError
from kernelgauge.base.files import clean, holding
from kernelgauge.checking.result import Result, Terms, fresh_seed, no_answer
from kernelgauge.checking.score import MISS
from kernelgauge.evaluation import store
from kernelgauge.evaluation.samples import Found, content_of
from kernelgauge.evaluation.store import Evaluation, Index, Outcome, Sample
from kernelgauge.process.pool import as_they_finish
from kernelgauge.service.checker import Checker, Submission
from kernelgauge.task.task import Task

_PASSING_TROUBLES = ("checker_failed", "out_of_memory", "killed")  # causes that say nothing of the sample


@dataclass(frozen=True)
class Request:
    models: dict[str, list[Found]]
    terms: Callable[[Task], Terms]
    flags: list[str]  # those terms, as the user gave them
    seed: int | None
    emulated: bool | None  # None if any device will do
    retry: bool  # every inconclusive one


Tell = Callable[[int, int, Found, Result], None]  # how many are done, of how many, and the latest


def evaluate(request: Request, out: Path, open_checker: Callable[[], Checker], tell: Tell) -> Evaluation:
    """All that `out` then holds. With nothing left to check, no checker is started."""
    tasks = [each.task for found in request.models.values() for each in found]
    if isinstance(tasks[0], InputError) and not any(isinstance(each, Task) for each in tasks):
        raise tasks[0]
    keyed = {name: [(_key(each, request), each) for each in found] for name, found in request.models.items()}
    models = {name: [_sample(*each) for each in found] for name, found in keyed.items()}
    with holding(out), contextlib.ExitStack() as stack:
        stored = store.load_evaluation(out) if store.holds_evaluation(out) else None
        if stored:
            _require_same_terms(stored.index, request, out)
        known = stored.outcomes if stored else {}
        # A problem at a time, so that unfinished results compare the models on the same ones.
        every = sorted((each for found in keyed.values() for each in found), key=lambda each: each[1].problem.name)
        waiting = {key: found for key, found in every if _is_open(known.get(key), request.retry)}
        if stored and not waiting:
            index = replace(stored.index, models=stored.index.models | models)
            if index != stored.index:
                store.put_index(out, index)
            return Evaluation(index, known)
        checker = stack.enter_context(contextlib.closing(open_checker()))
        index = stored.index if stored else Index(device=checker.device, emulated=checker.emulated, flags=request.flags)
        if index.device != checker.device:
            raise _another_device(index, checker.device, out)
        store.put_index(out, replace(index, models=index.models | models))
        for done, (key, result) in enumerate(_check_each(checker, waiting, request), 1):
            store.put_result(out, key, result)
            tell(done, len(waiting), waiting[key], result)
    return store.load_evaluation(out)


def _key(found: Found, request: Request) -> str:
    suite = request.terms(found.task).suite if isinstance(found.task, Task) else None
    return cache.digest(msgspec.json.encode([found.task_digest, content_of(found), suite, request.seed]))


def _sample(key: str, found: Found) -> Sample:
    problem = found.problem
    file, problem_file, level = (clean(str(each)) for each in (found.file, problem.path, problem.level))
    return Sample(file, problem_file, problem.name, level, found.task_digest, key)


def _is_open(outcome: Outcome | None, retry: bool) -> bool:
    return not outcome or (outcome.verdict == "inconclusive" and (retry or outcome.cause in _PASSING_TROUBLES))


def _require_same_terms(index: Index, request: Request, out: Path) -> None:
    """Models that were held to different terms can't be compared."""
    if request.emulated not in (None, index.emulated):
        raise _another_device(index, "the emulator" if request.emulated else "a GPU", out)
    if index.flags != request.flags:
        was, now = (shlex.join(each) or "the default terms" for each in (index.flags, request.flags))
        raise InputError(f"{out} holds results for {was}, and this asks for {now}. Ask the same, or use another --out.")


def _another_device(index: Index, device: str, out: Path) -> InputError:
    return InputError(
        f"The results in {out} were made on {index.device}, and this is {device}. "
        "Choose another --out, or the same --device."
    )


def _check_each(checker: Checker, waiting: dict[str, Found], request: Request) -> Iterator[tuple[str, Result]]:
    """As they finish. The caller's thread stores them, so that a check which Ctrl-C cut short is never kept."""
    threads = ThreadPoolExecutor(checker.slots)
    if request.seed is None:  # all were read before any result shows it
        request = dataclasses.replace(request, seed=fresh_seed())
    try:
        yield from as_they_finish(threads, lambda key: (key, _check(checker, waiting[key], request)), waiting)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _check(checker: Checker, found: Found, request: Request) -> Result:
    """A file that is no solution is its model's failure. A broken problem is nobody's."""
    task, solution = found.task, found.solution
    if isinstance(task, InputError):
        error, is_its_own = task, False
    elif isinstance(solution, InputError):
        error, is_its_own = solution, True
    else:
        try:
            return checker.check(Submission(task, solution, request.terms(task), seed=request.seed))
        except InputError as raised:
            error, is_its_own = raised, isinstance(raised, EntryError)
    result = no_answer(checker, clean(str(error)), request.seed or 0, "broken_problem")
    return replace(result, verdict="build_error", score=MISS, cause="does_not_load") if is_its_own else result
