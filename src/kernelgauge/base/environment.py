"""Settings from the environment."""

import contextlib
import math
import os

from kernelgauge.base.errors import InputError


def amount_in(variable: str, usual: float, unit: str, most: float = math.inf) -> float:
    given = os.environ.get(variable) or usual
    with contextlib.suppress(ValueError):
        if 0 <= float(given) <= most:
            return float(given)
    wanted = f"from 0 to {most:g}" if most < math.inf else f"such as {usual:g}"
    raise InputError(f"{variable} is {given!r:.40}. Give a number of {unit}, {wanted}.")
