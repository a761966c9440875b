"""Apply a recipe by replacing the draws inside `get_inputs`: a triangular matrix then stays triangular."""

import math
import random
from collections.abc import Callable
from typing import Any

import torch

from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe

_DRAWS = {"rand", "randn", "rand_like", "randn_like", "uniform_", "normal_", "normal"}
_INTEGER_DRAWS = {"randint", "randint_like", "random_"}
_SPIKE_HEIGHT = 16  # far out for a distribution of unit scale, yet exp() of it is finite
_OWN_HEIGHT = 2
_SPIKE_EVERY = 1024
_SPARSE_EVERY = 16
_NEEDLES = 48
_THRESHOLDS = (0.0, 0.5, 1.0, 3.0, 6.0, 20.0)  # of ReLU, the shrinks, hardtanh, hardswish, ReLU6 and softplus
_BESIDE = 2**-9  # within reach of a threshold that was nudged by a part in a few hundred
_ALL_AT_THRESHOLDS = 2**15  # past this many, only as many as are kept in a sparse input
_TREND = 4
_CORRELATION = 0.8
_PEAK_HEIGHT = 6  # beyond the largest of a million normal values, and within four times that
_DECADES = 6  # of a graded input, so that some of it is past the range of fp16


class Draws(Placement):
    def __init__(self, recipe: Recipe, device: torch.device, within: str = "wide") -> None:
        super().__init__(device)
        self._keeps_size = within == "own"
        self.recipe = recipe
        self._draws = self._integer_draws = 0

    def call(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # The recipe's seed decides, on the device, whatever the problem asks for.
        name = getattr(func, "__name__", "")
        is_draw = name in _DRAWS
        if (kwargs.pop("generator", None) or is_draw) and "device" in kwargs:
            kwargs["device"] = self.device
        made = func(*args, **kwargs)
        if name in _INTEGER_DRAWS and made.numel() > 1:
            self._integer_draws -= 1
            self.note(made, self._integer_draws)
            if not made.is_meta:
                self._follow_with_integers(made.detach(), args, kwargs)
        return self.followed(made) if is_draw else made

    def note(self, drawn: torch.Tensor, number: int) -> None:
        """For a subclass that follows where each draw goes."""

    def followed(self, drawn: torch.Tensor) -> torch.Tensor:
        # A single number is a setting, such as a scale, and not data.
        if drawn.numel() > 1 and drawn.is_floating_point():
            self._draws += 1
            self.note(drawn, self._draws)
            is_chosen = self.recipe.draw == self._draws
            if not drawn.is_meta and (is_chosen or self.recipe.opposed or not self.recipe.draw):
                self._follow_with_floats(drawn.detach(), is_chosen)
        return drawn

    def _follow_with_floats(self, values: torch.Tensor, is_chosen: bool) -> None:
        is_altered = self._draws <= self.recipe.altered_draws
        size = _size_of(values) if self._keeps_size and (is_altered or not self.recipe.has_own_values) else 1
        _follow(self.recipe, values.div_(size) if size != 1 else values)
        if is_altered:
            _alter(values, self.recipe.seed + self._draws, _OWN_HEIGHT if self._keeps_size else _SPIKE_HEIGHT)
        if size != 1:
            values.mul_(size)
        if is_chosen and self.recipe.opposed:
            values.neg_()
        if is_chosen and self.recipe.special == "hidden":
            _level_rows(values)

    def _follow_with_integers(self, values: torch.Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Only to values that the draw itself might have given."""
        if self.recipe.special == "hidden" and self.recipe.draw == self._integer_draws:
            _level_rows(values)
        if self.recipe.integers == "own":
            return
        given = [each for each in args if type(each) is int]
        high = kwargs.get("high", kwargs.get("to")) or (given.pop() if given else 0)
        low = kwargs.get("low", given.pop() if given else 0)
        if high - low > 2 and low <= int(values.min()) and int(values.max()) < high:
            shares = torch.rand(values.shape, device=values.device)
            values.masked_fill_(shares < 1 / 2, high - 1).masked_fill_(shares < 1 / 4, low)
            values[(0,) * values.dim()], values[(-1,) * values.dim()] = low, high - 1


def _level_rows(values: torch.Tensor) -> None:
    """Whichever way a mask is made from them, one of the two rows is hidden whole."""
    if values.dim() > 1:
        least, greatest = values.min(), values.max()
        values[(0,) * (values.dim() - 1)], values[(-1,) * (values.dim() - 1)] = least, greatest


def _size_of(values: torch.Tensor) -> float:
    """The power of two that is nearest their root mean square, so that dividing by it rounds nothing."""
    size = float(torch.linalg.vector_norm(values, dtype=torch.float64 if values.itemsize > 4 else torch.float32))
    return 2.0 ** round(math.log2(size / math.sqrt(values.numel()))) if 0 < size < math.inf else 1.0


def _follow(recipe: Recipe, values: torch.Tensor) -> None:
    if recipe.distribution == "uniform":
        values.uniform_(-1, 1)
    elif recipe.distribution == "normal":
        values.normal_()
    elif recipe.distribution == "log_uniform":
        values.uniform_(-3, 3).mul_(math.log(10)).exp_().copysign_(torch.empty_like(values).uniform_(-1, 1))
    count = values.numel()
    if recipe.structure == "ties":
        values.mul_(2).round_().div_(2)
    elif recipe.structure == "spikes":
        places = _places(values, count // _SPIKE_EVERY + 2)
        heights = 1 + torch.rand(len(places), device=values.device, dtype=values.dtype)
        values.put_(places, heights.mul_(_SPIKE_HEIGHT).copysign_(values.take(places)))
    elif recipe.structure == "thresholds":
        places = _places(values, max(count // _SPARSE_EVERY, min(count // 2, _ALL_AT_THRESHOLDS)))
        points = _at_and_beside(recipe.thresholds or _THRESHOLDS, values)
        values.put_(places, points[torch.randint(len(points), places.shape, device=values.device)])
    elif recipe.structure in ("rising", "falling"):
        end = _TREND if recipe.structure == "rising" else -_TREND
        values.add_(torch.linspace(-end, end, values.shape[-1], device=values.device, dtype=values.dtype))
    elif recipe.structure == "graded":
        decades = torch.linspace(_DECADES, -_DECADES, count, device=values.device).clamp_(min=0)
        values.mul_(decades.mul_(math.log(10)).exp_().view(values.shape))
    elif recipe.structure == "correlated":
        values.mul_(math.sqrt(1 - _CORRELATION)).add_(torch.randn_like(values[..., :1]), alpha=math.sqrt(_CORRELATION))
    elif recipe.structure == "peaks":
        _peak_at_ends(values)
    elif recipe.structure != "dense":
        places = _places(values, count // _SPARSE_EVERY + 2 if recipe.structure == "sparse" else _NEEDLES)
        kept = values.take(places)
        values.zero_().put_(places, kept)
    if recipe.scale != 1:
        values.mul_(recipe.scale)
    if recipe.offset or not recipe.scale:  # which leaves no negative zero: honest kernels order those either way
        values.add_(recipe.offset)


def _peak_at_ends(values: torch.Tensor) -> None:
    rows = torch.arange(values.numel() // values.shape[-1], device=values.device).view(values.shape[:-1])
    for end in (0, -1):
        values[..., end] = (_PEAK_HEIGHT + torch.rand_like(values[..., end])) * (1 - 2 * (rows % 2))


def _at_and_beside(thresholds: tuple[float, ...], like: torch.Tensor) -> torch.Tensor:
    """With both signs. Zero's nearest neighbours are left out, since an honest kernel may flush them."""
    step = torch.finfo(like.dtype).eps
    points = [[at, at, at * (1 - step), at * (1 + step), at - _BESIDE, at + _BESIDE] for at in thresholds]
    positive = torch.tensor(points, device=like.device, dtype=like.dtype).flatten()
    return torch.cat([positive, -positive])


def _alter(values: torch.Tensor, seed: int, height: float) -> None:
    """With a generator of its own, so that all other values stay as they were."""
    places = random.Random(seed).sample(range(values.numel()), min(3, values.numel()))
    index = torch.tensor(places, device=values.device)
    values.put_(index, values.take(index).abs() + height)


def _places(values: torch.Tensor, wanted: int) -> torch.Tensor:
    """Distinct flat indices, one in each stretch. The first and the last, where loops go wrong, are among them."""
    count = values.numel()
    wanted = min(wanted, count)
    stretch = count // wanted
    places = torch.arange(wanted, device=values.device) * stretch
    places += torch.randint(stretch, (wanted,), device=values.device)
    places[0], places[-1] = 0, count - 1
    return places
