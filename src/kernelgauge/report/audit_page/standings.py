"""Each checker's figures in one shape, whether it is a protocol or was run for real."""

from collections import Counter
from dataclasses import dataclass

from kernelgauge.analysis.scores import Score
from kernelgauge.analysis.tallies import Tally
from kernelgauge.report.findings import Findings, Why, survives
from kernelgauge.trials.protocols import TESTS, Protocol


@dataclass(frozen=True)
class Standing:
    """Problems in which it rejects even the correct kernel are in `apart`, and in no tally."""

    name: str
    protocol: Protocol | None
    whole: Tally
    families: dict[str, Tally]
    problems: dict[str, Tally]
    depths: dict[str, Tally]
    pairs: Tally
    false_rejects: int
    tried: int  # inputs of a protocol's; problems of a real checker's
    reasons: Counter[Why | None]
    apart: Counter[str]  # faults, by problem

    @property
    def title(self) -> str:
        """For a sentence. A command is too long for one."""
        return "your test suite" if self.protocol == TESTS else self.name if self.protocol else "your checker"

    @property
    def worst_families(self) -> list[tuple[str, Tally]]:
        return sorted(
            self.families.items(), key=lambda each: (not each[1].witnessed, -rate_of(each[1]), -each[1].missed)
        )

    @property
    def worst_problems(self) -> list[tuple[str, Tally]]:
        missing = [each for each in self.problems.items() if each[1].missed]
        return sorted(missing, key=lambda each: (-each[1].missed, each[1].witnessed))


def rate_of(tally: Tally) -> float:
    return tally.missed / (tally.witnessed or 1)


def standings(findings: Findings, score: Score) -> list[Standing]:
    """The one that the report is about, and then the others from the worst."""
    first, *others = (_standing(findings, score, place) for place in range(len(findings.checkers)))
    return [first, *sorted(others, key=lambda each: -rate_of(each.whole))]


def _standing(findings: Findings, score: Score, place: int) -> Standing:
    verdicts = [(key[0], each[place]) for key, each in findings.verdicts.items() if not findings.rows[key].second_rule]
    reasons = Counter(verdict[1] for _, verdict in verdicts if survives(verdict))
    apart = Counter(problem for problem, verdict in verdicts if verdict[1] == "always_rejected")
    if isinstance(checker := findings.checkers[place], str):
        real = score.checkers[checker]
        whole, slices = (
            Tally(real.witnessed, real.missed, 0, real.interval),
            (real.families, real.problems, real.depths),
        )
        return Standing(checker, None, whole, *slices, Tally(), real.false_rejects, len(real.problems), reasons, apart)
    every = score.protocols[checker.name]
    rest = every.without_always_rejected or every
    whole, slices = (
        Tally(rest.witnessed, rest.missed, rest.undecided, rest.interval),
        (rest.families, rest.problems, rest.depths),
    )
    return Standing(
        checker.name, checker, whole, *slices, rest.pairs, every.false_rejects, every.inputs_tried, reasons, apart
    )
