"""Scores of small matrices whose answers are plain to see, and of a run that an earlier release stored."""

import gzip
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, cli, cli_json

from kernelgauge.analysis.intervals import miss_interval, wilson
from kernelgauge.analysis.protocols import kernelbench_protocols
from kernelgauge.analysis.scores import score_run
from kernelgauge.build.syntax import Edit
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.mutate.mutations import Mutation
from kernelgauge.oracle.facts import Bound, Comparison, Distance
from kernelgauge.problem.recipe import Recipe
from kernelgauge.problem.source import Problem
from kernelgauge.run.records import Audited, Baseline, Cell, Matrix, Mutant, Plan, Run, Setting, Subject, Trial

TRIALS = [*(Trial(Recipe(seed=seed)) for seed in range(5)), Trial(Recipe(), Conditions(poison=True, order=1))]


def cell(error):
    distance = Distance(error, error, error, error)
    return Cell(Observation(), None, [Comparison(error * 2**24, 0, 1, distance, distance)])


def scored(errors, original=0.0, attempts=2):
    """One mutant with these errors, by trial, against a bound of 1e-3."""
    mutant = Mutant("id", 0, Mutation("rule", "boundary", (Edit(0, 0, ""),)), None, "", "screened", finished=True)
    baselines = {index: Baseline(None, [Bound(1e-3 * 2**24)], cell(original)) for index in range(len(TRIALS))}
    audited = Audited(Subject(Problem("p", ""), ""), Plan({}, TRIALS, [], []), admitted=True)
    cells = {"id": {index: [cell(error), cell(error * (attempts - 1))] for index, error in errors.items()}}
    score = score_run(
        Run(Setting("", True, "", ""), [Matrix(audited, baselines, [mutant], cells)]),
        kernelbench_protocols(),
        "measured",
        "general",
    )
    return score.protocols["kernelbench-v0.1"], score.protocols["kernelbench"]


def test_an_error_between_two_tolerances_is_missed_by_the_looser():
    assert [each.missed for each in scored(dict.fromkeys(range(5), 5e-3))] == [1, 0]


def test_a_forced_order_is_a_witness_but_no_evidence_for_a_checker_that_lacks_it():
    assert [each.missed for each in scored({**dict.fromkeys(range(5), 0), 5: 1})] == [1, 1]


def test_missing_cells_are_undecided_and_never_guessed():
    assert [(each.missed, each.undecided) for each in scored({0: 5e-3})] == [(0, 1), (0, 0)]


def test_an_input_that_fails_the_original_is_a_false_reject_and_earns_no_kill():
    assert [(each.false_rejects, each.missed) for each in scored(dict.fromkeys(range(5), 1), original=5e-4)] == [
        (0, 0),
        (5, 1),
    ]


def test_one_failure_is_no_witness_and_an_empty_pool_has_no_rate():
    assert [(each.witnessed, each.miss_rate, each.interval) for each in scored({0: 1}, attempts=1)] == [
        (0, None, None)
    ] * 2


def test_wilsons_interval_has_its_textbook_value():
    assert wilson(10, 100) == pytest.approx((0.0552, 0.1744), abs=1e-4)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 50)), min_size=1, max_size=20))
def test_an_interval_holds_its_rate(counts):
    missed, witnessed = [each[0] for each in counts], [sum(each) for each in counts]
    low, high = miss_interval(missed, witnessed)
    assert 0 <= low <= sum(missed) / sum(witnessed) + 1e-12
    assert sum(missed) / sum(witnessed) <= high <= 1


def test_a_run_stored_in_format_1_opens_whole(tmp_path):
    (tmp_path / "run.sqlite").write_bytes(gzip.decompress((FIXTURES / "run-format-1.sqlite.gz").read_bytes()))
    score, mutants = cli_json("score", tmp_path, "--protocol", "kernelbench"), cli_json("mutants", tmp_path)
    assert (score["counts"]["witnessed"], score["protocols"]["kernelbench"]["missed"], len(mutants)) == (13, 4, 13)
    cli(
        "export",
        tmp_path,
        next(each["id"] for each in mutants if each["rule"] == "max-to-min"),
        "--out",
        tmp_path / "m.py",
    )
    assert "fminf(x[i], 0.0f)" in (tmp_path / "m.py").read_text()


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kernelgauge", "--help"], capture_output=True, text=True
    )
    assert "audit" in done.stdout
    assert not {"torch", "numpy", "tree_sitter"} & {
        line.rpartition("|")[2].strip() for line in done.stderr.splitlines()
    }
