"""An input, as data."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Sizes = dict[str, int]
# Among sizes, this says which of a task's workloads they are of, counting from 1. Without it, they are the main one's.
WORKLOAD = "#"
# own: values of about the task's own magnitudes. wide: far larger and smaller ones too.
Range = Literal["own", "wide"]
_OWN_RANGE = 4
# native: as the problem draws it. uniform: -1 to 1. normal: mean 0, deviation 1. log_uniform: 1e-3 to 1e3, either sign.
Distribution = Literal["native", "uniform", "normal", "log_uniform"]
# spikes: a few outliers. ties: a few distinct values. sparse: mostly zeros. needles: a handful of non-zeros.
# thresholds: many values at and beside a few numbers. rising, falling: with a trend along the last axis.
# graded: the first elements are a million times their size, and the last half are as drawn.
# correlated: the elements of a row share most of their value, so that the terms of a product add up.
# peaks: the first and last of a row are its largest; in every other row, its smallest.
Structure = Literal[
    "dense", "spikes", "ties", "sparse", "needles", "thresholds", "rising", "falling", "graded", "correlated", "peaks"
]
# gapped: each row is cut from a longer one. transposed: the first axis is the one that is contiguous.
# shifted: it starts one element past an aligned address.
Layout = Literal["own", "gapped", "transposed", "shifted"]
# ends: half of each draw of integers is the least or the greatest value of its range, so that indices repeat.
Integers = Literal["own", "ends"]
# Values for the arguments of one kind; see `oracle/kinds.py`. short: lengths of 1, and of whole pages, where the
# task's own vary. uneven: the same, where they don't. empty: a length of 0.
# hidden: a mask's first row is all alike, and its last row the opposite.
# sentinels: those that the reference looks for. implied: those that its operators would take, such as a softmax's -inf.
Special = Literal["none", "short", "uneven", "empty", "hidden", "sentinels", "implied"]


class Recipe(Struct, frozen=True, omit_defaults=True):
    """How to replace the random draws inside `get_inputs`. What it does with them is left alone."""

    distribution: Distribution = "native"
    scale: float = 1.0
    offset: float = 0.0
    structure: Structure = "dense"
    sizes: Sizes = {}  # size constants to rewrite; none for the stated shape
    other_weights: bool = False
    seed: int = 0
    altered_draws: int = 0  # in each of this many first draws, three elements are then changed
    # The constructor's seed. By default KernelBench's, or `seed` for other weights.
    weights_seed: int | None = None
    thresholds: tuple[float, ...] = ()  # for that structure; by default, those of the usual activations
    layout: Layout = "own"
    # One draw, by its number, and the argument that it makes. It alone is replaced; or if `opposed`, negated.
    draw: int = 0
    argument: str = ""
    opposed: bool = False
    integers: Integers = "own"
    special: Special = "none"

    @property
    def earlier_calls(self) -> int:
        """On a fresh model, before the one that is judged, where a task carries state from call to call."""
        return 0 if self.structure in ("ties", "sparse") else 9 if self.distribution == "uniform" else 2

    @property
    def upstream_layout(self) -> Literal["own", "transposed", "broadcast"]:
        """Autograd hands a backward pass all three: `y.T` gives the second, and `y.sum(0)` the third."""
        if self.distribution == "uniform":
            return "broadcast"
        return "transposed" if self.distribution == "normal" and self.scale == 1 else "own"

    @property
    def has_own_values(self) -> bool:
        return replace(self, sizes={}, seed=0, altered_draws=0) == Recipe()

    @property
    def is_wide(self) -> bool:
        is_scaled = not 1 / _OWN_RANGE <= abs(self.scale or 1) <= _OWN_RANGE or abs(self.offset) > _OWN_RANGE
        return is_scaled or self.distribution == "log_uniform" or self.structure in ("spikes", "graded", "thresholds")

    @property
    def changes_weights(self) -> bool:
        return self.other_weights or self.weights_seed is not None

    def describe(self, usual_sizes: Sizes | None = None) -> str:
        """In words, with the sizes unless they are the usual ones."""
        values = "the problem's own values" if self.distribution == "native" else f"{self.distribution} values"
        values = values.replace("_", "-")
        values += f" times {self.scale:g}" if self.scale != 1 else ""
        values += f" {'plus' if self.offset > 0 else 'minus'} {abs(self.offset):g}" if self.offset else ""
        if self.argument:
            values += f", negated in {self.argument}" if self.opposed else f" in {self.argument} alone"
        structure: str = self.structure
        if structure == "thresholds":
            at = " or ".join(f"±{each:g}" for each in self.thresholds) or "activations' thresholds"
            structure = f"many at {at}"
        parts = [values, *[structure] * (structure != "dense"), *["other weights"] * self.other_weights]
        parts += [f"{self.layout.replace('shifted', 'shifted by one element')} in memory"] * (self.layout != "own")
        parts += ["a whole row hidden by its mask"] * (self.special == "hidden")
        parts += ["half of its integers at the ends of their range"] * (self.integers == "ends")
        parts += ["three elements changed since the last call"] * bool(self.altered_draws)
        sizes = f" at {describe_sizes(self.sizes)}" if self.sizes and self.sizes != usual_sizes else ""
        return ", ".join(parts) + sizes


# A solution that is too slow for the emulator at one level of sizes is tried at the next.
SHRINK_LEVELS = range(4)


class Drawn(Struct, frozen=True, omit_defaults=True):
    """Where a task's arguments come from. Draws of floats are numbered from 1, and those of integers from -1 down."""

    floats: tuple[tuple[str, int], ...] = ()  # each float argument that has a draw of its own, with that draw
    masks: tuple[tuple[str, int], ...] = ()
    integers: bool = False  # an argument comes from a draw of those


class Shapes(Struct):
    """The sizes to try a task at."""

    has_weights: bool
    float_inputs: int
    # For a device that can't run the stated sizes, best first. The solution may be tied to some of them.
    stand_ins: list[Sizes] = []
    reduced: list[Sizes] = []  # smaller still, where a call is cheap; also best first
    edges: list[Sizes] = []  # ragged, tiny and stretched
    lost_lengths: list[int] = []  # of axes within the model, which the first stand-in lacks
    workloads: list[Sizes] = []  # the task's others, as far as the device can run them
    traced: bool = True  # if not, the model needs data to run, and may refuse these sizes
    drawn: Drawn = Drawn()
    takes_integers: bool = False
    parameters: int = 0  # elements of its weights
    vast: list[Sizes] = []  # workloads that have a tensor of over 2^31 elements, as they are stated


def describe_sizes(sizes: Sizes) -> str:
    return " ".join(f"workload {value}" if name == WORKLOAD else f"{name}={value}" for name, value in sizes.items())


def resized(sizes: Sizes) -> Sizes:
    """Those that are not as their workload states them."""
    return {name: value for name, value in sizes.items() if name != WORKLOAD}
