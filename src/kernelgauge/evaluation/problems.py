"""The problems of an evaluation, and which of them a solution's file answers."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelgauge import bundled
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import clean
from kernelgauge.formats.lookup import problem_files
from kernelgauge.formats.readers.functions import names_function
from kernelgauge.service.lists import RUN_FILE

_LEVEL = re.compile(r"level\d+")
_MARKS = ("problem.yaml", "task.yml", "definition.json")
# What tells one sample from another after its problem's name: relu_3, relu-sample-3, relu (3), relu--fused.
_SAMPLE_SUFFIX = re.compile(r"[-_. ](?:sample[-_]?)?\(?\d+\)?$|--.*")


@dataclass(frozen=True)
class Problem:
    path: Path  # as `check` takes it
    level: str  # the folder that groups it with others, if there is one
    names: tuple[str, ...]  # that a solution may be named after; the first is its own

    @property
    def name(self) -> str:
        return clean(f"{self.level}/{self.names[0]}" if self.level else self.names[0])


class Problems:
    """Nothing is read but folders: a benchmark may hold thousands of problems that no model attempted."""

    def __init__(self, places: Sequence[Path]) -> None:
        self.all = list({os.path.abspath(e.path): e for place in places for e in _problems_at(place)}.values())
        self._by_name: dict[str, list[Problem]] = defaultdict(list)
        self._by_number: dict[tuple[str, int], Problem] = {}
        first_of: dict[str, Problem] = {}
        for each in self.all:
            if (first := first_of.setdefault(each.name, each)) is not each:
                raise InputError(f"The problems {first.path} and {each.path} have one name. Give --problems only one.")
            for name in each.names:
                self._by_name[name].append(each)
            if number := re.match(r"(\d+)_", each.names[0]):
                self._by_number.setdefault((each.level, int(number[1])), each)

    def named_by(self, file: Path) -> Problem | None:
        """By the file's own name. `file` is relative to its model's folder."""
        if numbers := RUN_FILE.fullmatch(file.name):
            return self._by_number.get((f"level{int(numbers[1])}", int(numbers[2])))
        return self.called(file.stem, file) or self.called(_SAMPLE_SUFFIX.sub("", file.stem), file)

    def holding(self, file: Path) -> Problem | None:
        """By a folder that it is in."""
        return next(filter(None, (self.called(each.name, file) for each in file.parents)), None)

    def called(self, name: str, file: Path) -> Problem | None:
        found = self._by_name.get(name, [])
        if len(found) > 1 and len(found := [each for each in found if each.level in file.parts] or found) > 1:
            raise InputError(
                f"The solution {file} may be for {found[0].name} or for {found[1].name}. "
                "Put it in a folder that is named after its level, or give --problems only one of them."
            )
        return next(iter(found), None)


def _problems_at(place: Path) -> Iterable[Problem]:
    if names_function(place):
        where, _, entry = str(place).rpartition(":")
        home = Path(where).stem if where.endswith(".py") else where
        return [Problem(place, "", (f"{home}.{entry}", *{home, entry}))]
    path = bundled.resolve(place)
    if not os.path.exists(path):
        raise InputError(f"--problems names {place}, which does not exist. Check the path.")
    return [_problem(each, path) for each in _files_at(path)]


def _files_at(path: Path) -> list[Path]:
    levels = [each for root in (path, path / "KernelBench") for each in root.glob("level*") if _is_level(each)]
    try:
        return [file for each in sorted(levels) or [path] for file in problem_files(each)]
    except InputError:  # KernelBench's files may be grouped under any names
        if files := sorted(path.glob("[!._]*/[!._]*.py")):
            return files
        raise


def _is_level(folder: Path) -> bool:
    return bool(_LEVEL.fullmatch(folder.name) and folder.is_dir() and any(folder.iterdir()))


def _problem(path: Path, root: Path) -> Problem:
    whole = Path(os.path.abspath(path.parent if path.name in _MARKS else path))
    is_grouped = _LEVEL.fullmatch(whole.parent.name) or Path(os.path.abspath(root)) in whole.parent.parents
    return Problem(path, whole.parent.name if is_grouped else "", (whole.name if whole.is_dir() else whole.stem,))
