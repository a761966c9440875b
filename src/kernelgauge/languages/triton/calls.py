"""How a solution's Triton kernels are run, and what was seen of one call. Nothing here imports Triton."""

from dataclasses import dataclass, field

from kernelgauge.base.errors import TooSlowError, UnsupportedError
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.devices.sightings import Kind, Sighting

# A step is a program or a trip of a loop, and takes the interpreter up to a millisecond whatever its block's size.
MOST_STEPS = 2500
_HANG_FACTOR, _HANG_EXTRA = 16, 500


@dataclass(frozen=True)
class TritonTerms:
    tf32: bool = False
    tuning: bool = True  # without it, an autotuned kernel keeps to the first configuration that fits
    every_configuration: bool = False  # of an autotuned kernel is launched, for it to be compiled
    deadlines: bool = False  # on an NVIDIA GPU, a loop that runs for seconds ends its launch with an error


class Halt(Exception):
    """Stops the interpreter. The tally says why."""


@dataclass
class Tally:
    """One call with no GPU."""

    conditions: Conditions = field(default_factory=Conditions)
    baseline_steps: float | None = None
    compile_only: bool = False
    most_steps: int = MOST_STEPS  # with no baseline
    dry_run: bool = False  # only a few programs of each launch are run, as they are for tensors with no data
    dry_run_trips: int = 300  # of each such program
    cut_short: bool = False  # one of them had more
    steps: int = 0
    elements: int = 0  # loaded and stored
    foreign_elements: int = 0  # of those, by a library's kernels
    images: list[bytes] = field(default_factory=list)  # one for each launch
    fault: str | None = None
    refused_launch: str | None = None
    far: bool = False
    padded: bool = False  # a kernel that reduces had lanes masked off
    stray_reads: bool = False
    stray_writes: bool = False
    sightings: dict[Kind, Sighting] | None = None  # where every access is to be watched
    strayed_at: str | None = None  # the file, line and kernel of the first load or store out of bounds
    # Kept because a solution may catch it and go on without its kernel, which must not hide a gap of ours.
    gap: UnsupportedError | None = None

    def step(self) -> None:
        self.steps += 1
        self.expect(self.steps)

    def expect(self, steps: float) -> None:
        """Gives up if the call will take so many steps."""
        if self.baseline_steps is None:
            if steps > self.most_steps:
                self.gap = TooSlowError(
                    f"it is too slow for Triton's interpreter: one call takes over {self.most_steps:,} programs and "
                    "loop trips, or never ends. Use a GPU"
                )
                raise self.gap
        elif steps > _HANG_EXTRA + _HANG_FACTOR * self.baseline_steps:
            raise self.halt("it does not finish")

    def halt(self, fault: str) -> Halt:
        self.fault = fault
        return Halt()

    def lacks(self, what: str) -> UnsupportedError:
        self.gap = UnsupportedError(f"Triton's interpreter can't run this solution: {what}. Use a GPU")
        return self.gap

    def add_to(self, seen: Observation) -> None:
        seen.error = self.fault or seen.error
        seen.unsafe |= bool(self.fault) or self.far
        seen.device_error |= bool(self.fault)
        seen.stray_reads |= self.stray_reads
        seen.stray_writes |= self.stray_writes
        seen.launches += len(self.images)
        seen.effort += self.steps
