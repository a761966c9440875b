"""What this machine has for its workers."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from kernelgauge.base import cache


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


def gpu_id(gpu: int) -> str:
    """What the machine calls the GPU that this process counts as that one."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "".join(visible.split(",")[gpu : gpu + 1]) if visible else str(gpu)


@contextlib.contextmanager
def gpu_turn(gpu: int = 0) -> Iterator[None]:
    """One holder at a time, among all threads and processes that share the cache. The system frees it on a kill."""
    with (cache.root() / f"gpu-{cache.digest(gpu_id(gpu).encode())[:8]}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing would not, if a trainer forked meanwhile
