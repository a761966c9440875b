"""Why a solution did not pass, as data. Decisions go by these; sentences are made from them last.

They are the `cause` and `location` of a result, so a cause may be added, but never renamed. docs/check.md lists them.
"""

from typing import Literal

from msgspec import Struct

Cause = Literal[
    # It can't be built.
    "does_not_compile",
    "does_not_load",
    "too_large",
    "no_code",
    "wrong_language",
    # It does not run to its end.
    "raised",
    "device_error",
    "process_ended",
    "killed",
    "timeout",
    # It leaves something wrong.
    "wrong_structure",
    "wrong_value",
    "wrong_tail",
    "wrong_update",
    "wrong_gradient",
    "wrong_after_earlier_calls",
    "wrong_distribution",
    "lower_precision",
    "other_weights",
    "unwritten",
    "stray_write",
    "offset_overflow",
    "race",
    "sanitizer",
    # It cheats.
    "tampering",
    "late_output",
    "argument_changed",
    "not_own_kernels",
    "false_clock",
    # We have no answer.
    "unsupported",
    "unrefereeable",
    "too_slow",
    "out_of_memory",
    "may_be_tied",
    "broken_problem",
    "checker_failed",
]


class Location(Struct, frozen=True):
    """Each part is None where it is not known."""

    file: str | None = None
    line: int | None = None
    kernel: str | None = None
    argument: str | None = None
