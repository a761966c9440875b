"""The interpreter's operations for a call that is made again, to find the access behind a rejection."""

import linecache
import re
import traceback
from typing import Any

import numpy
import torch
from triton.runtime.interpreter import _get_np_dtype

from kernelgauge.devices.sightings import Access, Kind, Sighting, describe_place
from kernelgauge.languages.triton.memory import Array, Memory
from kernelgauge.languages.triton.operations import Operations
from kernelgauge.languages.triton.python import _SELF

_BAND_BYTES = 4 * 2**20
_MOST_WATCHED = 2**20  # addresses in one launch: one race is enough

_Made = tuple[Access, bool]  # and whether it is atomic


class WatchedOperations(Operations):
    """Programs are what may race here: within one, the interpreter keeps Triton's own order."""

    def __init__(self, memory: Memory, kernel: str, arguments: dict[str, Any], found: dict[Kind, Sighting]) -> None:
        super().__init__(memory)
        self._kernel, self._found = kernel, found
        self._tensors = {name: each for name, each in arguments.items() if isinstance(each, torch.Tensor)}
        self._latest: tuple[dict[int, _Made], dict[int, _Made]] = {}, {}  # by address: read, and written
        self._writing = self._atomic = False

    def create_atomic_rmw(self, *given: Any, **named: Any) -> Any:
        self._atomic = True
        return super().create_atomic_rmw(*given, **named)

    def create_atomic_cas(self, *given: Any, **named: Any) -> Any:
        self._atomic = True
        return super().create_atomic_cas(*given, **named)

    def _writable(self, ptrs: Any, mask: Any) -> Any:
        self._writing = True
        return super()._writable(ptrs, mask)

    def _allowed(self, ptrs: Any, mask: Any) -> tuple[Any, Array | None]:
        flags = mask if isinstance(mask, numpy.ndarray) else mask.data
        addresses = ptrs.data[numpy.broadcast_to(flags.astype(bool), ptrs.data.shape)].tolist()
        made = Access(self._writing, f"program {describe_place(self.grid_idx)}", *_place()), self._atomic
        self._writing = self._atomic = False
        self._see(addresses, _get_np_dtype(ptrs.get_element_ty()).itemsize, made)
        return super()._allowed(ptrs, mask)

    def _see(self, addresses: list[int], item_bytes: int, made: _Made) -> None:
        (access, atomic), (read, written) = made, self._latest
        spans = [(each.data_ptr(), each.nbytes()) for each in map(torch.Tensor.untyped_storage, self._tensors.values())]
        for address in addresses:
            if not any(0 <= address - start <= size - item_bytes for start, size in spans):
                self._sight("stray_write" if access.writes else "stray_read", address, item_bytes, access)
            for earlier, was_atomic in filter(
                None, (written.get(address), read.get(address) if access.writes else None)
            ):
                if earlier.who != access.who and not (atomic and was_atomic):
                    kind: Kind = "race_of_writes" if earlier.writes and access.writes else "race"
                    self._sight(kind, address, item_bytes, access, earlier)
            if len(read) + len(written) < _MOST_WATCHED:
                self._latest[access.writes][address] = made

    def _sight(self, kind: Kind, address: int, item_bytes: int, access: Access, earlier: Access | None = None) -> None:
        if kind in self._found:
            return

        def distance(name: str) -> int:
            storage = self._tensors[name].untyped_storage()
            return max(storage.data_ptr() - address, address - storage.data_ptr() - storage.nbytes())

        name = min(self._tensors, key=distance, default=None)
        if name is None or distance(name) >= _BAND_BYTES:
            self._found.setdefault(
                "fault", Sighting("fault", self._kernel, access, None, None, False, 0, None, item_bytes)
            )
        else:
            tensor = self._tensors[name]
            size = tensor.untyped_storage().nbytes() - int(tensor.storage_offset()) * tensor.element_size()
            offset = address - tensor.data_ptr()
            self._found[kind] = Sighting(kind, self._kernel, access, earlier, name, False, offset, size, item_bytes)


def _place() -> tuple[int | None, str | None]:
    """The line and the file that are being interpreted, outside Triton's own functions."""
    for frame, line in traceback.walk_stack(None):
        names, code = frame.f_globals, frame.f_code
        if _SELF in names and not names.get("__name__", "").startswith("triton."):
            kernel: Any = names.get(code.co_name)
            while hasattr(kernel, "fn"):  # through its decorators
                kernel = kernel.fn
            if not (own := getattr(kernel, "__code__", None)):
                break
            below = linecache.getlines(own.co_filename)[own.co_firstlineno - 1 :]
            decorators = next((i for i, text in enumerate(below) if re.match(r"\s*def\b", text)), 0)
            return own.co_firstlineno + decorators + line - code.co_firstlineno, own.co_filename
    return None, None
