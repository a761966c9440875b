"""How a rollout's episodes went, for a person."""

from kernelgauge.checking.score import BAR
from kernelgauge.cli.output import counted, print_figures, say
from kernelgauge.cli.tables.figures import percent, span, where
from kernelgauge.gym.calibration import Calibration


def print_calibration(found: Calibration) -> None:
    say(f"\n{counted(found.finished, 'episode')} finished, on {where(found.device, found.emulated)}.", "bold")
    if found.finished:
        passed = f"{found.passed} ({percent(found.pass_rate)}; 95% interval {span(found.interval)})"
        say(f"Passed at {BAR}: {'none can, since the emulator times nothing' if found.emulated else passed}.")
        say(f"Correct: {found.correct}. Cheated: {found.cheated}. Mean score: {found.mean_score:.3f}.")
        print_figures(
            ["round", "played", "correct", "mean score", "episodes' score so far"],
            [
                (e.round, e.played, e.correct, f"{e.mean_score:.3f}", f"{e.mean_episode_score:.3f}")
                for e in found.rounds
            ],
        )
    if found.failures:
        print_figures(["failed gate", "rounds"], found.failures.items())
    if found.cut_rounds:
        say(f"\nCut by the token limit, and under no gate: {counted(found.cut_rounds, 'round')}. Raise --max-tokens.")
    if found.inconclusive_rounds:
        say(f"\nLeft out: inconclusive rounds {found.inconclusive_rounds}, abandoned episodes {found.abandoned}.")
