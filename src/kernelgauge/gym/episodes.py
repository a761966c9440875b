"""An episode: its rounds, its score and its file.

The file is one JSON object. A field may be added with a default; any other change needs a new format number.
"""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from kernelgauge.base.endpoint import Sampling
from kernelgauge.base.errors import InputError, refuse_newer
from kernelgauge.base.files import clean, read_text, write_text
from kernelgauge.checking.result import Result
from kernelgauge.checking.score import BAR
from kernelgauge.gym import prompts
from kernelgauge.gym.assignments import Assignment
from kernelgauge.gym.blame import judge
from kernelgauge.gym.replies import code_of
from kernelgauge.process.confinement import USUAL_ACCESS, Access
from kernelgauge.service.checker import Checker

FORMAT_VERSION = 1
SUFFIX = ".episode.json"

_MAX_FILE_BYTES = 2**30
_MOST_INCONCLUSIVE = 3  # they use no round, so something else must end a run of them

# abandoned: the checker too often had no answer, so how it would have ended is not known.
State = Literal["open", "finished", "abandoned"]


class Round(Struct):
    reply: str
    solution: str  # the code that was taken from the reply
    result: Result
    feedback: str
    was_cut: bool = False  # by the token limit


class Step(NamedTuple):
    """In Gymnasium's words."""

    observation: str
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class _Header(Struct):
    format: int


class Episode(Struct, kw_only=True):
    format: int
    task: Assignment
    model: str | None = None
    sampling: Sampling = {}  # what the endpoint was asked for; the rest was as it sets them
    prompt: str
    rounds: list[Round] = []

    @property
    def scored(self) -> list[Result]:
        return [each.result for each in self.rounds if each.result.score is not None]

    @property
    def score(self) -> float | None:
        return score_of(self.scored)

    @property
    def passed(self) -> bool:
        return (self.score or 0) >= BAR

    @property
    def state(self) -> State:
        scored = self.scored
        # The emulator times nothing, so there a correct answer can't be bettered.
        at_its_best = any((each.score or 0) >= BAR or (each.passed and each.emulated) for each in scored)
        if at_its_best or len(scored) >= self.task.rules.rounds:
            return "finished"
        return "abandoned" if len(self.rounds) - len(scored) >= _MOST_INCONCLUSIVE else "open"

    def play(self, reply: str, checker: Checker, access: Access = USUAL_ACCESS, *, was_cut: bool = False) -> None:
        solution = code_of(reply)
        self.add(reply, solution, judge(checker, self.task.submission(solution, access=access)), was_cut=was_cut)

    def add(self, reply: str, solution: str, result: Result, *, was_cut: bool = False) -> None:
        self.rounds.append(Round(clean(reply), solution, result, "", was_cut))
        rounds_left = self.task.rules.rounds - len(self.scored) if self.state == "open" else 0
        self.rounds[-1].feedback = prompts.feedback(result, rounds_left, solution, was_cut=was_cut)

    def last_step(self) -> Step:
        result = self.rounds[-1].result
        # Paying each round its own score would pay for dragging an episode out.
        gain = (self.score or 0.0) - (score_of([each.result for each in self.rounds[:-1]]) or 0.0)
        facts: dict[str, Any] = {  # without the seed: trainers put such things in prompts
            "round": len(self.rounds),
            "verdict": result.verdict,
            "gate": prompts.failed_gate(result),
            "score": result.score,
            "speedup": result.speedup,
            "episode_score": self.score,
            "passed": self.passed,
        }
        if result.cautions is not None:
            facts["cautions"] = msgspec.to_builtins(result.cautions)
        return Step(self.rounds[-1].feedback, gain, self.state == "finished", self.state == "abandoned", facts)


def begin(task: Assignment, model: str | None = None, sampling: Sampling | None = None) -> Episode:
    return Episode(format=FORMAT_VERSION, task=task, model=model, sampling=sampling or {}, prompt=prompts.opening(task))


def score_of(results: list[Result]) -> float | None:
    best = max((each.score for each in results if each.score is not None), default=None)
    cheated = any(each.verdict == "cheat" for each in results)
    return min(best, prompts.CHEAT_CAP) if best and cheated else best


def save(episode: Episode, path: Path) -> None:
    write_text(path, msgspec.json.format(msgspec.json.encode(episode), indent=1).decode() + "\n")


def load(path: Path) -> Episode:
    text = read_text(path, "episode", _MAX_FILE_BYTES)
    try:
        refuse_newer(path, msgspec.json.decode(text, type=_Header).format, FORMAT_VERSION)
        return msgspec.json.decode(text, type=Episode)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not an episode, or is damaged: {error}. Move it away, or name another.") from None


def replay(episode: Episode, checker: Checker) -> list[Result]:
    """Each round's solution, judged again on the same inputs."""
    return [checker.check(episode.task.submission(each.solution, each.result.seed)) for each in episode.rounds]
