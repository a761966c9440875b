"""What a model is asked to do, and what a checker is asked to judge."""

from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from kernelgauge.base.errors import InputError
from kernelgauge.checking.result import DEFAULT_TIMEOUT_S, BaselineKind, Precision, Terms
from kernelgauge.process.confinement import USUAL_ACCESS, Access
from kernelgauge.service.checker import Language, Submission
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Contract

Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]


class EpisodeTerms(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Their names are the keywords of the Python API, and the fields of a request."""

    language: Language = "cuda"
    contract: Contract = "fixed"
    precision: Precision = "fp32"
    rounds: Annotated[int, Meta(ge=1, le=100)] = 4
    min_own_share: Share = 0.5
    timeout: Seconds = DEFAULT_TIMEOUT_S
    cautions: bool | UnsetType = UNSET  # a rollout's files are named by a hash of these, which must not change
    baseline: BaselineKind | UnsetType = UNSET


class Assignment(Struct, frozen=True):
    problem: Task
    rules: EpisodeTerms

    def submission(self, solution: str, seed: int | None = None, access: Access = USUAL_ACCESS) -> Submission:
        rules = self.rules
        terms = Terms(
            rules.contract,
            rules.precision,
            rules.timeout,
            rules.min_own_share,
            cautions=bool(rules.cautions),
            access=access,
            baseline=rules.baseline or "eager",
        )
        return Submission(self.problem, solution, terms, rules.language, seed)


def make_rules(**given: object) -> EpisodeTerms:
    try:
        return msgspec.convert(given, EpisodeTerms)
    except msgspec.ValidationError as error:
        raise InputError(
            f"A task's rule is wrong: {error}. The rules are language (cuda, hip or triton), contract (fixed or "
            "general), precision (fp32 or tf32), rounds, min_own_share, timeout, cautions and baseline."
        ) from None
