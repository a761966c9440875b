"""Keep a task's own seeding from making every input the same."""

import contextlib
from collections.abc import Iterator

import torch

from kernelgauge.compat.patching import patch, undone_afterwards

_SPREAD = 0x9E3779B97F4A7C15


class _OnTheCpu(torch.Generator):
    """There may be no GPU for it. Nothing is drawn from it anyway."""

    def __new__(cls, device: object = None) -> "_OnTheCpu":
        return super().__new__(cls)


@contextlib.contextmanager
def seeds_mixed_with(secret: int) -> Iterator[None]:
    """Equal seeds still give equal draws."""

    def manual_seed(seed: int) -> torch.Generator:
        mixed = (int(seed) * _SPREAD + secret) % 2**63
        if torch.cuda.is_initialized():
            torch.cuda.default_generators[0].manual_seed(mixed)
        return torch.default_generator.manual_seed(mixed)

    with undone_afterwards():
        patch(torch, manual_seed=manual_seed, Generator=_OnTheCpu)
        patch(torch.cuda, manual_seed=manual_seed, manual_seed_all=manual_seed)
        yield
