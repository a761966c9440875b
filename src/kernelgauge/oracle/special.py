"""Infinities and NaN in a right answer. They must match by place, and everything else is judged without them."""

import math

import torch
from torch import Tensor


def kinds_in(values: Tensor) -> set[str]:
    """Of `inf`, `-inf` and `nan`."""
    if not values.is_floating_point() or values.dtype == torch.float4_e2m1fn_x2 or not values.numel():
        return set()
    values = values.float() if values.itemsize == 1 else values
    if all(map(math.isfinite, values.aminmax())):
        return set()
    found = {"inf": values.isposinf(), "-inf": values.isneginf(), "nan": values.isnan()}
    return {name for name, places in found.items() if places.any()}


class Specials:
    """Those of one result."""

    def __init__(self, exact: Tensor) -> None:
        self.places = ~exact.isfinite()
        self.values = exact[self.places]

    def matched_by(self, result: Tensor) -> Tensor:
        given = result.double()[self.places]
        return (given == self.values) | (given.isnan() & self.values.isnan())

    def hidden_in(self, result: Tensor) -> Tensor:
        """With zeros where it has them right, and NaN where it has something else."""
        hidden = result.to(torch.float32 if result.itemsize == 1 else result.dtype, copy=True)
        hidden[self.places] = torch.where(self.matched_by(result), 0.0, math.nan).to(hidden.dtype)
        return hidden.to(result.dtype)

    def first_missed_in(self, result: Tensor) -> str | None:
        missed = ~self.matched_by(result)
        if not missed.any():
            return None
        place = self.places.nonzero()[missed][0].tolist()
        wanted, found = float(self.values[missed][0]), float(result[tuple(place)])
        return (
            f"element {place} should be {wanted} and is {found:.8g}; "
            f"{int(missed.sum()):,} of the {len(missed):,} infinities and NaNs are not matched"
        )
