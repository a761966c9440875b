"""The accesses that a watched call was seen to make wrongly. For CUDA, build/native/emulator/watch.cpp sees them."""

import contextlib
import ctypes
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_int, c_longlong, c_size_t, c_uint
from dataclasses import dataclass
from typing import Any, Literal, get_args

from kernelgauge.devices.cudart import Runtime

# In watch.cpp's order. Races are told apart since one between a read and a write is the likeliest to matter.
Kind = Literal["stray_write", "stray_read", "fault", "misaligned", "race", "race_of_writes", "race_in_warp"]
_SOURCE_LINE = re.compile(r"\bcuda_sources:(\d+)")
_LOOK_UP_S = 10


@dataclass(frozen=True)
class Access:
    writes: bool
    who: str  # such as "thread 3 of block 0"
    line: int | None
    file: str | None = None  # unless it is the solution's own


@dataclass(frozen=True)
class Sighting:
    kind: Kind
    kernel: str
    access: Access
    earlier: Access | None  # the one that it races with
    buffer: str | None  # as the kernel names it
    shared: bool
    offset_bytes: int
    buffer_bytes: int | None  # None if no buffer is near
    item_bytes: int


class _Access(ctypes.Structure):
    _fields_ = [("frames", c_size_t * 4), ("writes", c_int), ("thread", c_int), ("block", c_uint * 3)]


class _Sighting(ctypes.Structure):
    _fields_ = [
        *((name, c_char_p) for name in ("kernel", "image")),
        *((name, _Access) for name in ("access", "earlier")),
        *((name, c_longlong) for name in ("offset", "buffer_bytes")),
        *((name, c_int) for name in ("bytes", "shared", "parameter")),
    ]


def emulators_sightings(runtime: Runtime, name_of: Callable[[str, int], tuple[str, str | None]]) -> Iterator[Sighting]:
    """Of the last call, while its images are loaded. Lines are those of the CUDA source.

    `name_of` is given a kernel's stub and the place of a parameter, and gives the names of both.
    """
    kinds = get_args(Kind)
    for kind, found in zip(kinds, (_Sighting * len(kinds)).in_dll(runtime.api, "kg_sightings"), strict=True):
        if found.kernel:
            kernel, buffer = name_of(found.kernel.decode(), found.parameter)
            earlier = _access(found.earlier, found.image) if found.earlier.frames[0] else None
            size = found.buffer_bytes if found.buffer_bytes >= 0 else None
            access = _access(found.access, found.image)
            yield Sighting(kind, kernel, access, earlier, buffer, bool(found.shared), found.offset, size, found.bytes)


def describe_place(indices: Any) -> str:
    """Of a block or a program in its grid."""
    x, y, z = indices
    return f"({x}, {y}, {z})" if z else f"({x}, {y})" if y else str(x)


def _access(found: _Access, image: bytes) -> Access:
    line = None
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # it comes with the linker; the line is an extra
        command = ["addr2line", "-i", "-e", os.fsdecode(image), *(hex(each) for each in found.frames if each)]
        places = subprocess.run(command, capture_output=True, text=True, timeout=_LOOK_UP_S, check=False).stdout
        line = next(map(int, _SOURCE_LINE.findall(places)), None)
    return Access(bool(found.writes), f"thread {found.thread} of block {describe_place(found.block)}", line)
