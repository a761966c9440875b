"""Run a mutant on a recorded call: from its site on, and no further if it writes there what the original wrote."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernelgauge.audit.bench.recording import Allocation, Launch, Operator, Recording, Step
from kernelgauge.audit.bench.swapping import on_guarded
from kernelgauge.devices.base import Device
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.oracle.kernels import Kernels


class Replay:
    def __init__(self, recording: Recording, conditions: Conditions, device: Device, kernels: Kernels) -> None:
        self._steps, self._conditions, self._device, self._kernels = recording.steps, conditions, device, kernels
        self._launches: dict[str | None, dict[int, Launch]] = {}
        # A replay can start at a step if no later one overwrites a buffer that was made before it.
        self._starts: list[int] = []
        earliest = len(self._steps)
        for index, step in reversed(list(enumerate(self._steps))):
            earliest = min(earliest, index, *(recording.made_at[each] for each in step.written))
            self._starts += [index] * (earliest == index)
            if isinstance(step, Launch):
                self._launches.setdefault(step.site, {})[index] = step
        self._right_up_to = len(self._steps)  # later buffers may hold what a mutant made of them

    def run(
        self, site: str, mutant: Any, baseline_effort: float | None, *, may_stop: bool = True
    ) -> tuple[bool, Observation]:
        """Whether the recorded call's result now holds the mutant's. If not, the mutant's is the original's.

        To learn whether it may stop at the site takes a pass over what was written there.
        """
        launches = self._launches.get(site)
        if not launches:  # at these sizes, the model takes another path
            return False, Observation()
        start, end = self._start_for(min(launches)), max(launches) + 1
        self._catch_up(start)
        poisoned = {storage for each in launches.values() for storage in each.written}
        faulty = on_guarded(self._device, mutant.run)

        def work() -> bool:
            differences = []
            for index, step in enumerate(self._steps[start:end], start):
                if isinstance(step, Allocation) and step.written[0] in poisoned:
                    self._device.make_unwritten(step.written[0])
                elif launch := launches.get(index):
                    self._launch(faulty, launch)
                    if may_stop:
                        differences.append(self._kernels.fingerprint(launch.written) != launch.fingerprint)
                else:
                    self._redo([step])
            changed = not may_stop or bool(torch.cat(differences).any())
            self._redo(self._steps[end:] if changed else [])
            return changed

        self._right_up_to = start
        changed, seen = self._watch(work, self._steps[start:], baseline_effort, mutant)
        seen.launches = len(launches)
        return bool(changed), seen

    def run_originals(self) -> Observation:
        """Each site's own kernel, as if it were a mutant. What goes wrong then is ours, and proves no fault."""
        for site, launches in sorted(self._launches.items(), key=lambda each: -min(each[1])):
            seen = self.run(site, launches[min(launches)].module, None)[1] if site else Observation()
            if seen.error or seen.stray_writes:
                return seen
        return Observation()

    def fingerprint_read(self, site: str) -> int:
        """Of what the site's launches only read. It holds from one mutant to the next, unless one of them strays."""
        launches = self._launches.get(site)
        if not launches:
            return 0
        start = self._start_for(min(launches))
        self._catch_up(start)
        rewritten = {each for step in self._steps[start:] for each in step.written}
        read = dict.fromkeys(each for launch in launches.values() for each in launch.only_read)
        return int(self._kernels.fingerprint([each for each in read if each not in rewritten]))

    def _start_for(self, index: int) -> int:
        return next(each for each in self._starts if each <= index)

    def _catch_up(self, start: int) -> None:
        if behind := self._steps[self._right_up_to : start]:
            self._watch(functools.partial(self._redo, behind), behind, None)
            self._right_up_to = start

    def _watch(
        self, work: Callable[[], Any], steps: Sequence[Step], baseline_effort: float | None, *mutant: Any
    ) -> tuple[Any, Observation]:
        modules = dict.fromkeys([*mutant, *(each.module for each in steps if isinstance(each, Launch))])
        with torch.no_grad():
            return self._device.watch(work, self._conditions, baseline_effort, [each.kg_image for each in modules])

    def _redo(self, steps: Sequence[Step]) -> None:
        """The original's kernels write all of their output, so its buffers need no new poison."""
        for step in steps:
            if isinstance(step, Operator):
                step.redo()
            elif isinstance(step, Launch):
                self._launch(step.module.run, step)

    def _launch(self, run: Callable[..., None], launch: Launch) -> None:
        with self._device.solution_scope():
            run(*launch.arguments)
