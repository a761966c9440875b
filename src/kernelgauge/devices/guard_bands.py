"""A GPU's guard bands: memory on both sides of a buffer, whose pattern shows a stray write."""

import itertools
import weakref
from collections import deque

import torch

from kernelgauge.task.tensors import bytes_of, extent_of

_WATCHED_BYTES = 2 * 2**20  # of each band
_BAND_SHARE = 16  # a large buffer's bands go on, unwatched, so that a stray of a few rows meets mapped memory
_FEWEST_WATCHED, _MOST_WATCHED, _MOST_WATCHED_BYTES = 4, 64, 2**33


def band_bytes(buffer_bytes: int) -> int:
    return max(_WATCHED_BYTES, buffer_bytes // _BAND_SHARE // 512 * 512)


def lacks_bands(tensor: torch.Tensor) -> bool:
    before = int(tensor.storage_offset()) * tensor.element_size()
    own = extent_of(tensor.shape, tensor.stride()) * tensor.element_size()
    return bool(tensor.numel()) and min(before, tensor.untyped_storage().nbytes() - before - own) < _WATCHED_BYTES


class Bands:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        # Of each guarded buffer, the length of a band in words, and what its watched part holds.
        self._guards: weakref.WeakKeyDictionary[torch.UntypedStorage, tuple[int, int]] = weakref.WeakKeyDictionary()
        self.begin(poison=True)

    def begin(self, *, poison: bool) -> None:
        self._poison, self._serials = poison, itertools.count()
        self._watched: deque[tuple[torch.Tensor, int]] = deque()
        self._written: list[torch.Tensor] = []

    def allocate(self, count: int) -> torch.Tensor:
        band = band_bytes(count)
        # A solution's scope would guard this buffer too, and one's bands would then overwrite the other's.
        with torch._C.DisableTorchFunction():
            memory = torch.empty(band + -(-count // 4) * 4 + band, dtype=torch.uint8, device=self._device)
        # A NaN in every float type, and not the same for all buffers, so that a copy from band to band shows.
        self._guards[memory.untyped_storage()] = band // 4, -2 - next(self._serials) % 126 if self._poison else 0
        self._fill(memory.view(torch.int32))
        return memory[band : band + count]

    def make_unwritten(self, storage: torch.UntypedStorage) -> None:
        if storage in self._guards:
            self._fill(bytes_of(storage).view(torch.int32))
        else:
            bytes_of(storage).fill_(0xFF if self._poison else 0)

    def were_written(self) -> bool:
        """Since `begin`."""
        while self._watched:
            self._look_at_oldest()
        return bool(self._written and torch.stack(self._written).any())

    def _fill(self, words: torch.Tensor) -> None:
        (band, pattern), watched = self._guards[words.untyped_storage()], _WATCHED_BYTES // 4
        words[band:-band].fill_(-1 if self._poison else 0)
        both = words.as_strided((2, watched), (len(words) - 2 * band + watched, 1), band - watched)
        self._watched.append((both.fill_(pattern), pattern))
        # Watching a buffer keeps it alive, and a network makes thousands: the oldest are looked at now.
        while len(self._watched) > _MOST_WATCHED or (len(self._watched) > _FEWEST_WATCHED and self._holds_too_much()):
            self._look_at_oldest()

    def _holds_too_much(self) -> bool:
        return sum(band.untyped_storage().nbytes() for band, _ in self._watched) > _MOST_WATCHED_BYTES

    def _look_at_oldest(self) -> None:
        band, pattern = self._watched.popleft()
        self._written.append((band != pattern).any())
