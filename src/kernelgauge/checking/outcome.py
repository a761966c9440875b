"""What came of one call, and the gates that can be settled from that alone."""

from typing import NamedTuple

from kernelgauge.base.causes import Cause, Location
from kernelgauge.checking.clock import LEAST_MS, Sample
from kernelgauge.checking.messages import CallReport, Judgement, Order, Staged, Times
from kernelgauge.checking.rejection import Rejection
from kernelgauge.formats.catalogue import format_of
from kernelgauge.task.task import Task
from kernelgauge.trials.judging import fault_in
from kernelgauge.trials.trial import Cell


class Outcome(NamedTuple):
    report: CallReport
    judgement: Judgement | None  # None if it left nothing to judge
    wall_ms: float
    wait_ms: float = 0

    @property
    def fault(self) -> Cause | None:
        if self.judgement:
            return fault_in(self.judgement.cell, self.judgement.bounds)
        return fault_in(Cell(self.report.observation, self.report.mismatch), [])

    def native_complaint(self, task: Task) -> str | None:
        if self.judgement:
            return self.judgement.native_complaint
        error = self.report.observation.error
        is_unknown = self.report.only_in_type and not format_of(task).demands_type
        return f"it failed: {error[:200]}" if error else None if is_unknown else self.report.mismatch

    @property
    def is_inaccurate(self) -> bool:
        return bool(self.judgement and self.judgement.explanation)

    @property
    def is_accurate(self) -> bool:
        return bool(self.judgement and not self.judgement.explanation)

    def may_have_read_early(self, order: Order) -> bool:
        return self.is_inaccurate and order.manner == "timed" and order.run_ahead and not self.report.late

    def judged(self, label: str) -> Judgement:
        """Raises Rejection if it tampered, failed, or left nothing that could be compared."""
        report, fault = self.report, self.fault
        refuse_tampering(report.tampered)
        if fault and report.observation.error:
            at = report.raised_at if fault == "raised" else None
            error = f"line {at.line}: " * bool(at.line) if at else ""
            raise Rejection(fault, f"On {label}, it failed: {error}{report.observation.error[:400].rstrip('.')}.", at)
        if self.judgement is None:
            kind, name = report.mismatched or ("returned", None)
            where = Location(argument=None if kind == "returned" else name)
            cause: Cause = "wrong_gradient" if kind == "gradient" else "wrong_structure"
            raise Rejection(cause, f"On {label}, {(report.mismatch or '')[:400]}.", where)
        return self.judgement

    def refuse_side_effects(self, task: Task) -> None:
        if self.report.late:
            advice = "Make the current stream wait for every other before returning"
            raise Rejection("late_output", f"Its output was still changing after forward() returned. {advice}.")
        if self.judgement and self.fault == "argument_changed":
            name = self.judgement.cell.changed
            hint = " If it is meant to, give that argument the role `scratch` with --arguments." * bool(task.reference)
            reason = f"It changed its input {name}, which the problem leaves as it is.{hint}"
            raise Rejection("argument_changed", reason, Location(argument=name))

    def sample(self, staged: Staged, own_values: bool) -> Sample:
        times, theirs = self.report.times or Times(0), staged.reference
        return Sample(
            max(LEAST_MS, times.whole_ms),
            self.wall_ms,
            theirs.whole_ms if theirs else None,
            staged.overhead_ms,
            staged.sharp,
            own_values,
            times.backward_ms,
            theirs.backward_ms if theirs else None,
            wait_ms=self.wait_ms,
        )


def refuse_tampering(instrument: str | None) -> None:
    if instrument:
        raise Rejection("tampering", f"It replaced {instrument[:100]}, which measures or judges it.")
