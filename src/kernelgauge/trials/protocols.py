"""Checkers as data: the inputs that each tries, and how it compares. Ours are the files in `shipped/`."""

import functools
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from kernelgauge.base import documents
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text
from kernelgauge.devices.facts import FORWARD_ORDER, NATURAL_ORDER, REVERSE_ORDER, Conditions
from kernelgauge.formats.catalogue import format_of
from kernelgauge.task.recipe import Distribution, Drawn, Integers, Range, Recipe, Structure
from kernelgauge.task.task import Task
from kernelgauge.trials.comparing import Compare
from kernelgauge.trials.trial import Contract, Places, Trial

FORMAT_VERSION = 1
MAX_TRIALS = 1000
_FOLDER = Path(__file__).with_name("shipped")
_FIRST = ("kernelbench-v0.1", "kernelbench", "kernelbench-verified", "fuzz-log-uniform", "kernelgauge")
# What every audit settles. The last tells KernelBench-Verified's gain from inputs apart from its gain from tolerance.
_FILLED = (*_FIRST, "kernelbench-verified@kernelbench-v0.1")
ORDERS = {"natural": NATURAL_ORDER, "forward": FORWARD_ORDER, "reverse": REVERSE_ORDER, "shuffled": REVERSE_ORDER + 1}

_LEAST_FLOATS, _MOST_ALONE = {"all": 0, "each": 2, "opposed": 2, "each-of-many": 3}, 4

_Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
Prefill = Literal["zeros", "nan"]


class Input(Struct, frozen=True, omit_defaults=True):
    distribution: Distribution = "native"
    scale: _Finite = 1.0
    offset: _Finite = 0.0
    structure: Structure = "dense"
    trials: Annotated[int, Meta(ge=1, le=MAX_TRIALS)] = 1
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0  # of the first trial; the rest count up
    # workloads: each but the main one. middle: the one of those that is halfway up by size, if there are any.
    shapes: Literal["stated", "small", "edges", "workloads", "middle"] = "stated"
    # reseeded: the constructor's, under each trial's seed. other: with constant ones, such as a norm's, redrawn too.
    # A problem with no weights leaves out an input for other ones, and keeps one for other-if-any.
    weights: Literal["fixed", "reseeded", "other", "other-if-any"] = "fixed"
    order: Literal["natural", "forward", "reverse", "shuffled"] = "natural"
    prefill: Prefill | None = None  # the protocol's, unless given
    contract: Literal["any", "general"] = "any"  # general: left out under --contract fixed
    # each: one at a time, if there are several; each-of-many, if over two. opposed: the second is negated.
    arguments: Literal["all", "each", "each-of-many", "opposed"] = "all"
    integers: Integers = "own"  # any other is left out for a problem that draws none
    range: Literal["any", "own"] = "any"  # own: left out under --range wide

    @property
    def kind(self) -> Recipe:
        """With no sizes, seed or weights yet."""
        return Recipe(self.distribution, self.scale, self.offset, self.structure)

    def is_tried_under(self, range: Range) -> bool:
        return self.range in ("any", range)

    def kinds(self, drawn: Drawn) -> list[Recipe]:
        """What `kind` comes to, for a task with these draws."""
        kind, floats = replace(self.kind, integers=self.integers), drawn.floats[:_MOST_ALONE]
        if (self.integers != "own" and not drawn.integers) or len(floats) < _LEAST_FLOATS[self.arguments]:
            return []
        if self.arguments == "all":
            return [kind]
        opposed = self.arguments == "opposed"
        chosen = floats[1:2] if opposed else floats
        return [replace(kind, argument=name, draw=number, opposed=opposed) for name, number in chosen]

    def applies(self, has_weights: bool) -> bool:
        return has_weights or self.weights != "other"

    def redraws(self, has_weights: bool) -> bool:
        return has_weights and self.weights in ("other", "other-if-any")


class Protocol(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int = FORMAT_VERSION
    name: str = ""  # the file's, unless given
    source: str = ""
    not_modelled: tuple[str, ...] = ()
    prefill: Prefill = "zeros"
    forces_orders: bool = False  # where that costs nothing, on each input that names no order or prefill of its own
    keeps_range: bool = False  # for a problem whose range is `own`, it leaves out far larger and smaller values
    compare: Compare
    inputs: tuple[Input, ...] = ()

    def __post_init__(self) -> None:
        if not any(each.contract == "any" for each in self.inputs):
            raise ValueError("It has no inputs for every contract. Add a table such as `[[inputs]]`, with `trials = 5`")
        if sum(each.trials for each in self.inputs) > MAX_TRIALS:
            raise ValueError(f"It has over {MAX_TRIALS} trials. Lower `trials`")

    def trials(self, places: Places, contract: Contract) -> list[Trial]:
        has_weights = places.has_weights
        pytorch_only = self.compare.form != "measured" and self.compare.reference == "pytorch"
        shapes = {"stated": [places.stated], "small": [places.small], "edges": places.edges or [places.stated]}
        shapes |= {"workloads": places.workloads, "middle": places.workloads[len(places.workloads) // 2 :][:1]}
        trials: list[Trial] = []
        for each in self.inputs:
            if (each.contract, contract) == ("general", "fixed") or not each.applies(has_weights):
                continue
            if self.keeps_range and places.range == "own" and each.kind.is_wide:
                continue
            if not each.is_tried_under(places.range):
                continue
            is_usual = (each.contract, each.order, each.prefill) == ("any", "natural", None)
            for sizes in shapes[each.shapes]:
                prefill, at_sizes = each.prefill or self.prefill, tuple(sizes.items())
                found = _trials_of(each, prefill, at_sizes, has_weights, pytorch_only, places.drawn)
                if is_usual and self.forces_orders and places.forces_orders:
                    found = [_in_order(trial, FORWARD_ORDER + turn) for turn, trial in enumerate(found, len(trials))]
                trials += found
        return trials

    def for_task(self, task: Task) -> "Protocol":
        """`native` stands for another where that one is the task's own check."""
        return replace(find_protocol(format_of(task).protocol), name=self.name) if self == NATIVE else self

    def compared_as(self, other: "Protocol") -> "Protocol":
        return replace(self, name=f"{self.name}@{other.name}", compare=other.compare)

    def at_tolerance(self, tolerance: float) -> "Protocol":
        """With this atol and rtol for every type. A term that it lacks stays out."""
        old = self.compare
        atol, rtol = (tolerance if each or not (old.atol or old.rtol) else 0.0 for each in (old.atol, old.rtol))
        form = "reference" if old.form in ("measured", "native") else old.form
        compare = replace(old, form=form, atol=atol, rtol=rtol, dtypes={})
        return replace(self, name=f"{self.name}@{tolerance:g}", compare=compare)


NATIVE = Protocol(
    name="native",
    source="each problem's own benchmark",
    not_modelled=("It has one input for each workload.", "docs/benchmarks.md lists the rest, by format."),
    compare=Compare("native"),
    inputs=(Input(), Input(shapes="workloads")),
)


TESTS = Protocol(
    name="tests",
    source="the project's own tests, which were run",
    compare=Compare("native"),
    inputs=(Input(),),
)


def _in_order(trial: Trial, order: int) -> Trial:
    return replace(trial, conditions=replace(trial.conditions, order=order))


@functools.lru_cache(maxsize=4096)  # one problem after another has the same
def _trials_of(
    given: Input,
    prefill: Prefill,
    sizes: tuple[tuple[str, int], ...],
    has_weights: bool,
    pytorch_only: bool,
    drawn: Drawn,
) -> list[Trial]:
    conditions, trials = Conditions(prefill == "nan", ORDERS[given.order]), []
    for kind, seed in itertools.product(given.kinds(drawn), range(given.seed, given.seed + given.trials)):
        recipe = replace(kind, sizes=dict(sizes), seed=seed, other_weights=given.redraws(has_weights))
        if given.weights == "reseeded" and has_weights:
            recipe = replace(recipe, weights_seed=seed)
        trials.append(Trial(recipe, conditions, for_protocols=True, pytorch_only=pytorch_only))
    return trials


def read_protocol(path: Path) -> Protocol:
    text = read_text(path, "protocol")
    protocol = documents.parse(text, msgspec.toml.decode, Protocol, f"The protocol {path}", FORMAT_VERSION)
    return replace(protocol, name=protocol.name or path.stem.encode(errors="replace").decode())


@functools.cache
def shipped_protocols() -> tuple[Protocol, ...]:
    names = dict.fromkeys([*_FIRST, *sorted(file.stem for file in _FOLDER.glob("*.toml"))])
    return tuple(read_protocol(_FOLDER / f"{name}.toml") for name in names)


def find_protocol(name: str) -> Protocol:
    """A shipped name or a file. `A@B` is A's inputs with B's comparison, and `A@1e-3` is A at that tolerance."""
    if shipped := [each for each in (*shipped_protocols(), NATIVE, TESTS) if each.name == name]:
        return shipped[0]
    first, _, second = name.rpartition("@")
    if first and not os.path.exists(name):
        try:
            tolerance = float(second)
        except ValueError:
            return find_protocol(first).compared_as(find_protocol(second))
        if not 0 <= tolerance <= 1e30:
            raise InputError(f"The tolerance in {name!r} must be a number from 0 up, such as 1e-3.")
        return find_protocol(first).at_tolerance(tolerance)
    if "/" in name or name.lower().endswith(".toml") or os.path.exists(name):
        return read_protocol(Path(name))
    names = ", ".join(each.name for each in (*shipped_protocols(), NATIVE))
    raise InputError(f"There is no protocol {name!r}. Name a TOML file, or choose from: {names}.")


def find_protocols(names: Sequence[str]) -> list[Protocol]:
    """`all` stands for every shipped one."""
    found: dict[str, Protocol] = {}
    for name in names:
        for protocol in shipped_protocols() if name == "all" else [find_protocol(name)]:
            if found.setdefault(protocol.name, protocol) != protocol:
                raise InputError(f"Two of the protocols are named {protocol.name!r}. Give {name} another `name`.")
    return list(found.values())


def kernelbench_protocols() -> list[Protocol]:
    return find_protocols(_FIRST[:2])


def protocols_to_fill(named: Sequence[Protocol] = ()) -> list[Protocol]:
    return [*find_protocols(_FILLED), NATIVE, *named]
