"""How every table words a figure."""

from kernelgauge.analysis.intervals import Interval


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def share_of(count: int, total: int) -> str:
    return f"{count} {count / total:>6.1%}" if total else "-"


def span(interval: Interval | None) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}" if interval else "-"


def where(device: str, emulated: bool) -> str:
    return "the emulator (not GPU figures)" if emulated else device
