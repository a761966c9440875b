"""What a user must hear of, though the work goes on."""

import functools
import warnings


class KernelgaugeWarning(UserWarning):
    """The command prints it as one line. In a program it is a warning like any other."""


@functools.cache
def warn_once(text: str) -> None:
    warnings.warn(text, KernelgaugeWarning, stacklevel=2)
