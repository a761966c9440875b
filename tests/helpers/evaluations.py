"""Small evaluations, written out by hand."""

from kernelgauge.checking.result import Native
from kernelgauge.evaluation.store import Evaluation, Index, Outcome, Sample


def evaluation_of(models):
    """By model and then by problem, each sample's speedup; None is one that only the benchmark's own check passes."""
    index, outcomes = Index(device="a GPU", emulated=False, flags=[]), {}
    for model, problems in models.items():
        for problem, speedups in problems.items():
            for speedup in speedups:
                key, level = str(len(outcomes)), problem.rpartition("/")[0]
                index.models.setdefault(model, []).append(
                    Sample(f"{model}/{key}.py", f"{problem}.py", problem, level, "", key)
                )
                verdict, cause = ("pass", None) if speedup else ("wrong", "wrong_value")
                outcomes[key] = Outcome(
                    verdict, f"{problem} is {verdict}", 7, None, cause, None, speedup, native=Native(True, "")
                )
    return Evaluation(index, outcomes)
