"""What a run holds. These are stored as JSON, so a field may be added, with a default, but never renamed."""

from collections.abc import Callable, Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.base.cache import digest
from kernelgauge.build.artifacts import Extension
from kernelgauge.languages.sources import KernelSource
from kernelgauge.library.sites import Site
from kernelgauge.mutate.mutations import Mutation
from kernelgauge.run.tested import Tested
from kernelgauge.task.code import Solution, as_solution
from kernelgauge.task.recipe import Drawn, Range, Sizes
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Baseline, Cell, Places, Trial


class Subject(Struct, frozen=True):
    """A problem and the correct solution that faults are planted in."""

    problem: Task
    solution: str | Solution  # as its text, if that is all of it

    @property
    def code(self) -> Solution:
        return as_solution(self.solution)

    def without_paths(self) -> "Subject":
        solution = self.solution if isinstance(self.solution, str) else replace(self.solution, path="")
        return Subject(self.problem.without_paths(), solution)

    @property
    def key(self) -> str:
        return digest(msgspec.json.encode(self.without_paths()))[:16]


class Plan(Struct, omit_defaults=True):
    sizes: Sizes  # what stands in for the stated sizes; empty if they are used themselves
    trials: list[Trial]
    extensions: list[Extension]
    screens: list[Sizes]  # the shapes that mutants try on the emulator first; the first is the stated one, reduced
    triton: int | None = None  # this entry of `extensions` is the solution's own file. Read them as `sources`.
    too_large: list[str] = []  # functions that are past the limits of mutation
    imported: list[KernelSource] = []  # Python files with kernels, besides the solution's own
    forces_orders: bool = False
    workloads: list[Sizes] = []  # the task's others, as far as its mutants can be tried there
    range: Range = "wide"
    drawn: Drawn = Drawn()

    @property
    def sources(self) -> list[KernelSource]:
        """A mutant's `extension` is its place among these."""
        return list(map(self.source, range(len(self.extensions) + len(self.imported))))

    def source(self, index: int) -> KernelSource:
        if index >= len(self.extensions):
            return self.imported[index - len(self.extensions)]
        stored = self.extensions[index]
        return KernelSource("triton", stored.cuda) if index == self.triton else KernelSource.of(stored)

    def with_sources(self, sources: list[KernelSource]) -> "Plan":
        own = [each for each in sources if not each.module]
        return replace(
            self,
            extensions=[each.extension or Extension("", each.text) for each in own],
            triton=next((i for i, each in enumerate(own) if not each.extension), None),
            imported=[each for each in sources if each.module],
        )

    @property
    def places(self) -> Places:
        has_weights = any(each.recipe.other_weights for each in self.trials)
        small, edges = next(iter(self.screens), self.sizes), self.screens[1:]
        return Places(self.sizes, small, edges, has_weights, self.forces_orders, self.workloads, self.range, self.drawn)


class Grafted(Struct):
    """What the library made of a problem that came with no solution."""

    sites: list[Site]
    left_to_pytorch: list[str]  # "operator: why"


# "generated" and "compiled" are on the way. "screened" is ready to meet the trials.
Stage = Literal["generated", "not_compiled", "compiled", "duplicate", "equivalent", "crashing", "screened"]


class Mutant(Struct, omit_defaults=True):
    id: str
    extension: int
    mutation: Mutation
    line: int | None
    diff: str
    stage: Stage = "generated"
    detail: str = ""  # the compiler's message, the twin's id, or the crash
    digest: str = ""
    unsafe_on: list[Sizes] = msgspec.field(
        default_factory=list, name="wild_on"
    )  # shapes at which it must not run on a GPU
    finished: bool = False
    site: int | None = None  # in a grafted solution: it is faulty there alone
    unreached: bool = False  # nothing runs the code that it changes
    # These three: under a project's own tests.
    function: str | None = None
    differs_in: str | None = None  # the test's name for what is wrong, on its witness
    needs: dict[str, float] = {}  # by comparison, the least atol = rtol that passes it

    def mark_unreached(self) -> None:
        """It counts as unwitnessed, and is no other's twin."""
        self.stage, self.finished, self.unreached, self.digest, self.detail = "screened", True, True, "", ""

    def place(self) -> tuple[int, int, int, str]:
        """Sorts mutants into the order of calls, then of the source."""
        return self.site or 0, self.extension, self.mutation.place()[0], self.id


class Checked(Struct, omit_defaults=True):
    """What a user's own checker said of one subject."""

    refusal: str | None = None  # of the unmutated solution
    passed: dict[str, bool] = {}  # by mutant


class Withheld(Struct, frozen=True):
    """What stands for the sources that a packed run leaves out."""

    digest: str  # of the problem's exact text
    source_hash: str  # as suites know it
    solution: bool  # it is someone else's, so it is gone too, with its mutants' changes


class Audited(Struct, omit_defaults=True):
    """A subject's row. Its mutants count only once it is admitted."""

    subject: Subject
    plan: Plan | None = None
    admitted: bool = False
    refusal: str | None = None
    graft: Grafted | None = None
    checkers: dict[str, Checked] = {}  # by command
    withheld: Withheld | None = None  # in a packed run only
    tested: Tested | None = None  # the subject is one of a project's files, and is audited under its tests


class Setting(Struct):
    device: str
    emulated: bool
    kernelgauge: str
    torch: str


Attempts = Annotated[list[Cell], msgspec.Meta(min_length=1)]  # a first, and a second if that was to confirm a failure
Cells = dict[int, list[Cell]]  # attempts, by trial


class Matrix(Struct):
    """All that a run holds of one subject."""

    audited: Audited
    baselines: dict[int, Baseline]
    mutants: list[Mutant]
    cells: dict[str, Cells]  # by mutant

    @property
    def name(self) -> str:
        return self.audited.subject.problem.name

    @property
    def plan(self) -> Plan:
        return self.audited.plan or Plan({}, [], [], [])

    @property
    def tested(self) -> Tested:
        return self.audited.tested or Tested("")

    def site_of(self, mutant: Mutant) -> Site | None:
        return self.audited.graft.sites[mutant.site] if self.audited.graft and mutant.site is not None else None

    def verify(self) -> None:
        """Raises ValueError where parts that were read from a file don't fit together."""
        if not set().union(*self.cells.values()) <= self.baselines.keys() <= set(range(len(self.plan.trials))):
            raise ValueError(f"{self.name} has a cell with no baseline, or a baseline for no trial")


class Run(Struct):
    setting: Setting
    matrices: list[Matrix]

    @property
    def subjects(self) -> list[Audited]:
        return [each.audited for each in self.matrices]


class Stream(Struct):
    """A run that is read a problem at a time. Its cells, which are nearly all of it, need not be held."""

    setting: Setting
    subjects: list[Audited]
    read: Callable[[list[str]], Iterator[Matrix]]  # those of these names, which are in the subjects' order

    @property
    def names(self) -> list[str]:
        return [each.subject.problem.name for each in self.subjects]

    @property
    def matrices(self) -> Iterator[Matrix]:
        return self.read(self.names)

    def whole(self) -> Run:
        return Run(self.setting, list(self.matrices))
