"""An answer is right if legal rounding could have produced it. Here the float64 answer moves to meet such a one."""

import functools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from kernelgauge.oracle.decisions import Change, Decision, Decisions
from kernelgauge.task.numbers import is_code

_MOST_ROTATIONS = 8
_RANDOM_RUNS = 2
_OF_THE_SPREAD = 2  # many codes may flip at once, in more ways than a few runs show
_ONE_FIELD = 15  # codes that differ by as much are packed, and differ in a higher field


class Leeway:
    """Of one call. Its runs are made only once a result is past its bound."""

    def __init__(
        self,
        decisions: Decisions,
        exact: list[Tensor],
        dtypes: list[torch.dtype],
        run: Callable[[Change], list[Tensor]],
    ) -> None:
        self._made, self._exact, self._dtypes, self._run = decisions.made, exact, dtypes, run

    def expected(self, results: Sequence[Tensor], room: Sequence[Callable[[Tensor], Tensor]]) -> list[Tensor]:
        """The right answers nearest these, with NaN where any will do. `room` gives each one's allowed error."""
        chosen = {turn: _choice_in(self._made[turn], results[index]) for turn, index in self._shown.items()}
        differs = any(not torch.equal(each, self._made[turn].made.to(each.dtype)) for turn, each in chosen.items())
        expected = self._alike(self._run(lambda turn, _: chosen.get(turn))) if differs else list(self._exact)
        for index, result in enumerate(results):
            if runs := [each[index] for each in self._rounded_otherwise]:
                expected[index] = _within(
                    result.double(), expected[index], self._exact[index], runs, self._dtypes[index]
                )
            for run, is_crowded in self._tied_otherwise:
                moved = (run[index] - self._exact[index]).abs() > room[index](self._exact[index]) / 2
                moved = moved.any(-1, True) if is_crowded and moved.dim() else moved
                expected[index] = expected[index].masked_fill(moved, math.nan)
        return expected

    @functools.cached_property
    def _shown(self) -> dict[int, int]:
        """The decisions that are returned as they were made, each with the place of that result."""
        return {
            turn: index
            for turn, each in enumerate(self._made)
            for index, exact in enumerate(self._exact)
            if each.kind != "rounding"
            and is_code(self._dtypes[index]) == (each.kind == "places")
            and exact.numel() == each.made.numel()
            and bool(((exact.view(-1) == each.made.reshape(-1)) | exact.view(-1).isnan()).all())
        }

    @functools.cached_property
    def _rounded_otherwise(self) -> list[list[Tensor]]:
        """With the values behind each rounding as far off as they may be. A later one may go against an earlier."""
        turns = [turn for turn, each in enumerate(self._made) if each.kind == "rounding" and each.error]

        def shifted(first: int, later: int) -> list[Tensor]:
            return self._run(
                lambda turn, each: each.reach * (later, first)[turn == turns[0]] if turn in turns else None
            )

        def scattered(turn: int, each: Decision) -> Tensor | None:
            return each.reach * (2 * torch.randint_like(each.basis, 2) - 1) if turn in turns else None

        if not turns:
            return []
        runs = [shifted(*signs) for signs in [(1, 1), (-1, -1), (1, -1), (-1, 1)][: 2 + 2 * (len(turns) > 1)]]
        runs += [self._run(scattered) for _ in range(0 if all(map(is_code, self._dtypes)) else _RANDOM_RUNS)]
        return list(map(self._alike, runs))

    @functools.cached_property
    def _tied_otherwise(self) -> list[tuple[list[Tensor], bool]]:
        """Where places are not returned, each of some tied values takes a turn. With whether there were too many."""
        ties = {
            turn: _Ties(each)
            for turn, each in enumerate(self._made)
            if each.kind == "places" and turn not in self._shown and (each.error or not each.given.get("stable"))
        }
        most = max((each.most for each in ties.values()), default=1)

        def rotated(by: int) -> list[Tensor]:
            return self._run(lambda turn, _: ties[turn].rotated(by) if turn in ties and ties[turn].most > 1 else None)

        return [
            (self._alike(rotated(by)), most > _MOST_ROTATIONS + 1) for by in range(1, min(most, _MOST_ROTATIONS + 1))
        ]

    def _alike(self, run: list[Tensor]) -> list[Tensor]:
        """Where the exact answer is left unjudged, so is this."""
        pairs = zip(run, self._exact, strict=True)
        return [
            each.masked_fill(exact.isnan(), math.nan) if each.shape == exact.shape else exact for each, exact in pairs
        ]


class _Ties:
    """The runs of values, in a sort's order, that legal errors could put in any order."""

    def __init__(self, decision: Decision) -> None:
        self._axis, self._count = decision.given["dim"], decision.made.shape[decision.given["dim"]]
        descending = bool(decision.given.get("largest", decision.given.get("descending")))
        values, self._order = decision.basis.movedim(self._axis, -1).double().sort(stable=True, descending=descending)
        reach = decision.reach.movedim(self._axis, -1).gather(-1, self._order)
        apart = (values.diff().abs() > reach[..., 1:] + reach[..., :-1]) & (values[..., 1:] != values[..., :-1])
        groups = torch.nn.functional.pad(apart.cumsum(-1), (1, 0)).contiguous()
        kept = groups[..., : self._count].contiguous()
        self._starts = torch.searchsorted(groups, kept)
        self._sizes = torch.searchsorted(groups, kept, right=True) - self._starts
        self.most = int(self._sizes.max()) if self._count else 1

    def rotated(self, by: int) -> Tensor:
        ranks = torch.arange(self._count, device=self._order.device)
        return self._order.gather(-1, self._starts + (ranks - self._starts + by) % self._sizes).movedim(-1, self._axis)


def _choice_in(decision: Decision, result: Tensor) -> Tensor:
    """The solution's, in each row where it is a valid one: in range, distinct, and of the right values."""
    if decision.kind == "signs":
        return result.reshape(decision.made.shape).double()
    axis, basis, made = decision.given["dim"], decision.basis.double(), decision.made
    if decision.given.get("stable") and not decision.error:
        return made
    given = result.reshape(made.shape).long()
    places = given.clamp(0, basis.shape[axis] - 1)
    picked, wanted = basis.gather(axis, places), basis.gather(axis, made)
    if not decision.given.get("sorted", True):
        picked = picked.sort(axis, descending=decision.given["largest"]).values
    is_right = (picked == wanted) | ((picked - wanted).abs() <= 2 * decision.reach.gather(axis, made))
    is_distinct = (places.sort(axis).values.diff(dim=axis) != 0).all(axis, True)
    return torch.where((is_right & (places == given)).all(axis, True) & is_distinct, places, made)


def _within(result: Tensor, expected: Tensor, exact: Tensor, runs: list[Tensor], dtype: torch.dtype) -> Tensor:
    low, high = (functools.reduce(each, runs, exact) for each in (torch.fmin, torch.fmax))
    if not is_code(dtype):
        spread = _OF_THE_SPREAD * (high - exact).maximum(exact - low)
        return expected + (result - expected).nan_to_num(0).clamp(-spread, spread)
    is_right = (low <= result) & (result <= high)
    if not dtype.is_floating_point:
        codes = exact.nan_to_num(0).long()
        free = functools.reduce(torch.bitwise_or, (each.nan_to_num(0).long() ^ codes for each in runs))
        is_right = torch.where(high - low < _ONE_FIELD, is_right, (result.long() ^ codes) & ~free == 0)
    return torch.where(is_right, result, expected)
