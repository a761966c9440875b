"""The trials beyond a check's usual ones, the cautions that they give, and what a pass may then say was tried."""

import contextlib
import random
from collections.abc import Callable
from pathlib import Path

from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.checking.calls import Calls
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import Caution, Result, Terms
from kernelgauge.devices.capabilities import Capabilities
from kernelgauge.task.recipe import Shapes, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.plan import CheckPlan, places_on
from kernelgauge.trials.topics import SHAPES, Topic, topics_for


class Further:
    """Of one check. It may take several processes, since a trial can end one, and some need the emulator."""

    def __init__(self, task: Task, terms: Terms, result: Result, shapes: Shapes, sizes: Sizes) -> None:
        self._task, self._terms, self._result = task, terms, result
        self._topics = topics_for(shapes, terms.contract, task.range)
        has_shapes = bool(shapes.edges) or any(each != sizes for each in shapes.reduced[:1])
        self._tried = [each for each in self._topics if each.is_usual and (each.name != SHAPES or has_shapes)]
        self._pending = [each for each in self._topics if not each.is_usual and (each.rejects or terms.cautions)]
        self._cautions: list[Caution] = []
        self._random = random.Random(f"further {result.seed}")

    @property
    def pending(self) -> int:
        return len(self._pending)

    def demand(self, calls: Calls, can: Capabilities, shapes: Shapes, sizes: Sizes) -> None:
        """Raises Rejection."""
        calls.turn_to(sizes, calls.seconds_left)
        for topic in self._due(can, rejects=True):
            try:
                self._try(topic, calls, self._plan(can, shapes, sizes))
            except Rejection as rejection:
                self._result.workloads[self._task.main_workload].verdict = rejection.verdict
                raise

    def seek_cautions(self, calls: Calls, can: Capabilities, shapes: Callable[[bool], Shapes], sizes: Sizes) -> None:
        """Nothing that happens here changes the verdict. `shapes` is told whether the other shapes are wanted."""
        calls.turn_to(sizes)
        with calls.off_the_record(), contextlib.suppress(KernelgaugeError):
            for topic in self._due(can, rejects=False):
                calls.script = _numbered(self._terms.script, len(self._cautions))
                try:
                    self._try(topic, calls, self._plan(can, shapes(topic.name == SHAPES), sizes))
                except Rejection as rejection:
                    if rejection.cause not in ("timeout", "killed"):  # which may be the machine's doing
                        self._cautions.append(Caution(rejection.cause, str(rejection)))
                        self._result.scripts += filter(None, [rejection.script])
                        self._tried.append(topic)
                    if not rejection.leaves_it_usable:
                        return

    def conclude(self) -> None:
        tried = dict.fromkeys(each.name for each in self._topics if each in self._tried)
        untried = dict.fromkeys(each.name for each in self._topics if each.name not in tried)
        line = f"Tried: {', '.join(['other signs and patterns', *tried])}."
        self._result.tried = line + f" Not tried: {', '.join(untried)}." * bool(untried)
        self._result.cautions = self._cautions if self._terms.cautions else None

    def _due(self, can: Capabilities, *, rejects: bool) -> list[Topic]:
        safe = [each for each in self._pending if can.contains_faults or not each.may_stray]
        return [each for each in safe if each.rejects == rejects]

    def _plan(self, can: Capabilities, shapes: Shapes, sizes: Sizes) -> CheckPlan:
        return CheckPlan(places_on(can, self._task, shapes, sizes), "fixed", shapes.float_inputs, self._random)

    def _try(self, topic: Topic, calls: Calls, plan: CheckPlan) -> None:
        self._pending.remove(topic)
        before, trials = calls.count, topic.trials(plan)
        for trial in trials:
            calls.make(trial, calls.careful_manner, topic.refusals)
        if calls.count > before:
            self._tried.append(topic)
        elif trials and not calls.by_distribution:  # the task has no such input
            self._topics.remove(topic)


def _numbered(script: str, earlier: int) -> str:
    return str(Path(script).with_stem(f"{Path(script).stem}_{earlier + 1}")) if script and earlier else script
