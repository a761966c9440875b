"""The survivors of a project's own tests, as a compiler would warn of them."""

import difflib
import itertools
import shlex
from collections.abc import Iterator
from pathlib import Path

from kernelgauge.analysis.listing import MutantRow, suggestions
from kernelgauge.analysis.scores import Score
from kernelgauge.analysis.suggestions import MOST_TESTS, SuggestedTest, as_python
from kernelgauge.analysis.survivors import WHY_TESTS_MISS
from kernelgauge.cli.output import console, counted, plain, say
from kernelgauge.cli.tables.figures import percent, span, where
from kernelgauge.mutate.catalogue import describe_rules
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.run.records import Matrix, Mutant, Run
from kernelgauge.trials.trial import Contract, Definition

_SHOWN = 20
_CONTEXT = 2
_STYLES = {"-": "red", "+": "green"}


def print_audit(run: Run, rows: list[MutantRow], score: Score, out: Path) -> None:
    """The verdict comes last, where the eye is."""
    survivors, own, folder = [each for each in rows if each.survived], score.protocols["tests"], shlex.quote(str(out))
    print_warnings(run, survivors[:_SHOWN], "measured", "general")
    for matrix in run.matrices:
        _print_unreached(matrix, [each for each in rows if each.not_reached and each.problem == matrix.name])
    counts = dict(
        score.counts, unwitnessed=score.counts["unwitnessed"] - score.not_reached, not_reached=score.not_reached
    )
    generated, witnessed = counts.pop("generated"), counts.pop("witnessed")
    rate = f": {percent(own.miss_rate)}, with a 95% interval of {span(own.interval)}" * bool(witnessed)
    say(f"\nThe tests miss {own.missed} of {counted(witnessed, 'proven fault')}{rate}.", "bold")
    rest = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count)
    say(
        f"{counted(generated, 'mutant')} on {where(score.device, score.emulated)}." + f" The rest: {rest}." * bool(rest)
    )
    if by_bounds := sum(map(_caught_out_of_bounds, run.matrices)):
        say(f"{by_bounds} of the caught went out of bounds, which nothing checks on a GPU. There they may survive.")
    if score.left_out:
        say(f"{counted(len(score.left_out), 'test')} left out. `kernelgauge score {folder}` says why.")
    for name, functions in score.too_large.items():
        say(f"{name} has no mutants in {', '.join(functions)}: too long or too deeply nested.")
    if score.pending:
        say(f"{counted(score.pending, 'mutant')} not judged yet, and left out. Repeat the command to go on.")
    if len(survivors) > _SHOWN:
        say(f"Only the first {_SHOWN} are shown. For all: kernelgauge mutants {folder} --missed-by tests")


def print_warnings(run: Run, rows: list[MutantRow], witness: Definition, contract: Contract) -> None:
    summaries = {each["id"]: each["summary"] for each in describe_rules()}
    mutants = {each.id: (matrix, each) for matrix in run.matrices for each in matrix.mutants}
    for row in rows:
        assert row.witness and row.survived and row.mend
        text = plain(f"{row.file}:{row.line or 1}: ", "bold") + plain("warning: ", "bold magenta")
        text += plain(f"the tests pass when {summaries.get(row.rule, 'this is changed')} [{row.rule} {row.id}]", "bold")
        for sign, number, line in _in_context(*mutants[row.id]):
            text += plain(f"\n{number or '':>6} {sign} {line}".rstrip(), f"not bold {_STYLES.get(sign, 'dim')}")
        notes = {
            "witness": f"in {row.witness.input}, {row.witness.failure}",
            "missed": WHY_TESTS_MISS[row.survived],
            "mend": row.mend.words,
        }
        text += plain("".join(f"\n{name:>9}: {words}" for name, words in notes.items()) + "\n", "not bold")
        console().print(text, soft_wrap=True)
    print_suggestions(suggestions(run, MOST_TESTS, witness, contract))


def print_suggestions(tests: list[SuggestedTest]) -> None:
    for file, code in as_python(tests).items():
        caught = {one for each in tests if each.file == file for one in each.catches}
        say(
            f"# Paste at the end of {file}. The original passes. They catch {counted(len(caught), 'survivor')}.",
            "bold",
        )
        say(code)


def _in_context(matrix: Matrix, mutant: Mutant) -> Iterator[tuple[str, int | None, str]]:
    """Each line's sign, its number in the file, and its text. A packed run has none."""
    text, edits = matrix.plan.source(mutant.extension).text, mutant.mutation.edits
    if not text:
        return
    old, new = text.split("\n"), mutated_source(text, edits).split("\n")
    start = text.encode(errors="replace").count(b"\n", 0, min(each.start for each in edits))
    for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(_CONTEXT):
        for kind, first, last, first_new, last_new in group:
            for place in range(first, last):
                yield " " if kind == "equal" else "-", mutant.line and mutant.line + place - start, old[place]
            yield from (("+", None, each) for each in new[first_new:last_new] if kind != "equal" and each.strip())


def _print_unreached(matrix: Matrix, rows: list[MutantRow]) -> None:
    kernels = matrix.tested.unlaunched
    notes = [(line, f"no test launches {name}") for name, line in kernels.items()]
    branches = [each for each in rows if each.kernel not in kernels and each.line]
    for function, group in itertools.groupby(branches, lambda each: each.kernel):
        lines = sorted({each.line or 0 for each in group})
        notes.append(
            (lines[0], f"no test runs line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))} of {function}")
        )
    for line, words in sorted(notes):
        say(f"{matrix.name}:{line}: not reached: {words}")


def _caught_out_of_bounds(matrix: Matrix) -> int:
    tests = range(len(matrix.tested.tests))
    rows = (matrix.cells.get(each.id, {}) for each in matrix.mutants if each.stage == "screened")
    failed = (row[i][0].observation for row in rows for i in tests if i in row and not row[i][0].native)
    return sum(each.stray_reads or each.stray_writes for each in failed)
