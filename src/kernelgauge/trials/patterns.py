"""The shape of an error, where one explains it: a ratio, an offset, a transpose, a shift, or rounded operands."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

Room = Callable[[Tensor], Tensor]  # how far each of these expected values may be missed

_SAMPLED = 2**18  # elements
_LEAST_WRONG = 4  # for each number that a pattern is fitted with
_LEFT_OVER = 1e-3  # of an element's error, once the pattern is taken out
_FEWEST_FOR_ROUNDING, _LEAST_CORRELATION = 32, 0.45


def pattern_in(got: Tensor, exact: Tensor, room: Room) -> str | None:
    """Only one that accounts for every wrong element of a sample, and spoils no right one."""
    if got.dim() == 0 or got.numel() < _LEAST_WRONG:
        return None
    rows, columns = _sample(got.numel() // got.shape[-1], got.shape[-1], got.device)
    places = rows[:, None] * got.shape[-1] + columns
    found, expected = got.reshape(-1)[places].double(), exact.reshape(-1)[places].double()
    judged = ~expected.isnan()
    found, expected = found.where(judged, 0), expected.where(judged, 0)
    error = (found - expected).abs()
    wrong = error > room(expected)
    if wrong.sum() < _LEAST_WRONG or not error.isfinite().all():
        return None

    def explains(predicted: Tensor) -> bool:
        allowed = room(predicted).maximum(room(expected)) + _LEFT_OVER * error
        return bool((((found - predicted).abs() <= allowed) | ~judged).all())

    moves = _moves(places, exact.shape)
    moved = ((words, exact.reshape(-1)[source].double().where(source >= 0, found)) for words, source in moves)
    fitted = _fits(found, expected, wrong) if got.is_floating_point() else ()
    return next((words for each in (moved, fitted) for words, predicted in each if explains(predicted)), None)


def rounding_in(got: Tensor, exact: Tensor, rounded_runs: Iterable[tuple[str, Tensor]]) -> str | None:
    """The first precision whose rounding of the inputs gives the reference much the same errors, element by element."""
    step = -(-got.numel() // _SAMPLED)
    found, expected = (each.reshape(-1)[::step].double() for each in (got, exact))
    judged = (found - expected).isfinite()
    if judged.sum() < _FEWEST_FOR_ROUNDING:
        return None
    error = _irregular_part((found - expected)[judged], expected[judged])
    for name, result in rounded_runs:
        its = _irregular_part((result.reshape(-1)[::step].double() - expected)[judged], expected[judged])
        # By signs too, or a few large elements could agree by chance.
        alike = min(
            torch.cosine_similarity(error, its, 0, 0), (error.sign() * its.sign()).sum() / (its != 0).sum() * 1.5
        )
        if alike > max(_LEAST_CORRELATION, 5 / len(error) ** 0.5) and 0.5 < error @ its / (its @ its) < 2:
            return name
    return None


def _irregular_part(error: Tensor, expected: Tensor) -> Tensor:
    """Without its constant offset and ratio, which many faults share with rounding towards zero."""
    error, centred = error - error.mean(), expected - expected.mean()
    return error - centred * (error @ centred / (centred @ centred)).nan_to_num(0)


def _sample(rows: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Spread evenly, with the last of each."""
    most_columns = min(width, max(_SAMPLED // rows, 512))
    counts = (rows, min(rows, _SAMPLED // most_columns)), (width, most_columns)
    first, second = (
        torch.linspace(0, of - 1, n, dtype=torch.float64, device=device).round().long() for of, n in counts
    )
    return first, second


def _moves(places: Tensor, shape: torch.Size) -> Iterator[tuple[str, Tensor]]:
    """Where each element's value might have come from; -1 for anywhere."""
    width = shape[-1]
    if len(shape) > 1 and (height := shape[-2]) > 1 and width > 1:
        within = places % (height * width)
        start, words = places - within, "it is the right answer with its last two axes transposed"
        yield words, start + within % height * width + within // height
        yield words, start + within % width * height + within // width
    for step, way in ((1, "after"), (-1, "before")) if width > 2 * _LEAST_WRONG else ():
        source = places - places % width + (places % width + step).clamp(0, width - 1)
        yield f"each element holds the answer of the one {way} it", source.where(source != places, -1)


def _fits(found: Tensor, expected: Tensor, wrong: Tensor) -> Iterator[tuple[str, Tensor]]:
    for along, name in (((0, 1), ""), ((1,), "row"), ((0,), "column")):
        if name and (1 in found.shape or wrong.sum() < _LEAST_WRONG * wrong.sum(along).count_nonzero()):
            continue
        ratio = ((found * expected).sum(along, True) / expected.square().sum(along, True)).nan_to_num(1)
        offset = (found - expected).mean(along, True)
        if name:
            yield f"each {name} is off by a factor of its own, {_span(ratio)}", expected * ratio
            yield f"each {name} is off by an amount of its own, {_span(offset)}", expected + offset
        else:
            yield f"every element is {float(ratio):.6g} times what it should be, a constant ratio", expected * ratio
            yield f"every element is off by {float(offset):+.6g}, a constant offset", expected + offset


def _span(values: Tensor) -> str:
    return f"from {float(values.min()):.6g} to {float(values.max()):.6g}"
