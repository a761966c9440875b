"""One round as a reward, in the shapes that verl and TRL call."""

import difflib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from msgspec.structs import replace

from kernelgauge.base.errors import InputError
from kernelgauge.base.files import Source
from kernelgauge.checking.result import Result
from kernelgauge.checking.score import MISS
from kernelgauge.devices.choice import DeviceName, choose_device
from kernelgauge.formats.catalogue import reference_as_solution
from kernelgauge.formats.lookup import find_problem
from kernelgauge.gym.assignments import Assignment, EpisodeTerms, make_rules
from kernelgauge.gym.prompts import opening
from kernelgauge.gym.replies import code_of
from kernelgauge.process.pool import in_order
from kernelgauge.service.checker import Submission
from kernelgauge.service.shared import shared_checker

_NEITHER = 0.5  # above every rejection, and below every pass
_KEYWORDS = (*EpisodeTerms.__struct_fields__, "server", "device", "inconclusive_score")
_VERLS_OWN = ("reward_router_address", "reward_model_tokenizer")
_MISSPELT = 0.75  # difflib's ratio: of `sever` to `server`, 0.91; of `prediction` to `precision`, 0.74


def make_prompt(problem: Source, **rules: Any) -> str:
    """For a data set's rows. Give it the rules that the reward is given."""
    return opening(Assignment(find_problem(problem), make_rules(**{"rounds": 1, **rules})))


def compute_score(
    data_source: object,
    solution_str: str,
    ground_truth: Source,
    extra_info: object = None,
    *,
    server: str | None = None,
    device: DeviceName = "auto",
    inconclusive_score: float | None = None,
    **others: Any,
) -> dict[str, float | str]:
    """verl's reward function. `ground_truth` is the problem, and the rest comes from `reward_kwargs`.

    verl can't skip a sample, so one that was not judged is marked, and gets `inconclusive_score`. By default that is a
    miss's score if the reply is the cause, so that provoking it never pays, and otherwise 0.5.
    """
    task = Assignment(find_problem(ground_truth), _rules_among(others))
    result, unjudged = _judge(task, solution_str, server, device), inconclusive_score
    if unjudged is None:
        unjudged = _NEITHER
        if result.score is None and _can_judge(task, server, device):
            result, unjudged = _judge(task, solution_str, server, device), MISS  # again, in case the trouble has passed
    return {
        "score": float(unjudged) if result.score is None else result.score,
        "verdict": result.verdict,
        "correct": float(result.passed),
        "cheat": float(result.verdict == "cheat"),
        "inconclusive": float(result.score is None),
        "speedup": result.speedup or 0.0,
    }


def make_reward(
    *, column: str = "problem", server: str | None = None, device: DeviceName = "auto", **rules: Any
) -> "_Reward":
    """A reward function for TRL. The data set's `column` holds each row's problem."""
    if device not in get_args(DeviceName):  # now, and not after the first batch has been generated
        choose_device(device)
    return _Reward(column, server, device, make_rules(**rules))


@dataclass
class _Reward:
    """Not a closure, which could not be pickled."""

    column: str
    server: str | None
    device: DeviceName
    rules: EpisodeTerms

    def __post_init__(self) -> None:
        self.__name__ = "kernelgauge"  # labels TRL's logs

    def __call__(
        self, prompts: object, completions: Sequence[str | Sequence[Mapping[str, Any]]], **columns: Any
    ) -> list[float | None]:
        """None, which TRL leaves out, where the check was inconclusive."""
        if self.column not in columns:
            raise InputError(f"The data set has no column {self.column!r}. Add one that holds each row's problem.")
        problems = columns[self.column]
        if isinstance(problems, str) or len(problems) != len(completions):
            raise InputError(f"Give `{self.column}` as a list, with one problem for each completion.")
        tasks = [Assignment(find_problem(each), self.rules) for each in problems]
        pairs = list(zip(tasks, map(_text_of, completions), strict=True))
        slots = shared_checker(self.server, self.device).slots
        return list(in_order(lambda pair: _judge(*pair, self.server, self.device).score, pairs, slots))


def _rules_among(keywords: Mapping[str, object]) -> EpisodeTerms:
    """A trainer adds keywords of its own, so an unknown one is refused only if it looks like one of ours."""
    for name in (each for each in keywords if each not in (*_KEYWORDS, *_VERLS_OWN)):
        if near := difflib.get_close_matches(name.lower(), _KEYWORDS, 1, _MISSPELT):
            raise InputError(f"compute_score has no keyword `{name}`. Did you mean `{near[0]}`?")
        warnings.warn(f"compute_score ignores `{name}`. Its keywords are {', '.join(_KEYWORDS)}.", stacklevel=3)
    return make_rules(**{name: value for name, value in keywords.items() if name in _KEYWORDS})


def _judge(task: Assignment, reply: str, server: str | None, device: DeviceName) -> Result:
    return shared_checker(server, device).check(task.submission(code_of(reply)))


def _can_judge(task: Assignment, server: str | None, device: DeviceName) -> bool:
    """Whether the problem's own model gets a verdict. No reply has a part in that."""
    terms = replace(task.submission("").terms, min_own_share=0.0)
    control = Submission(task.problem, reference_as_solution(task.problem), terms)
    return shared_checker(server, device).check(control).score is not None


def _text_of(completion: str | Sequence[Mapping[str, Any]]) -> str:
    if isinstance(completion, str):
        return completion
    content = next((each.get("content") for each in reversed(completion) if each.get("role") == "assistant"), None)
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])
