"""The failures that reach a user. Each message names the cause and the way out."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kernelgauge.base import scratch

if TYPE_CHECKING:
    from kernelgauge.base.causes import Cause, Location


class KernelgaugeError(Exception):
    """Base of every failure that is reported as one message, with no traceback."""

    exit_code = 3
    cause: "Cause" = "checker_failed"

    def __init__(self, message: str, *, cause: "Cause | None" = None, location: "Location | None" = None) -> None:
        super().__init__(message)
        self.cause, self.location = cause or self.cause, location
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename == __file__:
            frame = frame.f_back
        self.made_in = frame.f_code.co_filename  # a traceback would not do: errors are kept, and raised again


class InputError(KernelgaugeError):
    """The user's input is at fault: a flag, a missing file, a broken problem."""

    exit_code = 2
    cause: "Cause" = "broken_problem"


class EntryError(InputError):
    """A solution lacks the function that was named, or that can't take the problem's arguments."""


class UnsupportedError(KernelgaugeError):
    """We can't answer here: a tool is missing, or the code needs something that we lack."""

    cause: "Cause" = "unsupported"


class TooSlowError(UnsupportedError):
    """We might answer at smaller sizes."""

    cause: "Cause" = "too_slow"


class OutOfMemoryError(UnsupportedError):
    """We might answer with the device's memory to ourselves."""

    cause: "Cause" = "out_of_memory"


class BuildError(KernelgaugeError):
    """The solution can't be compiled, imported or constructed, by its own mistake."""

    cause: "Cause" = "does_not_compile"

    def __init__(
        self,
        message: str,
        where: tuple[str, int] | None = None,
        *,
        cause: "Cause | None" = None,
        location: "Location | None" = None,
        further: Sequence[tuple[str, tuple[str, int] | None]] = (),
    ) -> None:
        super().__init__(message, cause=cause, location=location)
        self.further = list(further)  # the compiler's next errors, each with its own `where`
        self.where = where  # the C++ source that a compiler refused, and the line in it


class NoAnswerError(KernelgaugeError):
    """The work ran, and left nothing to report."""


def refuse_newer(what: object, version: int, newest: int) -> None:
    """`what` is a stored file, or words for it."""
    if version > newest:
        raise InputError(f"{what} has format {version}, and this kernelgauge reads up to {newest}. Upgrade it.")


def summarise(error: BaseException, limit: int = 300) -> str:
    """An exception from other people's code, as one short line."""
    text = " ".join(str(error).split())
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    return f"{type(error).__name__}: {text}{scratch.hint_for(error)}" if text else type(error).__name__
