"""The commands that read a stored run."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kernelgauge.base.errors import InputError, NoAnswerError
from kernelgauge.cli.options import AnyRun, Contract, Json, Only, ProblemPaths, Witness
from kernelgauge.cli.reading import open_for_good, refuse_overwriting, use_one_thread

if TYPE_CHECKING:
    from kernelgauge.analysis.scores import Score
    from kernelgauge.run.records import Stream
    from kernelgauge.trials.protocols import Protocol


def score(
    run: AnyRun,
    protocol: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME_OR_FILE",
            help="A checker to score; may be repeated.  [default: those that the run can decide]",
        ),
    ] = None,
    witness: Witness = "measured",
    contract: Contract = "general",
    only: Only = None,
    by: Annotated[
        Literal["family", "rule", "problem", "depth", "idiom", "reason", "pool"],
        typer.Option(help="How to split the misses."),
    ] = "family",
    sweep: Annotated[bool, typer.Option("--sweep", help="Also give misses and false rejects by tolerance.")] = False,
    bands: Annotated[bool, typer.Option("--bands", help="Also give each problem's blind band and ceiling.")] = False,
    against: Annotated[
        str | None, typer.Option(metavar="PROTOCOL", help="Split each checker's gain over this one by its cause.")
    ] = None,
    fail_over: Annotated[
        float | None, typer.Option(metavar="RATE", help="Exit with 1 if a checker misses more than this, from 0 to 1.")
    ] = None,
    json: Json = False,
) -> None:
    """Give each checker's misses and false rejects on a run."""
    use_one_thread()
    from kernelgauge.analysis.outcomes import beyond_protocols, scorable
    from kernelgauge.analysis.scores import score_run
    from kernelgauge.cli import output
    from kernelgauge.cli.tables import scores
    from kernelgauge.trials.protocols import find_protocol, find_protocols, shipped_protocols

    chosen, base = find_protocols(protocol or []), None if against is None else find_protocol(against)
    named = [*(chosen or shipped_protocols()), *filter(None, [base])]
    stored = open_for_good(run, only, functools.partial(beyond_protocols, named))
    has_checker = any(each.checkers for each in stored.subjects)
    tested = [each.tested for each in stored.subjects if each.tested]
    if fail_over is not None and not (0 <= fail_over <= 1 and (protocol or has_checker or tested)):
        raise InputError(
            "--fail-over needs a rate from 0 to 1, such as 0.05, and the --protocol to hold to it, "
            "or a run that was audited with --checker."
        )
    result = score_run(
        stored, chosen or scorable(stored, contract), witness, contract, sweep=sweep, against=base, bands=bands
    )
    output.print_json(result) if json else scores.print_score(result, by, offer_others=not chosen and not tested)
    # A change that gives no mutant leaves the tests nothing to miss.
    is_moot = tested and all(each.in_diff for each in tested) and not result.counts["generated"] and not result.pending
    if fail_over is not None and not is_moot:
        _hold_to(result, fail_over, protocols=bool(protocol or tested))


def _hold_to(result: "Score", limit: float, *, protocols: bool) -> None:
    """An empty pool or an undecided mutant never counts as success."""
    from kernelgauge.cli.output import aside

    scores = (result.protocols if protocols else result.checkers).items()
    over = [f"{name} misses {each.miss_rate:.2%}" for name, each in scores if (each.miss_rate or 0) > limit]
    if over:
        aside(f"kernelgauge: {', '.join(over)}, which is over {limit:.2%}.")
        raise typer.Exit(1)
    for name, each in scores:
        if result.pending or not each.witnessed:
            raise NoAnswerError("The run is unfinished, or holds no proven fault. Repeat or widen the audit.")
        undecided = result.protocols[name].undecided if protocols else 0
        if (each.missed + undecided) / each.witnessed > limit:
            raise NoAnswerError(
                f"{name} may be over {limit:.2%}: {undecided} faults are undecided. "
                "Repeat the audit command with this --protocol."
            )


def cover(
    run: AnyRun,
    budget: Annotated[int, typer.Option(min=1, max=20, help="The most inputs a problem.")] = 5,
    witness: Witness = "measured",
    contract: Contract = "general",
    only: Only = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="SUITE_FILE", help="Write the suite: JSON, or plain Python if it ends in .py."),
    ] = None,
    json: Json = False,
) -> None:
    """Choose the few inputs a problem that detect most faults."""
    use_one_thread()
    from kernelgauge.analysis.cover import cover_run
    from kernelgauge.analysis.standalone import as_python
    from kernelgauge.base.files import write_text
    from kernelgauge.cli import output
    from kernelgauge.cli.tables import scores

    refuse_overwriting(run, out)
    stored = open_for_good(run, only)
    if any(each.tested for each in stored.subjects):
        return _cover_tests(stored, budget, witness, contract, out, json)
    result, suite = cover_run(stored, budget, witness, contract)
    if out:
        if not suite.problems:
            raise NoAnswerError("The run holds no admitted problem, so there is no suite to write.")
        write_text(out, as_python(suite) if out.suffix.lower() == ".py" else suite.as_json())
    return output.print_json(result) if json else scores.print_cover(result, out)


def _cover_tests(
    run: "Stream", budget: int, witness: Witness, contract: Contract, out: Path | None, json: bool
) -> None:
    from kernelgauge.analysis.listing import suggestions
    from kernelgauge.analysis.suggestions import as_python
    from kernelgauge.base.files import write_text
    from kernelgauge.cli import output
    from kernelgauge.cli.tables.warnings import print_suggestions

    tests = suggestions(run, budget, witness, contract)
    pasted = as_python(tests)
    if out:
        if any(out.resolve() == Path(each).resolve() for each in (*pasted, *run.names)):
            raise InputError(f"{out} is one of the project's own files. Write to another, and paste from there.")
        write_text(out, "".join(f"\n\n# Paste at the end of {file}.\n{code}" for file, code in pasted.items()))
    if json:
        return output.print_json({"emulated": run.setting.emulated, "tests": tests, "paste": pasted})
    return print_suggestions(tests) if tests else output.say("No variation of the tests catches more than they do.")


def mutants(
    run: AnyRun,
    missed_by: Annotated[
        str | None,
        typer.Option(metavar="PROTOCOL", help="Only faults that this passes: a protocol, `tests`, or `checker`."),
    ] = None,
    witness: Witness = "measured",
    contract: Contract = "general",
    only: Only = None,
    json: Json = False,
) -> None:
    """List a run's mutants, each with its change and its witness."""
    from kernelgauge.analysis.listing import list_mutants
    from kernelgauge.cli import output
    from kernelgauge.cli.tables.mutants import print_mutants
    from kernelgauge.cli.tables.warnings import print_warnings
    from kernelgauge.trials.protocols import TESTS

    stored = open_for_good(run, only)
    checker = None if missed_by is None else _checker_named(missed_by, stored)
    rows = list_mutants(stored, checker, witness, contract)
    if checker == TESTS and rows and not json:
        return print_warnings(stored.whole(), rows, witness, contract)
    return (output.print_json if json else print_mutants)(rows)


def _checker_named(name: str, run: "Stream") -> "Protocol | str":
    """One that was run for real goes by its command, or by `checker` if it is the only one."""
    from kernelgauge.trials.protocols import find_protocol

    commands = list(dict.fromkeys(command for each in run.subjects for command in each.checkers))
    if name == "checker" and len(commands) != 1:
        listed = "".join(f"\n  {each}" for each in commands)
        raise InputError(
            f"Name one of its checkers by its command:{listed}"
            if commands
            else "This run was audited with no --checker."
        )
    return commands[0] if name == "checker" else name if name in commands else find_protocol(name)


def export(
    run: AnyRun,
    mutant_id: Annotated[str, typer.Argument(help="An id that `mutants` lists.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The solution file to write.")],
    problems: ProblemPaths = None,
    json: Json = False,
) -> None:
    """Write one mutant as a solution, or as the project's own file."""
    from kernelgauge.analysis.export import export_mutant
    from kernelgauge.base.files import write_text
    from kernelgauge.cli import output

    refuse_overwriting(run, out)
    stored = open_for_good(run, None)
    write_text(out, _faulty_file(stored, mutant_id, out) or export_mutant(stored, mutant_id, problems or ()))
    written = output.printable(out)
    output.print_json({"id": mutant_id, "out": written}) if json else output.say(f"Wrote {written}")


def _faulty_file(run: "Stream", mutant_id: str, out: Path) -> str | None:
    """None unless it is a mutant of a project's own file, which the run holds."""
    from kernelgauge.analysis.survivors import faulty_file

    for matrix in run.read([e.subject.problem.name for e in run.subjects if e.tested and not e.withheld]):
        for mutant in (each for each in matrix.mutants if each.id == mutant_id):
            if out.resolve() == Path(matrix.name).resolve():
                raise InputError(f"{out} is the project's own file. Write to another, and copy that over it to try it.")
            return faulty_file(matrix, mutant)
    return None


def protocols(json: Json = False) -> None:
    """List the checkers that can be scored."""
    from kernelgauge.cli import output
    from kernelgauge.trials.protocols import shipped_protocols

    shipped = shipped_protocols()
    if not json:
        return output.print_rows(
            [{"name": e.name, "compares": e.compare.describe(), "source": e.source} for e in shipped]
        )
    return output.print_json(
        [
            {
                "name": each.name,
                "source": each.source,
                "tolerance": None if each.compare.form == "measured" else each.compare.atol,
                "compare": each.compare,
                "inputs": each.inputs,
                "not_modelled": each.not_modelled,
            }
            for each in shipped
        ]
    )
