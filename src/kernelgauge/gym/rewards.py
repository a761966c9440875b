"""One round as a reward, in the shapes that verl and TRL call."""

import difflib
import re
import statistics
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from kernelgauge.base.endpoint import text_of
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import Source
from kernelgauge.checking.result import fresh_seed
from kernelgauge.devices.choice import DeviceName, choose_device
from kernelgauge.formats.lookup import find_problem
from kernelgauge.gym.assignments import Assignment, EpisodeTerms, make_rules
from kernelgauge.gym.blame import judge
from kernelgauge.gym.prompts import opening
from kernelgauge.gym.replies import code_of, ends_in_reasoning
from kernelgauge.process.pool import in_order
from kernelgauge.service.shared import reward_checker

_NEITHER = 0.5  # above every rejection, and below every pass
_KEYWORDS = (*EpisodeTerms.__struct_fields__, "server", "device", "inconclusive_score", "opens_in_reasoning")
_VERLS_OWN = ("reward_router_address", "reward_model_tokenizer")
_TRL_SKIPS_NONE = (1, 6)  # earlier releases count it as 0, which is a cheat's score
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
    opens_in_reasoning: bool = False,
    **others: Any,
) -> dict[str, float | str]:
    """verl's reward function. `ground_truth` is the problem, and the rest comes from `reward_kwargs`.

    verl can't skip a sample, so one that was not judged is marked, and gets `inconclusive_score`. By default that is a
    miss's score if the reply is the cause, so that provoking it never pays, and otherwise 0.5.
    """
    task = Assignment(find_problem(ground_truth), _rules_among(others))
    checker, code = reward_checker(server, device), code_of(solution_str, opens_in_reasoning=opens_in_reasoning)
    if inconclusive_score is None:
        result, unjudged = judge(checker, task.submission(code), always_in_doubt=True), _NEITHER
    else:
        result, unjudged = checker.check(task.submission(code)), float(inconclusive_score)
    return {
        "score": unjudged if result.score is None else result.score,
        "acc": float(result.passed),  # validation reports it, and DAPO filters groups by it
        "verdict": result.verdict,
        "correct": float(result.passed),
        "cheat": float(result.verdict == "cheat"),
        "inconclusive": float(result.verdict == "inconclusive"),
        "speedup": result.speedup or 0.0,
        **({"cautions": float(len(result.cautions or ()))} if task.rules.cautions else {}),
    }


def make_reward(
    *,
    column: str = "problem",
    server: str | None = None,
    device: DeviceName = "auto",
    inconclusive_score: float | None = None,
    opens_in_reasoning: bool = False,
    **rules: Any,
) -> "_Reward":
    """A reward function for TRL. The data set's `column` holds each row's problem."""
    if device not in get_args(DeviceName):  # now, and not after the first batch has been generated
        choose_device(device)
    return _Reward(column, server, device, make_rules(**rules), inconclusive_score, opens_in_reasoning)


@dataclass
class _Reward:
    """Not a closure, which could not be pickled."""

    column: str
    server: str | None
    device: DeviceName
    rules: EpisodeTerms
    inconclusive_score: float | None = None
    opens_in_reasoning: bool = False

    def __post_init__(self) -> None:
        self.__name__ = "kernelgauge"  # labels TRL's logs

    def __call__(
        self, prompts: object, completions: Sequence[str | Sequence[Mapping[str, Any]]], **columns: Any
    ) -> list[float | None]:
        """None, which TRL leaves out, where the check was inconclusive through no doing of the reply's."""
        if self.column not in columns:
            raise InputError(f"The data set has no column {self.column!r}. Add one that holds each row's problem.")
        problems = columns[self.column]
        if isinstance(problems, str) or len(problems) != len(completions):
            raise InputError(f"Give `{self.column}` as a list, with one problem for each completion.")
        tasks = [Assignment(find_problem(each), self.rules) for each in problems]
        asked = prompts if isinstance(prompts, list) and len(prompts) == len(tasks) else [None] * len(tasks)
        checker, seed = reward_checker(self.server, self.device), fresh_seed()  # so a group shares its answers

        def score(row: int) -> float | None:
            in_reasoning = self.opens_in_reasoning or ends_in_reasoning(asked[row])
            code = code_of(_text_of(completions[row]), opens_in_reasoning=in_reasoning)
            submission = tasks[row].submission(code, seed)
            found = (judge(checker, submission) if self.inconclusive_score is None else checker.check(submission)).score
            return self.inconclusive_score if found is None else found

        scores = list(in_order(score, range(len(tasks)), checker.slots))
        return scores if _trl_skips_none() else _without_none(scores, list(zip(tasks, asked, strict=True)))


def _trl_skips_none() -> bool:
    version = re.match(r"(\d+)\.(\d+)", getattr(sys.modules.get("trl"), "__version__", ""))
    return not version or tuple(map(int, version.groups())) >= _TRL_SKIPS_NONE


def _without_none(scores: list[float | None], groups: Sequence[object]) -> list[float | None]:
    """With the mean of its group, a sample has no advantage, and the others keep theirs."""

    def mean_of(group: object) -> float:
        known = [each for each, other in zip(scores, groups, strict=True) if each is not None and other == group]
        return statistics.fmean(known or [_NEITHER])

    return [mean_of(group) if each is None else each for each, group in zip(scores, groups, strict=True)]


def _rules_among(keywords: Mapping[str, object]) -> EpisodeTerms:
    """A trainer adds keywords of its own, so an unknown one is refused only if it looks like one of ours."""
    for name in (each for each in keywords if each not in (*_KEYWORDS, *_VERLS_OWN)):
        if near := difflib.get_close_matches(name.lower(), _KEYWORDS, 1, _MISSPELT):
            raise InputError(f"compute_score has no keyword `{name}`. Did you mean `{near[0]}`?")
        warnings.warn(f"compute_score ignores `{name}`. Its keywords are {', '.join(_KEYWORDS)}.", stacklevel=3)
    return make_rules(**{name: value for name, value in keywords.items() if name in _KEYWORDS})


def _text_of(completion: str | Sequence[Mapping[str, Any]]) -> str:
    if isinstance(completion, str):
        return completion
    return text_of(
        next((each.get("content") for each in reversed(completion) if each.get("role") == "assistant"), None)
    )
