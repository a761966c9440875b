"""The process in which a witness runs."""

import math
from typing import Any

import torch

from kernelgauge.audit.bench.loaded import LoadedSubject
from kernelgauge.oracle.case import Case
from kernelgauge.oracle.reference import InvalidInput
from kernelgauge.oracle.service import OracleService
from kernelgauge.reproduction.witnessing import Called, Element, Witnessing
from kernelgauge.run.records import Subject
from kernelgauge.trials.explain import explain
from kernelgauge.trials.judging import first_wrong
from kernelgauge.trials.trial import Baseline, Cell, Trial

_ELEMENTS_SHOWN = 5
_PIECE = 2**22  # elements at a time: an output may take a third of the device's memory


class _Keeping(LoadedSubject):
    """The audit's own call, and also what it left."""

    def run(self, trial: Trial, baseline_effort: float | None) -> Cell:
        if baseline_effort is None:  # a mutant may hang, and a first call has no deadline
            self.warm_up(trial)
        return self._run_whole(trial, None, baseline_effort)

    def _call(self, *given: Any, **named: Any) -> Any:
        made = super()._call(*given, **named)
        self.left: Any = made.left
        return made


class Witness(OracleService, Witnessing):
    def call(self, subject: Subject, trial: Trial, baseline_effort: float | None) -> Called:
        self._return_memory()
        with self._memory_blamed(subject.problem):
            loaded = _Keeping(subject, self._device, self._kernels)
            try:
                case = loaded.case(trial)
                called = Called(self._device.name, Baseline(None, case.bounds))
            except InvalidInput as refusal:
                return Called(self._device.name, Baseline(str(refusal)))
            called.baseline.cell = cell = loaded.run(trial, baseline_effort)
            if baseline_effort is not None and cell.comparisons and isinstance(case, Case):
                called.difference, called.elements = _difference(case, case.arrange(loaded.left), cell)
            return called


def _difference(case: Case, results: list[torch.Tensor], cell: Cell) -> tuple[str, list[Element]]:
    index = first_wrong(cell, case.bounds)
    if index is None:
        return "", []
    got, exact = case.without_specials(index, results[index]), case.expected[index]
    bound = (cell.bounds or case.bounds)[index]
    words = explain(got, exact, case.rms[index], bound, cell.comparisons[index], other_weights=False)[0]
    return f"in {case.parts[index].describe()}, " * (len(case.parts) > 1) + words, _furthest(got, exact)


def _furthest(got: torch.Tensor, exact: torch.Tensor) -> list[Element]:
    found, expected, candidates = got.reshape(-1), exact.reshape(-1), list[tuple[float, int]]()
    for start in range(0, len(found), _PIECE):
        wanted = expected[start : start + _PIECE].double()
        gaps = (found[start : start + _PIECE].double() - wanted).abs().nan_to_num(math.inf)
        sizes, places = gaps.masked_fill_(wanted.isnan(), 0).topk(min(_ELEMENTS_SHOWN, len(gaps)))
        candidates += zip(sizes.tolist(), (places + start).tolist(), strict=True)
    largest = max(size for size, _ in candidates)
    chosen = [place for size, place in sorted(candidates, reverse=True) if size and size >= largest / 100]
    return [
        Element(
            [int(each) for each in torch.unravel_index(torch.tensor(place), got.shape)] if got.dim() else [],
            f"{expected[place].item():.8g}",
            f"{found[place].item():.8g}",
        )
        for place in sorted(chosen[:_ELEMENTS_SHOWN])
    ]
