"""A ladder on disk: one JSON file beside the run. It holds the answers; their cells are in the run."""

import re
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from kernelgauge.base.errors import InputError, refuse_newer
from kernelgauge.base.files import read_text, write_text
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.trials.protocols import Protocol
from kernelgauge.trials.trial import Contract, Definition

FORMAT_VERSION = 1
RUNGS = ("random fuzzing", "told that tests miss bugs", "given the taxonomy and the ceiling", "shown ten mutants")
ASKED = (1, 2, 3)  # the rungs that a model answers
_MAX_BYTES = 2**29

# The first four are of a whole answer, and the rest of one recipe.
Flaw = Literal[
    "request_failed",
    "no_recipes",
    "broken_json",
    "wrapped",
    "not_a_recipe",
    "unknown_key",
    "bad_value",
    "too_large",
    "outside_contract",
    "repeated",
    "over_budget",
]


class Complaint(Struct, frozen=True):
    flaw: Flaw
    detail: str


class Answer(Struct, omit_defaults=True):
    """What one rung proposed for one problem."""

    recipes: list[Recipe] = []
    complaints: list[Complaint] = []
    text: str = ""  # as the model wrote it

    @property
    def failed(self) -> bool:
        return any(each.flaw == "request_failed" for each in self.complaints)


class Climb(Struct):
    """One problem's ladder. Its survivors are fixed when it starts, so that every rung faces the same ones."""

    survivors: list[str]
    shown: list[str]  # to the last rung
    answers: dict[int, Answer]
    screened: list[Sizes] = []  # proposed shapes that the survivors have been screened at


class Terms(Struct, frozen=True):
    """Each is named after its flag."""

    protocol: Protocol
    witness: Definition
    contract: Contract
    inputs: int  # the budget of each rung, for each problem


class Ladder(Struct):
    format: int
    terms: Terms
    model: str
    climbs: dict[str, Climb]  # by problem


class _Versioned(Struct):
    format: int


def ladder_path(run: Path, name: str | None) -> Path:
    if name is not None and not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise InputError("--name takes up to 60 letters, digits, dots and dashes, such as second-model.")
    return run / ("ladder.json" if name is None else f"ladder-{name}.json")


def load_ladder(path: Path) -> Ladder | None:
    if not path.exists():
        return None
    text = read_text(path, "ladder", _MAX_BYTES)
    try:
        refuse_newer(path, msgspec.json.decode(text, type=_Versioned).format, FORMAT_VERSION)
        return msgspec.json.decode(text, type=Ladder)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"The ladder {path} can't be opened ({error}). Restore it, or choose another --name."
        ) from None


def save_ladder(path: Path, ladder: Ladder) -> None:
    write_text(path, msgspec.json.encode(ladder).decode() + "\n")
