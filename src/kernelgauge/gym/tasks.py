"""What a model is asked to do, and what a checker is asked to judge."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from kernelgauge import bundled
from kernelgauge.checking.result import DEFAULT_TIMEOUT_S, Contract, Precision, Terms
from kernelgauge.errors import InputError
from kernelgauge.problem.source import Problem, problem_files, read_problem

Language = Literal["cuda", "hip", "triton"]
Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]
Source = str | os.PathLike[str]


class Submission(Struct, frozen=True):
    problem: Problem
    solution: str
    terms: Terms
    language: Language | None = None  # None holds it to no language
    seed: int | None = None


class Rules(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Their names are the keywords of the Python API, and the fields of a request."""

    language: Language = "cuda"
    contract: Contract = "fixed"
    precision: Precision = "fp32"
    rounds: Annotated[int, Meta(ge=1, le=100)] = 4
    min_own_share: Share = 0.5
    timeout: Seconds = DEFAULT_TIMEOUT_S


class Task(Struct, frozen=True):
    problem: Problem
    rules: Rules

    def submission(self, solution: str, seed: int | None = None) -> Submission:
        rules = self.rules
        terms = Terms(rules.contract, rules.precision, rules.timeout, rules.min_own_share)
        return Submission(self.problem, solution, terms, rules.language, seed)


def make_rules(**given: object) -> Rules:
    try:
        return msgspec.convert(given, Rules)
    except msgspec.ValidationError as error:
        raise InputError(
            f"A task's option is wrong: {error}. The options are language (cuda, hip or triton), contract (fixed or "
            "general), precision (fp32 or tf32), rounds, min_own_share and timeout."
        ) from None


def find_problem(given: object) -> Problem:
    """From source text, a path, or a bundled problem's name."""
    if not isinstance(given, str | os.PathLike) or not str(given).strip():
        raise InputError(f"The problem is {given!r:.60}. Give its source, its path, or a bundled problem's name.")
    if isinstance(given, str) and "\n" in given:
        return Problem("problem", clean(given))
    return read_problem(bundled.resolve(Path(given)))


def find_problems(given: Iterable[Source]) -> list[Problem]:
    """A folder stands for its files, and nothing at all for the bundled problems."""
    found: list[Problem] = []
    for each in list(given) or bundled.problems():
        found += map(find_problem, problem_files(Path(each)) if os.path.isdir(each) else [each])
    return list(dict.fromkeys(found))


def clean(text: str) -> str:
    """With Unix line ends, and without a byte-order mark or the lone surrogates that no file can hold."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").encode(errors="replace").decode()
