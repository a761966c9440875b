"""What a batch is to check: a list of problems and solutions, or a folder that KernelBench wrote."""

import contextlib
import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text
from kernelgauge.formats.lookup import problem_files, solutions_in
from kernelgauge.formats.readers.functions import names_function

MAX_LIST_BYTES = 64 * 2**20
RUN_FILE = re.compile(r"level_(\d+)_problem_(\d+)_sample_(\d+)_kernel\.py")
_COLUMNS = ("problem", "solution")


@dataclass(frozen=True)
class Row:
    problem: Path
    solution: Path


def read_rows(path: Path, problems: Path | None) -> list[Row]:
    rows = _run_folder(path, problems) if path.is_dir() else _listed(path)
    if not rows:
        raise InputError(f"{path} lists no solution to check.")
    for number, row in enumerate(rows, 1):
        for role, file in zip(_COLUMNS, (row.problem, row.solution), strict=True):
            # Unlike Path's, this takes a name that is too long.
            if not os.path.exists(str(file).rpartition(":")[0] if names_function(file) else file):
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
    """Solutions are paired with problems by their numbers, or else their names, never by position."""
    named = sorted(
        (tuple(map(int, found.groups())), file) for file in folder.iterdir() if (found := RUN_FILE.fullmatch(file.name))
    )
    if not named and problems and (listed := [each for each in problem_files(problems) if each.suffix != ".py"]):
        rows = [Row(each, file) for each in listed for file in solutions_in(folder, each)]
        return rows or [Row(each, file) for each in listed[: len(listed) == 1] for file in problem_files(folder)]
    if not named and problems:
        return [Row(problems / file.name, file) for file in problem_files(folder)]
    if not named:
        raise InputError(f"No file in {folder} is named as in a KernelBench run. Name their problems with --problems.")
    roots = (
        [problems, problems / "KernelBench", *[problems.parent] * problems.name.startswith("level")]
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
