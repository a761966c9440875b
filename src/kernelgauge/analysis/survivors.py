"""A survivor of a project's own tests, in the project's terms: where it is, why it was missed, and the mend."""

from msgspec import Struct

from kernelgauge.analysis.suggestions import suggest_tests, tighter_tolerance
from kernelgauge.analysis.survival import Reason
from kernelgauge.base.errors import NoAnswerError
from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.export import export_solution
from kernelgauge.oracle.facts import INFINITE
from kernelgauge.run.records import Matrix, Mutant

WHY_TESTS_MISS: dict[Reason, str] = {
    "tolerance": "a test compares it, and its tolerance hides the error",
    "values": "the tests' values and strides never show it",
    "shape": "the tests' shapes never show it",
    "weights": "the tests' weights are all ones",
    "race": "it is a race, which the tests' threads happen to win",
    "memory": "only a check of bounds shows it",
    "uncompared": "a test gets the wrong result, and compares it with no reference",
}
_LAST_RESORTS: dict[Reason, str] = {
    "memory": "run the tests with `pytest --emulate-gpu` too",
    "race": "test it with `kernelgauge.assert_matches`, which forces the threads' order",
    "tolerance": "no one tolerance suits all these tests: `kernelgauge.assert_matches` measures one for each",
}
_WITH_BOUNDS = ", and run it with `pytest --emulate-gpu`, which checks bounds"


class Mend(Struct, omit_defaults=True):
    words: str
    comparison: str | None = None  # these two: where to tighten a tolerance, and to what
    tolerance: float | None = None
    test: str | None = None  # the name of a suggested test that fails it


def how_it_fails(matrix: Matrix, mutant: Mutant, trial: int) -> str:
    cell, name = matrix.cells[mutant.id][trial][0], mutant.differs_in or "a result"
    if cell.observation.error:
        return cell.observation.error
    for found, bound in zip(cell.comparisons, cell.bounds, strict=True):
        if found.largest == INFINITE:
            return f"{name} holds NaN or infinity"
        if found.error_ulp > bound.error_ulp:
            ratio = bound.error_ulp and found.error_ulp / bound.error_ulp
            times = f", {ratio:,.{int(ratio < 10)}f} times what rounding could explain" if 0 < ratio < 1e6 else ""
            return f"{name} differs from the original's by up to {found.to_pytorch.absolute:.2g}{times}"
    return "it writes outside its buffers"


def faulty_file(matrix: Matrix, mutant: Mutant) -> str:
    """The project's file with the fault in it. An extension's text was put together, so its lines are found again."""
    file, sources, edits = matrix.audited.subject.code.source, matrix.plan.sources, mutant.mutation.edits
    if matrix.name.endswith(".py"):
        return export_solution(file, [each.text for each in sources], mutant.extension, edits)
    text = sources[mutant.extension].text.encode(errors="replace")
    start, end = text.rfind(b"\n", 0, min(each.start for each in edits)) + 1, max(each.end for each in edits)
    after = syntax.apply(text[start:end], [Edit(e.start - start, e.end - start, e.text) for e in edits])
    old, new = (each.decode(errors="replace").lstrip() for each in (text[start:end], after))
    *before, rest = file.split("\n", (mutant.line or 1) - 1)
    if old not in rest:
        raise NoAnswerError(
            f"The lines of {mutant.id} are not in {matrix.name} as they were built. Apply its diff by hand."
        )
    return "\n".join([*before, rest.replace(old, new, 1)])


def mends_for(matrix: Matrix, survivors: list[tuple[Mutant, Reason]]) -> dict[str, Mend]:
    tests, mends = suggest_tests(matrix, [mutant for mutant, _ in survivors]), {}
    for mutant, reason in survivors:
        test = next((each.name for each in tests if mutant.id in each.catches), None)
        comparison, tolerance = tighter_tolerance(matrix.tested, mutant) or (None, None)
        seen = [attempts[0].observation for attempts in matrix.cells[mutant.id].values()]
        strays = any(each.stray_reads or each.stray_writes for each in seen)
        ways = [f"use atol = rtol = {tolerance:g} at {comparison}"] if tolerance else []
        ways += [f"compare {mutant.differs_in} with a reference"] * (reason == "uncompared")
        ways += [f"add {test}" + _WITH_BOUNDS * strays] * bool(test)
        is_tolerated = not any(each.error for each in seen)
        otherwise = "add a test like its witness" + (
            _WITH_BOUNDS if strays else ", with a tighter tolerance" * is_tolerated
        )
        mends[mutant.id] = Mend(", or ".join(ways) or _LAST_RESORTS.get(reason, otherwise), comparison, tolerance, test)
    return mends
