"""Many checks, side by side, with each result kept as it comes."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from statistics import fmean

import msgspec

from kernelgauge import __version__
from kernelgauge.base import cache
from kernelgauge.base.errors import InputError
from kernelgauge.checking.result import Result, Terms, fresh_seed, no_answer
from kernelgauge.formats.lookup import Reading, find_problem, find_solution
from kernelgauge.process.pool import in_order
from kernelgauge.service.checker import Checker, Submission
from kernelgauge.service.lists import Row
from kernelgauge.task.task import Task

FAST_P = (0.0, 0.5, 0.8, 1.0, 1.5, 2.0)  # KernelBench's thresholds


class _Kept(msgspec.Struct):
    key: str
    result: Result


def check_rows(
    checker: Checker, rows: list[Row], terms: Callable[[Task], Terms], reading: Reading, seed: int | None
) -> Iterator[Result]:
    """Results in the rows' order. Until the last is out they are kept in the cache, so the same command resumes."""
    files = [[str(row.problem.absolute()), str(row.solution.absolute())] for row in rows]
    identity = [__version__, checker.device, seed, files]
    journal_path = cache.root() / f"batch-{cache.digest(msgspec.json.encode(identity))}.jsonl"
    kept: dict[str, Result] = {}
    for line in journal_path.read_bytes().splitlines() if journal_path.exists() else []:
        with contextlib.suppress(msgspec.DecodeError):  # the line that a kill cut short
            entry = msgspec.json.decode(line, type=_Kept)
            kept[entry.key] = entry.result

    shared = fresh_seed() if seed is None else seed  # all were written before any result shows it

    def check(numbered: tuple[int, Row]) -> Result:
        number, row = numbered
        try:
            task = find_problem(row.problem, reading)
            submission = Submission(task, find_solution(row.solution, task), terms(task), seed=seed)
            key = cache.digest(msgspec.json.encode([number, submission]))
            if key in kept:
                return kept[key]
            result = checker.check(msgspec.structs.replace(submission, seed=shared)).in_file(row.solution)
        except InputError as error:  # a broken problem costs only its own rows
            return no_answer(checker, str(error), seed or 0, "broken_problem")
        if result.verdict != "inconclusive":
            with contextlib.suppress(OSError), journal_path.open("ab") as journal:
                journal.write(b"\n" + msgspec.json.encode(_Kept(key, result)))
        return result

    yield from in_order(check, enumerate(rows), checker.slots)
    journal_path.unlink(missing_ok=True)


def fast_p(groups: Collection[list[Result]]) -> dict[float, float]:
    """The share that is correct and more than p times as fast, averaged over groups. Untimed, only p = 0 has one."""
    thresholds = FAST_P[:1] if any(each.emulated for group in groups for each in group) else FAST_P
    return {
        p: fmean(fmean(e.passed and (not p or (e.speedup or 0) > p) for e in group) for group in groups)
        for p in thresholds
    }


def by_problem(rows: list[Row], results: list[Result]) -> list[list[Result]]:
    groups = defaultdict(list)
    for row, result in zip(rows, results, strict=True):
        groups[os.path.abspath(row.problem)].append(result)
    return list(groups.values())
