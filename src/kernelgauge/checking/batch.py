"""Many checks: read the list, run it side by side, and keep each result as it comes."""

import contextlib
import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from kernelgauge import __version__
from kernelgauge.build import cache
from kernelgauge.checking.result import Result, Terms
from kernelgauge.errors import InputError
from kernelgauge.files import read_solution, read_text
from kernelgauge.problem.source import Problem, read_problem
from kernelgauge.worker.pool import in_order

MAX_LIST_BYTES = 64 * 2**20
FAST_P = (0.0, 0.5, 0.8, 1.0, 1.5, 2.0)  # KernelBench's thresholds
_RUN_FILE = re.compile(r"level_(\d+)_problem_(\d+)_sample_(\d+)_kernel\.py")
_COLUMNS = ("problem", "solution")


@dataclass(frozen=True)
class Row:
    problem: Path
    solution: Path


class Checks(Protocol):
    """An Engine, or a cluster of them."""

    device: str

    def check(self, problem: Problem, solution: str, terms: Terms, seed: int | None = None) -> Result: ...

    def inconclusive(self, reason: str, seed: int | None) -> Result: ...

    def close(self) -> None: ...


class _Kept(msgspec.Struct):
    key: str
    result: Result


def read_rows(path: Path, problems: Path | None) -> list[Row]:
    rows = _run_folder(path, problems) if path.is_dir() else _listed(path)
    if not rows:
        raise InputError(f"{path} lists no solution to check.")
    for number, row in enumerate(rows, 1):
        for role, file in zip(_COLUMNS, (row.problem, row.solution), strict=True):
            if not os.path.isfile(file):  # which, unlike Path's, takes a name that is too long
                raise InputError(
                    f"Row {number} of {path} names the {role} {file}, and there is none relative to the list."
                )
    return rows


def _listed(path: Path) -> list[Row]:
    text = read_text(path, "list", MAX_LIST_BYTES)
    text = re.sub(r"(?m)^(```|# |// ).*$", "", text)  # comments, and the fence that a pasted list keeps
    records = _json_records(text, path) if text.lstrip().startswith(("{", "[")) else _table(text, path)
    rows = []
    for line, record in records:
        cells = [record.get(name) for name in _COLUMNS]
        if not all(isinstance(cell, str) and cell.strip() and "\0" not in cell for cell in cells):
            raise InputError(f"Line {line} of {path} needs both a problem and a solution, each the path of a file.")
        rows.append(Row(*(path.parent / str(cell).strip().replace("\\", "/") for cell in cells)))
    return rows


def _json_records(text: str, path: Path) -> Iterator[tuple[int, dict[str, object]]]:
    with contextlib.suppress(msgspec.DecodeError):  # one array, in place of an object a line
        text = "\n".join(msgspec.json.encode(each).decode() for each in msgspec.json.decode(text, type=list[object]))
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield number, msgspec.json.decode(line, type=dict[str, object])
        except msgspec.DecodeError as error:
            raise InputError(
                f"Line {number} of {path} is not a JSON object ({error}). Write one on each line."
            ) from None


def _table(text: str, path: Path) -> Iterator[tuple[int, dict[str, object]]]:
    """The header may follow a title, and says which delimiter the file uses."""
    for delimiter in ",;\t|":
        reader, header = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), None
        try:
            for cells in reader:
                names = [cell.strip().lower() for cell in cells]
                if set(_COLUMNS) <= set(names):
                    header = names
                elif header and any(names):
                    yield reader.line_num, dict(zip(header, cells, strict=False))
        except csv.Error as error:
            raise InputError(f"Line {reader.line_num} of {path} is not valid CSV: {error}.") from None
        if header:
            return
    raise InputError(f"{path} has no header row with the columns problem and solution. Add one.")


def _run_folder(folder: Path, problems: Path | None) -> list[Row]:
    """Solutions are paired with problems by their numbers, never by position."""
    named = sorted(
        (tuple(map(int, found.groups())), file)
        for file in folder.iterdir()
        if (found := _RUN_FILE.fullmatch(file.name))
    )
    roots = (
        [problems, problems / "KernelBench"]
        if problems
        else [each / "KernelBench" for each in folder.absolute().parents]
    )
    rows = []
    for (level, number, _), file in named:
        found_problems = [each for root in roots for each in sorted(root.glob(f"level{level}/{number}_*.py"))]
        if not found_problems:
            raise InputError(
                f"No problem level{level}/{number}_*.py fits {file.name}. Name KernelBench's folder with --problems."
            )
        rows.append(Row(found_problems[0], file))
    return rows


def check_rows(engine: Checks, rows: list[Row], terms: Terms, seed: int | None, jobs: int) -> Iterator[Result]:
    """Results in the rows' order. Until the last is out they are kept in the cache, so the same command resumes."""
    identity = [
        __version__,
        engine.device,
        terms,
        seed,
        [[str(row.problem.absolute()), str(row.solution.absolute())] for row in rows],
    ]
    journal_path = cache.root() / f"batch-{cache.digest(msgspec.json.encode(identity))}.jsonl"
    kept: dict[str, Result] = {}
    for line in journal_path.read_bytes().splitlines() if journal_path.exists() else []:
        with contextlib.suppress(msgspec.DecodeError):  # the line that a kill cut short
            entry = msgspec.json.decode(line, type=_Kept)
            kept[entry.key] = entry.result

    def check(numbered: tuple[int, Row]) -> Result:
        number, row = numbered
        try:
            problem, solution = read_problem(row.problem), read_solution(row.solution)
            key = cache.digest(msgspec.json.encode([number, problem, solution]))
            if key in kept:
                return kept[key]
            result = engine.check(problem, solution, terms, seed)
        except InputError as error:  # a broken problem costs only its own rows
            return engine.inconclusive(str(error), seed)
        if result.verdict != "inconclusive":
            with contextlib.suppress(OSError), journal_path.open("ab") as journal:
                journal.write(b"\n" + msgspec.json.encode(_Kept(key, result)))
        return result

    yield from in_order(check, enumerate(rows), jobs)
    journal_path.unlink(missing_ok=True)


def fast_p(results: list[Result]) -> dict[float, float]:
    """The share of all rows that are correct and more than p times as fast. Untimed, only p = 0 has a value."""
    thresholds = FAST_P[:1] if any(each.emulated for each in results) else FAST_P
    return {
        p: sum(each.passed and (not p or (each.speedup or 0) > p) for each in results) / len(results)
        for p in thresholds
    }
