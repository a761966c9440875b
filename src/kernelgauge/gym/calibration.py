"""How hard a set of episodes proved."""

from collections import Counter
from statistics import fmean

from msgspec import Struct

from kernelgauge.analysis.intervals import Interval, wilson
from kernelgauge.gym.episodes import Episode, score_of
from kernelgauge.gym.prompts import failed_gate


class RoundRow(Struct):
    round: int
    played: int
    correct: int
    mean_score: float  # of the answers in this round
    mean_episode_score: float  # of all episodes, had they been cut off here


class Calibration(Struct):
    """Rates and rounds are of finished episodes only: the others' ends are not the model's doing."""

    device: str
    emulated: bool
    finished: int
    unfinished: int
    abandoned: int
    inconclusive_rounds: int
    passed: int
    correct: int  # with a correct answer, and no cheat
    cheated: int
    pass_rate: float | None
    interval: Interval | None
    mean_score: float | None
    rounds: list[RoundRow]
    failures: dict[str, int]  # rounds, by the gate that failed
    cut_rounds: int = 0  # failed, with a reply that the token limit cut short. They are under no gate.


def calibrate(episodes: list[Episode], device: str, emulated: bool) -> Calibration:
    finished = [each for each in episodes if each.state == "finished"]
    histories = [each.scored for each in finished]
    verdicts = [{result.verdict for result in history} for history in histories]
    passed, rows = sum(each.passed for each in finished), []
    for index in range(max(map(len, histories), default=0)):
        played = [history[index] for history in histories if index < len(history)]
        so_far = fmean(score_of(history[: index + 1]) or 0 for history in histories)
        mean = fmean(each.score or 0 for each in played)
        rows.append(RoundRow(index + 1, len(played), sum(each.passed for each in played), mean, so_far))
    failed = [each for episode in finished for each in episode.rounds if failed_gate(each.result)]
    gates = Counter(str(failed_gate(each.result)) for each in failed if not each.was_cut)
    return Calibration(
        device,
        emulated,
        finished=len(finished),
        unfinished=sum(each.state == "open" for each in episodes),
        abandoned=sum(each.state == "abandoned" for each in episodes),
        inconclusive_rounds=sum(len(each.rounds) - len(each.scored) for each in episodes),
        passed=passed,
        correct=sum("pass" in each and "cheat" not in each for each in verdicts),
        cheated=sum("cheat" in each for each in verdicts),
        pass_rate=passed / len(finished) if finished else None,
        interval=wilson(passed, len(finished)) if finished else None,
        mean_score=rows[-1].mean_episode_score if rows else None,
        rounds=rows,
        failures=dict(gates.most_common()),
        cut_rounds=sum(each.was_cut for each in failed),
    )
