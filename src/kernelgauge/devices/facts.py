"""How a solution is called, and what the device saw of the call."""

from msgspec import Struct, field

NATURAL_ORDER, FORWARD_ORDER, REVERSE_ORDER = 0, 1, 2
UNSAFE = "it strays too far outside its memory for a GPU, or might hang one at a shuffle"  # with no error


class Conditions(Struct, frozen=True, omit_defaults=True):
    """The defaults are what an ordinary harness provides: fresh memory of zeros, and threads left to themselves."""

    poison: bool = False  # unwritten memory and guard bands hold NaN
    order: int = NATURAL_ORDER  # above REVERSE_ORDER: shuffled, with this seed

    @property
    def order_label(self) -> str:
        names = {NATURAL_ORDER: "natural", FORWARD_ORDER: "forward", REVERSE_ORDER: "reverse"}
        return f"{names.get(self.order, 'shuffled')} thread order"


class Observation(Struct, omit_defaults=True, gc=False):
    error: str | None = None  # it raised, faulted, hung, or failed to launch
    unsafe: bool = field(default=False, name="wild")  # it hung or faulted, or might on a GPU: keep it off one
    stray_writes: bool = False  # it wrote in a guard band
    stray_reads: bool = False  # it read from one; known only of interpreted Triton
    device_lost: bool = False  # nothing more can run in this process
    out_of_memory: bool = False
    launches: int = 0
    effort: float = 0  # loop trips on the emulator, seconds on a GPU
    device_error: bool = False  # the error is the device's: a fault, or a launch that it refused
