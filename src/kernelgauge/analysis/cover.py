"""The best few inputs for each problem, and how well they do on faults that played no part in the choice."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.analysis import choosing
from kernelgauge.analysis.candidates import Candidates
from kernelgauge.analysis.faults import Fault, faults_of
from kernelgauge.analysis.witness import fails, is_valid, is_within
from kernelgauge.run.records import Matrix, Run, Stream
from kernelgauge.run.sources import problem_hash
from kernelgauge.run.spreading import each_problem
from kernelgauge.trials.suite import FORMAT_VERSION, ProblemSuite, Suite, SuiteInput
from kernelgauge.trials.trial import Contract, Definition


class Budget(Struct):
    """Shares of the faults that this many inputs a problem detect. None over an empty pool."""

    inputs: int
    detected: float | None
    detected_held_out: float | None  # chosen on half of the faults, by a hash of the id, and scored on the rest
    detected_held_out_grouped: float | None  # the same, halved by (kernel, rule, place)
    greedy: float | None
    greedy_held_out: float | None
    optimal: bool  # every choice was proved best, over the known cells


class Cover(Struct):
    emulated: bool
    witness: Definition
    contract: Contract
    witnessed: int
    unknown_cells: int  # that might have changed the choice. None counts as a kill.
    lower_bound: bool  # `detected` might be higher with those cells
    budgets: list[Budget]


class _Covered(Struct):
    """One problem's part of a cover."""

    name: str
    found: Counter[tuple[int, str]]  # by budget, and by method and split
    sizes: Counter[str]  # by split
    unproved: set[int]  # budgets
    unknown_cells: int
    suite: bytes = b""  # as JSON: once unpickled, its defaults would be written out


def cover_run(run: Run | Stream, most: int, witness: Definition, contract: Contract) -> tuple[Cover, Suite]:
    """For budgets 1 to `most`. The suite is the last budget's, chosen on all the faults."""
    found: Counter[tuple[int, str]] = Counter()
    sizes: Counter[str] = Counter()
    unproved, unknown, problems = set[int](), 0, dict[str, ProblemSuite]()
    for each in filter(None, each_problem(run, lambda matrix: _cover_problem(matrix, most, witness, contract))):
        found.update(each.found)
        sizes.update(each.sizes)
        unproved |= each.unproved
        unknown += each.unknown_cells
        problems |= {each.name: msgspec.json.decode(each.suite, type=ProblemSuite)} if each.suite else {}

    def share(budget: int, method: str, split: str) -> float | None:
        return found[budget, f"{method} {split}"] / sizes[split] if sizes[split] else None

    budgets = [
        Budget(
            inputs=budget,
            detected=share(budget, "exact", "all"),
            detected_held_out=share(budget, "exact", "id"),
            detected_held_out_grouped=share(budget, "exact", "grouped"),
            greedy=share(budget, "greedy", "all"),
            greedy_held_out=share(budget, "greedy", "id"),
            optimal=budget not in unproved,
        )
        for budget in range(1, most + 1)
    ]
    cover = Cover(run.setting.emulated, witness, contract, sizes["all"], unknown, bool(unknown or unproved), budgets)
    return cover, Suite(FORMAT_VERSION, problems, run.setting.device, witness)


def _cover_problem(matrix: Matrix, most: int, witness: Definition, contract: Contract) -> _Covered | None:
    if not matrix.audited.admitted:
        return None
    faults = [each for each in faults_of(matrix) if (witness, contract) in each.pools and not each.is_pair]
    kills = _Kills(matrix, faults, witness, contract)
    covered = _Covered(matrix.name, Counter(), Counter(), set(), kills.unknown_cells)
    everything = (1 << len(faults)) - 1
    by_id, grouped = _half(each.mutant.id for each in faults), _half(each.origin for each in faults)
    # What each choice is made on, and what it is scored on.
    splits = {"id": (everything ^ by_id, by_id), "grouped": (everything ^ grouped, grouped)}
    for split, (seen, scored) in (splits | {"all": (everything, everything)}).items():
        covered.sizes[split] = scored.bit_count()
        sets = [each & seen for each in kills.sets]
        greedy = choosing.greedy(sets, kills.anchors, most) if kills.anchors else []
        for budget in range(1, most + 1) if kills.anchors else ():
            chosen, proved = choosing.exact(sets, kills.anchors, budget)
            covered.unproved |= set() if proved else {budget}
            chosen = kills.filled(chosen, budget)
            for method, each in (("exact", chosen), ("greedy", kills.filled(greedy, budget))):
                covered.found[budget, f"{method} {split}"] = (choosing.covered(kills.sets, each) & scored).bit_count()
    if kills.anchors:
        covered.suite = msgspec.json.encode(_problem_suite(matrix, [kills.trials[index] for index in chosen]))
    return covered


class _Kills:
    """For each input, the faults that it is known to kill, as bits."""

    def __init__(self, matrix: Matrix, faults: list[Fault], witness: Definition, contract: Contract) -> None:
        candidates, trials = Candidates(matrix, witness, contract), matrix.plan.trials
        searched = [i for i, each in enumerate(trials) if each.searched and is_within(contract, each, matrix)]
        # Ties go to the first, so those come first that are likeliest to catch a fault which the run lacks: mixed
        # signs, then many kinds of stress in one input. The last trials hold the only known kills of some faults.
        graded = [index for index in candidates.trials if trials[index].recipe.structure == "graded"]
        order = dict.fromkeys(candidates.dense[::-1] + graded + candidates.trials + searched)
        self.trials = [index for index in order if is_valid(matrix.baselines.get(index), witness)]
        self.anchors = [place for place, index in enumerate(self.trials) if index in candidates.dense]
        sets = dict.fromkeys(self.trials, 0)
        for bit, fault in enumerate(faults):
            for index, attempts in matrix.cells[fault.mutant.id].items():
                if index in sets and fails(attempts[0], matrix.baselines[index], witness):
                    sets[index] |= 1 << bit
        self.sets = list(sets.values())
        self._spares = [place for place, index in enumerate(self.trials) if index in graded]
        self.unknown_cells = sum(len(candidates.open_trials(each.mutant, each.pools)) for each in faults)

    def filled(self, chosen: list[int], budget: int) -> list[int]:
        """Room that the known faults don't need is for unknown ones."""
        return list(dict.fromkeys(chosen + self._spares))[:budget]


def _half(keys: Iterable[str]) -> int:
    """The bits of the keys that are held out."""
    return sum((hashlib.sha256(key.encode()).digest()[0] & 1) << bit for bit, key in enumerate(keys))


def _problem_suite(matrix: Matrix, chosen: list[int]) -> ProblemSuite:
    inputs = []
    for trial in (matrix.plan.trials[index] for index in chosen):
        stands_for_stated = trial.recipe.sizes == matrix.plan.sizes
        inputs.append(
            SuiteInput(replace(trial.recipe, sizes={}) if stands_for_stated else trial.recipe, trial.conditions)
        )
    return ProblemSuite(problem_hash(matrix.audited), inputs)
