"""A suite: for each problem, the inputs to check a solution on. It is stored as JSON."""

import functools
from pathlib import Path

import msgspec
from msgspec import Struct

from kernelgauge.base import documents
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text
from kernelgauge.devices.facts import Conditions
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task, source_hash
from kernelgauge.trials.trial import Contract, Definition

FORMAT_VERSION = 1
MAX_INPUTS = 100  # for one problem
SHIPPED = Path(__file__).with_name("shipped") / "suite.json"
_MAX_BYTES = 32 * 2**20


class SuiteInput(Struct, frozen=True, omit_defaults=True):
    recipe: Recipe
    conditions: Conditions = Conditions()  # those under which it earned its place

    def __post_init__(self) -> None:
        recipe = self.recipe
        if not all(0 <= each < 2**63 for each in (recipe.seed, recipe.weights_seed or 0)):
            raise ValueError("Give it seeds from 0 to 2^63")
        if not all(0 < each < 2**63 for each in recipe.sizes.values()):
            raise ValueError("Give it sizes from 1 up")
        if not 0 <= self.conditions.order < 2**31:
            raise ValueError("Give it an order from 0 to 2^31")

    def is_within(self, contract: Contract) -> bool:
        return contract == "general" or not (self.recipe.sizes or self.recipe.changes_weights)


class ProblemSuite(Struct, frozen=True):
    source_hash: str
    inputs: list[SuiteInput]

    def __post_init__(self) -> None:
        if not 0 < len(self.inputs) <= MAX_INPUTS:
            raise ValueError(f'It has {len(self.inputs)} inputs. Give it 1 to {MAX_INPUTS}, such as {{"recipe": {{}}}}')


class Suite(Struct, frozen=True):
    format: int
    problems: dict[str, ProblemSuite]  # by name
    device: str = ""  # of the run that it was chosen on
    witness: Definition = "measured"

    def find(self, task: Task, contract: Contract) -> list[SuiteInput] | None:
        """By the problem's text, whatever its file is called. None if the suite has nothing for it."""
        wanted = source_hash(task.source)
        entries = [self.problems[task.name]] if task.name in self.problems else []
        entry = next((each for each in (*entries, *self.problems.values()) if each.source_hash == wanted), None)
        return [each for each in entry.inputs if each.is_within(contract)] if entry else None

    def require(self, task: Task, contract: Contract) -> list[SuiteInput]:
        if (found := self.find(task, contract)) is not None:
            return found
        what = "was made for another version of" if task.name in self.problems else "has no inputs for"
        raise InputError(f"The suite {what} {task.name}. Audit that problem, and run `kernelgauge cover` again.")

    def as_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self), indent=1).decode() + "\n"


def shipped_inputs(task: Task, contract: Contract) -> list[SuiteInput]:
    """Empty unless the package ships a suite for this problem."""
    found = _read_shipped(SHIPPED).find(task, contract) if SHIPPED.is_file() else None
    return found or []


@functools.cache
def _read_shipped(path: Path) -> Suite:
    """Without `read_suite`'s search for a person's mistakes, which takes seven times as long."""
    return msgspec.json.decode(path.read_bytes(), type=Suite)


def read_suite(path: Path) -> Suite:
    text = read_text(path, "suite", _MAX_BYTES)
    if path.suffix.lower() == ".py":
        raise InputError(f"The suite {path} is Python, for other harnesses. Write one with `cover --out suite.json`.")
    suite = documents.parse(text, msgspec.json.decode, Suite, f"The suite {path}", FORMAT_VERSION)
    if not suite.problems:
        raise InputError(f"The suite {path} has no problems. Write one with `kernelgauge cover RUN --out FILE`.")
    return suite
