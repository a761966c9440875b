"""Whose doing an `inconclusive` is. Any reply can provoke one, so it must not pay better than a miss."""

from msgspec.structs import replace

from kernelgauge.checking.result import Result
from kernelgauge.checking.score import MISS
from kernelgauge.formats.catalogue import reference_as_solution
from kernelgauge.service.checker import Checker, Submission


def is_in_doubt(result: Result) -> bool:
    """What the emulator can't run is our lack, and no reply's."""
    return result.score is None and (not result.emulated or result.cause == "checker_failed")


def control_for(submission: Submission) -> Submission:
    """The problem's own model. No reply has a part in whether that gets a verdict."""
    terms = replace(submission.terms, min_own_share=0.0, cautions=False)
    return Submission(submission.problem, reference_as_solution(submission.problem), terms)


def charged(again: Result) -> Result:
    """The reply's second result, after the control got a verdict. The trouble may have passed meanwhile."""
    return replace(again, score=MISS) if again.score is None else again


def judge(checker: Checker, submission: Submission, *, always_in_doubt: bool = False) -> Result:
    result = checker.check(submission)
    doubted = result.score is None if always_in_doubt else is_in_doubt(result)
    if doubted and checker.check(control_for(submission)).score is not None:
        return charged(checker.check(submission))
    return result
