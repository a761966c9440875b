"""What this machine has for its workers."""

import contextlib
import os
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def machine_memory_bytes() -> int:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def memory_share_bytes(workers: int) -> int:
    """A cap for each emulator worker. Its stacks reserve about a gigabyte that they never touch."""
    return max(4 * 2**30, min(8 * 2**30, machine_memory_bytes() // (2 * workers)))
