"""How every table words a figure."""

from collections.abc import Sequence

from kernelgauge.analysis.intervals import Interval
from kernelgauge.base.files import clean


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def share_of(count: int, total: int) -> str:
    return f"{count} {count / total:>6.1%}" if total else "-"


def span(interval: Interval | None) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}" if interval else "-"


def where(device: str, emulated: bool) -> str:
    return "the emulator (not GPU figures)" if emulated else device


def few(names: Sequence[object], most: int = 10) -> str:
    return ", ".join(clean(str(each)) for each in names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
