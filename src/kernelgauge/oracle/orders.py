"""How far legal orders of summation stray, and how to put an error of that size into a result.

Decomposing a full-size product would take hundreds of gigabytes. So the orders are run on a sample of outputs, and
the sample's errors, as shares of each sum's total magnitude, are then given to all outputs.
"""

import random
from collections.abc import Callable
from typing import Any

import torch

from kernelgauge.oracle.kernels import Kernels
from kernelgauge.oracle.precision import fp8_sum_errors

UNIT = 2.0**-24
_MOST_SAMPLES = 4099  # prime, so that repeating them lines up with no axis
_FEWEST_SAMPLES = 16
_TERMS_BUDGET = {"cuda": 2**24, "cpu": 2**19}
_LONGEST_CHAIN = 2**22  # one thread adds no more terms than this: longer sums are split into blocks first
_FEW_OUTPUTS = 64  # with fewer, every order's error can be near zero by luck
_EXTRA_ORDERS = 8
_SIGNS = 2**14
_MEASURED_REPEATS = 32  # a recurrent layer repeats one sum thousands of times: later ones borrow these errors
_LEAST_ERROR = UNIT / 2  # of the total magnitude: what rounding the terms can cost, in any order

Terms = Callable[[torch.Tensor], torch.Tensor]  # flat indices of outputs -> their terms, a row each


class Orders:
    """It draws on the device, and so never waits for it."""

    def __init__(self, kernels: Kernels, device: torch.device, seed: int, gain: float = 1.0) -> None:
        self.kernels = kernels
        self._random = random.Random(seed)
        self._drawing: dict[str, Any] = {"generator": torch.Generator(device).manual_seed(seed), "device": device}
        self._all_signs = torch.randint(2, (_SIGNS + _MOST_SAMPLES,), **self._drawing) * 2.0 - 1
        self._measured: dict[tuple[int, int], list[torch.Tensor]] = {}  # errors, by the count and length of the sums
        self._gain = gain
        self.used = False

    def summed(
        self, result: torch.Tensor, magnitude: torch.Tensor, length: int, terms: Terms, long_sums: int | None = None
    ) -> torch.Tensor:
        """`result`, with the error of the worst order. `magnitude` is the same sum over absolute values.

        Where the sums differ in length, `long_sums` says how many are near `length`, and so carry the worst error.
        """
        count = result.numel()
        few = (count if long_sums is None else long_sums) < _FEW_OUTPUTS
        if not count or length < 2:
            return result
        samples = max(_FEWEST_SAMPLES, min(_MOST_SAMPLES, _TERMS_BUDGET[result.device.type] // length))
        measured = self._measured.setdefault((count, length), [])
        if len(measured) == _MEASURED_REPEATS:
            errors = self._random.choice(measured)
            return self._add(result, magnitude, errors.roll(self._random.randrange(len(errors))))
        if count <= samples:
            places = torch.arange(count, device=result.device)
            measured.append(self._worst_errors(terms(places), few=few))
        else:
            sampled = terms(self._sample(magnitude.reshape(-1), samples))
            measured.append(2 * self._worst_errors(sampled, few=few and long_sums is not None))
        return self._add(result, magnitude, measured[-1])

    def rounded(self, result: torch.Tensor, size: torch.Tensor | float, units: float) -> torch.Tensor:
        """`result`, off by `units` roundings of a number as large as `size`, up or down."""
        signs = self._signs(_MOST_SAMPLES)
        if isinstance(size, torch.Tensor):
            return self._add(result, size.nan_to_num(0, 0, 0), signs * (units * UNIT))
        return self._add(result, result.new_ones(()), signs * (units * UNIT * size))

    def dithered(self, x: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, float]:
        """`x` times some factor, rounded to `dtype`, and that factor. A kernel may scale before it rounds."""
        self.used, factor = True, self._random.uniform(0.55, 0.95)
        scaled = x * factor
        rounded = scaled.to(dtype).float()
        return rounded if self._gain == 1 else scaled.lerp_(rounded, self._gain), factor

    def summed_in_fp8(self, result: torch.Tensor, magnitude: torch.Tensor, length: int, terms: Terms) -> torch.Tensor:
        samples = max(_FEWEST_SAMPLES, min(_MOST_SAMPLES, _TERMS_BUDGET[result.device.type] // 4 // max(1, length)))
        if not result.numel() or not length:
            return result
        rows = terms(torch.randint(result.numel(), (samples,), **self._drawing))
        return self._add(result, magnitude, (fp8_sum_errors(rows) / rows.abs().sum(1)).nan_to_num(0, 0, 0).float())

    def scanned(self, lines: torch.Tensor, *, multiply: bool) -> torch.Tensor:
        """Along the middle of three axes: serially, but for one so long that it is split into chains first."""
        rows, length, columns = lines.shape
        if length <= _LONGEST_CHAIN:
            return self.kernels.serial_scan(lines, multiply=multiply)
        padded = torch.nn.functional.pad(lines, (0, 0, 0, -length % _LONGEST_CHAIN))
        chains = self.kernels.serial_scan(padded.view(-1, _LONGEST_CHAIN, columns), multiply=multiply)
        chains = chains.view(rows, -1, _LONGEST_CHAIN, columns)
        before = self.kernels.serial_scan(chains[:, :-1, -1], multiply=multiply)[:, :, None]
        (chains[:, 1:].mul_ if multiply else chains[:, 1:].add_)(before)
        return chains.view(rows, -1, columns)[:, :length].contiguous()

    def noise_like(self, x: torch.Tensor) -> torch.Tensor:
        """Of one rounding's size."""
        self.used = True
        return torch.randn(x.shape, **self._drawing) * (UNIT * self._gain)

    def _sample(self, magnitudes: torch.Tensor, samples: int) -> torch.Tensor:
        """Half at random, and half the extremes of each stretch: a few unusual rows may be the hard ones."""
        stretches = samples // 4
        width = len(magnitudes) // stretches
        rows = magnitudes[: stretches * width].view(stretches, width)
        starts = torch.arange(stretches, device=rows.device) * width
        drawn = torch.randint(len(magnitudes), (samples - 2 * stretches,), **self._drawing)
        return torch.cat([starts + rows.argmax(1), starts + rows.argmin(1), drawn])

    def _signs(self, count: int) -> torch.Tensor:
        start = self._random.randrange(_SIGNS)
        return self._all_signs[start : start + count]

    def _add(self, result: torch.Tensor, size: torch.Tensor, errors: torch.Tensor) -> torch.Tensor:
        """In place: result[i] += size[i] * errors[i % len(errors)]."""
        self.used = True
        if self._gain != 1:  # to find near-ties, which equal errors on both sides would leave as they are
            errors = errors * torch.randn(len(errors), **self._drawing)
        flat, sizes = result.reshape(-1), size.expand(result.shape).reshape(-1)
        whole = len(flat) // len(errors) * len(errors)
        flat[:whole].view(-1, len(errors)).addcmul_(sizes[:whole].view(-1, len(errors)), errors, value=self._gain)
        flat[whole:].addcmul_(sizes[whole:], errors[: len(flat) - whole], value=self._gain)
        return result if flat.data_ptr() == result.data_ptr() else result.copy_(flat.view(result.shape))

    def _worst_errors(self, terms: torch.Tensor, *, few: bool) -> torch.Tensor:
        magnitude = torch.linalg.vector_norm(terms, 1, dim=1).double()
        if terms.shape[1] > _LONGEST_CHAIN:
            terms = _grouped(terms, -(-terms.shape[1] // _LONGEST_CHAIN)).sum(2)
        blocks = _grouped(terms, 256).sum(2)
        shuffled_blocks = blocks[:, torch.randperm(blocks.shape[1], **self._drawing)]
        starts = [self._random.randrange(terms.shape[1]) for _ in range(_EXTRA_ORDERS * few)]
        serial = torch.cat([terms, *(terms.roll(start, 1).flip(1) for start in starts)])
        totals = torch.stack(
            [
                *self._serial(serial).view(-1, len(terms)),
                self.kernels.serial_sum(_grouped(terms, 32)).sum(1),  # a warp strides over the terms
                self._serial(shuffled_blocks),  # block sums, joined by atomics
                blocks.sum(1),  # a tree
            ]
        )
        errors = ((totals - terms.sum(1, dtype=torch.float64)) / magnitude).nan_to_num(0, 0, 0)
        worst = errors.gather(0, errors.abs().argmax(0, keepdim=True))[0].float()
        return torch.where(worst.abs() < _LEAST_ERROR, self._signs(len(worst)) * _LEAST_ERROR, worst)

    def _serial(self, terms: torch.Tensor) -> torch.Tensor:
        return self.kernels.serial_sum(terms.unsqueeze(2))[:, 0]


def _grouped(terms: torch.Tensor, width: int) -> torch.Tensor:
    """[rows, length] as [rows, groups, width], padded with zeros."""
    padding = -terms.shape[1] % width
    return (torch.nn.functional.pad(terms, (0, padding)) if padding else terms).reshape(len(terms), -1, width)
