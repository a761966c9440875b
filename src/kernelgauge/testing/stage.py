"""Put a whole process's kernels on a device, before its tests are imported."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import torch

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build.builder import build
from kernelgauge.compat.whole_process import draw_on_the_cpu, keep_during_backward
from kernelgauge.devices.base import Device
from kernelgauge.devices.emulator import Disguise, Emulator
from kernelgauge.devices.facts import Observation
from kernelgauge.languages.load_inline import LoadInline
from kernelgauge.languages.triton.calls import Tally, TritonTerms

if TYPE_CHECKING:
    from kernelgauge.languages.triton.launches import Launches


@dataclass
class Watched:
    """Complete once its stretch of a test has ended."""

    tally: Tally
    seen: Observation = field(default_factory=Observation)
    gap: UnsupportedError | None = None  # what the emulator lacks for it

    @property
    def complaint(self) -> str | None:
        """What the device has against it, whatever the test asserts."""
        stray = "writes" if self.seen.stray_writes else "reads" if self.seen.stray_reads else None
        words = self.seen.error or (stray and f"a kernel {stray} outside its buffers")
        return words and words + (f", at {self.tally.strayed_at}" if self.tally.strayed_at else "")


def emulator() -> Emulator:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # so that nothing reaches a GPU that is there, by a way that we don't see
    return Emulator()


class Stage:
    """It lasts as long as the process, since the tests' modules hold what it put in torch's and Triton's place."""

    def __init__(self, device: Device, *, deadlines: bool = False) -> None:
        self.device = device
        self._lasting = contextlib.ExitStack()
        # Or a backward pass on a GPU would run in a thread of its own, where nothing watches it.
        torch.autograd.set_multithreading_enabled(False)
        os.environ.pop("TRITON_INTERPRET", None)
        self.triton: Launches | None = None
        if importlib.util.find_spec("triton"):
            from kernelgauge.languages.triton import launches

            tf32 = os.environ.get("TRITON_F32_DEFAULT") != "ieee"
            terms = TritonTerms(tf32=tf32, tuning=False, deadlines=deadlines)
            self.triton = launches.Launches("", device, terms, lambda _: True)
            self.triton.install()
        self.load_inline = LoadInline(device, lambda extension: build(extension, device.target))
        self.load_inline.install()
        if isinstance(device, Emulator):
            draw_on_the_cpu()
            keep_during_backward(lambda: Disguise(device))
            self._lasting.enter_context(device.solution_scope())

    @contextlib.contextmanager
    def watching(self, tally: Tally) -> Iterator[Watched]:
        watched, self.load_inline.gap = Watched(tally), None
        if self.triton:
            self.triton.tally = tally
        self.device.runtime.take_launches()
        self.device.begin(tally.conditions, tally.baseline_steps, ())
        try:
            yield watched
        finally:
            try:
                watched.seen = self.device.end()
            except UnsupportedError as gap:
                watched.gap = gap
            watched.seen.launches, refusal = self.device.runtime.take_launches()
            watched.seen.error = watched.seen.error or refusal
            tally.add_to(watched.seen)
            watched.gap = watched.gap or tally.gap or self.load_inline.gap
