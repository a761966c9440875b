"""What a model is asked to do, and what a checker is asked to judge."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from kernelgauge.analysis.witness import Contract
from kernelgauge.checking.result import DEFAULT_TIMEOUT_S, Precision, Terms
from kernelgauge.errors import InputError
from kernelgauge.problem.source import Problem

Language = Literal["cuda", "hip", "triton"]
Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]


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
            f"A task's rule is wrong: {error}. The rules are language (cuda, hip or triton), contract (fixed or "
            "general), precision (fp32 or tf32), rounds, min_own_share and timeout."
        ) from None
