"""Scores of small matrices whose answers are plain to see, and of a run that an earlier release stored."""

import contextlib
import multiprocessing
import os

import msgspec
import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matrices import cell, matrix, run_of
from msgspec.structs import replace
from scipy.stats import binom
from support import cli, cli_json

from kernelgauge.analysis.blind_band import blind_bands
from kernelgauge.analysis.cover import cover_run
from kernelgauge.analysis.intervals import Resampler, miss_interval, wilson
from kernelgauge.analysis.listing import list_mutants
from kernelgauge.analysis.scores import score_run
from kernelgauge.base.errors import InputError
from kernelgauge.devices.facts import Conditions
from kernelgauge.library.sites import Site
from kernelgauge.run.opening import open_run
from kernelgauge.run.records import Grafted
from kernelgauge.run.store import RunWriter, load_run
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.comparing import Compare
from kernelgauge.trials.protocols import Input, Protocol, kernelbench_protocols, shipped_protocols
from kernelgauge.trials.trial import Baseline, Trial

POISON = Conditions(poison=True)
TRIALS = [*(Trial(Recipe(seed=seed)) for seed in range(5)), Trial(Recipe(), Conditions(poison=True, order=1))]


def scored(errors, original=0.0, attempts=2):
    """One mutant with these errors, by trial."""
    row = {index: [error, error * (attempts - 1)] for index, error in errors.items()}
    run = run_of(matrix(TRIALS, {"id": row}, original=original))
    return tuple(score_run(run, kernelbench_protocols(), "measured", "general").protocols.values())


def score_of(protocol, *matrices, **options):
    return score_run(run_of(*matrices), [protocol], "measured", "general", **options).protocols[protocol.name]


def checker(tolerance, draws):
    compare = Compare("candidate", tolerance, tolerance)
    return Protocol(name=f"{draws} at {tolerance}", compare=compare, inputs=(Input(trials=draws),))


def test_an_error_between_two_tolerances_is_missed_by_the_looser():
    assert [each.missed for each in scored(dict.fromkeys(range(5), 5e-3))] == [1, 0]


def test_a_forced_order_is_a_witness_but_no_evidence_for_a_checker_that_lacks_it():
    assert [each.missed for each in scored({**dict.fromkeys(range(5), 0), 5: 1})] == [1, 1]


def test_missing_cells_are_undecided_and_never_guessed():
    assert [(each.missed, each.undecided) for each in scored({0: 5e-3})] == [(0, 1), (0, 0)]
    assert [each.interval for each in scored({0: 5e-3})] == [(0, 1), wilson(0, 1)]


def test_an_input_that_fails_the_original_is_a_false_reject_and_earns_no_kill():
    assert [(each.false_rejects, each.missed) for each in scored(dict.fromkeys(range(5), 1), original=5e-4)] == [
        (0, 0),
        (5, 1),
    ]


def test_a_problem_whose_original_always_fails_is_named_since_its_faults_count_as_missed():
    assert [each.always_rejected for each in scored(dict.fromkeys(range(5), 1), original=5e-4)] == [[], ["p"]]
    sometimes = matrix(TRIALS, {"fault": {0: 1, 1: 1}})
    sometimes.baselines[0].cell = cell(5e-4)
    score = score_of(checker(1e-4, 2), sometimes)
    assert (score.false_rejects, score.always_rejected) == (1, [])


def test_one_failure_is_no_witness_and_an_empty_pool_has_no_rate():
    assert [(each.witnessed, each.miss_rate, each.interval) for each in scored({0: 1}, attempts=1)] == [
        (0, None, None)
    ] * 2


def test_failing_two_trials_of_one_input_is_failing_twice():
    trials = [Trial(Recipe()), Trial(Recipe(), POISON, repeats=0)]
    errors = {"both": {0: [1], 1: [1]}, "first": {0: [1], 1: [0]}, "second": {0: [0], 1: [1]}}
    assert score_of(checker(1e-2, 1), matrix(trials, errors)).witnessed == 1


def test_an_input_that_the_validity_gate_refused_earns_no_kill_and_is_counted():
    one = matrix(TRIALS, {"id": {0: 0, 5: 1}})
    one.baselines[1] = Baseline(invalid="the answer is not finite")
    score = score_of(checker(1e-2, 2), one)
    assert (score.missed, score.invalid_inputs, score.inputs_tried) == (1, 1, 1)


def test_pairs_are_in_no_count_and_no_rate_but_their_own():
    pairs = matrix(TRIALS, {"a": {0: 0, 5: 1}, "b": {0: 1}}, name="q", second_rule="other")
    score = score_run(run_of(matrix(TRIALS, {"c": {0: 1}}), pairs), [checker(1e-2, 1)], "measured", "general")
    (found,) = score.protocols.values()
    assert (score.counts["generated"], found.witnessed, found.missed) == (1, 1, 0)
    assert (score.pair_counts["witnessed"], found.pairs.witnessed, found.pairs.missed) == (2, 2, 1)


def test_each_definition_and_contract_has_its_own_pool():
    trials = [Trial(Recipe()), Trial(Recipe(sizes={"n": 3}), POISON)]
    errors = {"plain": {0: 1}, "slight": {0: 5e-3}, "edge": {0: 0, 1: 1}, "slight edge": {0: 0, 1: 5e-3}}
    pools = score_of(checker(1e-2, 1), matrix(trials, errors)).pools
    assert {name: (each.missed, each.witnessed) for name, each in pools.items()} == {
        "measured/general": (3, 4),
        "measured/fixed": (1, 2),
        "paper/general": (1, 2),
        "paper/fixed": (0, 1),
    }


def test_one_library_fault_in_many_problems_is_one_fault_to_the_grouped_interval():
    matrices = [matrix(TRIALS, {"missed": {0: 0, 5: 1}, "caught": {0: 1}}, name=str(n)) for n in range(50)]
    for each in matrices:
        sites = [Site("first", "a", "relu", 0, 0), Site("last", "b", "relu", 1, 0)]
        each.audited.graft = Grafted(sites, ["aten.sort: no kernel"])
        for site, mutant in enumerate(each.mutants):
            mutant.site = site
    score = score_run(run_of(*matrices), [checker(1e-2, 1)], "measured", "general")
    (found,) = score.protocols.values()
    assert (found.interval, found.grouped_interval) == (pytest.approx(wilson(50, 100)), (0, 1))
    assert [(each.missed, each.witnessed) for each in found.depths.values()] == [(50, 50), (0, 0), (0, 0), (0, 50)]
    assert score.left_to_pytorch["7"] == ["aten.sort: no kernel"]


def test_resampling_problems_gives_the_binomial_quantiles():
    # 30 problems miss all of their 100 faults and 70 miss none, so a resample's rate is binomial(100, 0.3) / 100.
    missed, witnessed = [100] * 30 + [0] * 70, [100] * 100
    expected = pytest.approx([each / 100 for each in binom.interval(0.95, 100, 0.3)], abs=0.011)
    assert miss_interval(missed, witnessed) == expected
    assert Resampler(100).intervals(numpy.array([missed]), numpy.array([witnessed])) == [expected]


@pytest.mark.parametrize(
    ("reason", "errors"),
    [
        ("tolerance", {0: 5e-3}),
        ("memory", {0: "stray"}),
        ("memory", {0: 0, 1: 1}),
        ("race", {0: 0, 1: 0, 2: 1}),
        ("values", {0: 0, 1: 0, 2: 0, 3: 1}),
        ("shape", {0: 0, 4: 1}),
        ("weights", {0: 0, 5: 1}),
    ],
)
def test_a_survivor_is_told_why_it_survived(reason, errors):
    trials = [Trial(Recipe()), Trial(Recipe(), POISON), Trial(Recipe(), Conditions(True, 1))]
    trials += [Trial(each, POISON) for each in (Recipe("normal"), Recipe(sizes={"n": 3}), Recipe(other_weights=True))]
    (row,) = list_mutants(run_of(matrix(trials, {"id": errors})), checker(1e-2, 1), "measured", "general")
    assert row.survived == reason


def test_a_gain_is_split_into_inputs_tolerance_and_their_overlap():
    kinds = {"base": (1, 1), "inputs": (0, 1), "tolerance": (5e-3, 0), "either": (5e-3, 1), "both": (0, 5e-3)}
    counts = {"base": 1, "inputs": 2, "tolerance": 4, "either": 16, "both": 8}
    errors = {f"{kind} {n}": dict(enumerate(kinds[kind])) for kind in kinds for n in range(counts[kind])}
    errors["unknown"] = {0: 5e-3}
    gain = score_of(checker(1e-3, 2), matrix(TRIALS, errors), against=checker(1e-2, 1)).gain
    assert (gain.caught_by_base, gain.undecided) == (1, 1)
    assert (gain.total, gain.inputs, gain.tolerance, gain.overlap) == (2 + 4 + 16 + 8, 2 + 16, 4 + 16, 16 - 8)


def test_a_sweep_trades_misses_for_false_rejects():
    one = matrix(TRIALS, {"large": {0: 0.05}, "small": {0: 5e-3}}, original=5e-6)
    points = score_of(checker(1e-2, 1), one, sweep=True).sweep
    assert [(each.missed, each.false_rejects) for each in points] == [(2, 0), (1, 0), *[(0, 0)] * 3, *[(2, 1)] * 2]


def test_the_blind_band_is_the_relative_error_at_which_allclose_first_fails(small_run):
    run = load_run(small_run)
    for each, found in zip(run.matrices, blind_bands(run, checker(1e-2, 1)), strict=True):
        output = torch.tensor([0, each.baselines[0].cell.comparisons[0].largest], dtype=torch.float64)
        passes = [torch.allclose(output * (1 + found.band * n), output, 1e-2, 1e-2) for n in (0.999, 1.001)]
        assert passes == [True, False]


ERRORS = st.sampled_from([0, 2e-5, 2e-4, 2e-3, 2e-2, 1])
TOLERANCES = st.lists(st.floats(1e-6, 10), min_size=2, max_size=2).map(sorted)


@given(st.lists(st.lists(ERRORS, min_size=5, max_size=5), min_size=1, max_size=8), TOLERANCES, st.integers(1, 4))
def test_more_inputs_or_a_tighter_tolerance_never_detect_less(rows, tolerances, draws):
    one = matrix(TRIALS, {str(n): {**dict(enumerate(row)), 5: 1} for n, row in enumerate(rows)})
    tight, loose = tolerances
    base, tighter, longer = (score_of(checker(*e), one).missed for e in ((loose, draws), (tight, draws), (loose, 5)))
    assert max(tighter, longer) <= base == sum(max(row[:draws]) <= loose for row in rows)


def test_fail_over_holds_a_checker_to_a_rate(small_run):
    rate = cli_json("score", small_run)["protocols"]["kernelbench"]["miss_rate"]
    cli("score", small_run, "--protocol", "kernelbench", "--fail-over", rate, "--by", "rule", "--sweep")
    assert "which is over" in cli("score", small_run, "--protocol=kernelbench", "--fail-over", rate / 2, code=1).stderr
    assert "undecided" in cli("score", small_run, "--protocol", "gpuemu", "--fail-over", 0.5, code=3).stderr
    assert "from 0 to 1" in cli("score", small_run, "--protocol", "kernelbench", "--fail-over", 5, code=2).stderr


def test_a_run_can_be_read_while_it_is_written_and_is_refused_once_its_rows_disagree(small_run, tmp_path):
    relu = load_run(small_run).matrices[0]
    with contextlib.closing(RunWriter(tmp_path)) as store:
        store.settle(load_run(small_run).setting)
        store.put_subject(relu.audited)
        store.put_mutants(relu.name, [replace(each, stage="screened", finished=False) for each in relu.mutants])
        score = score_run(load_run(tmp_path), shipped_protocols(), "measured", "general")
        assert (score.pending, score.counts["generated"]) == (len(relu.mutants), 0)
        assert cover_run(load_run(tmp_path), 1, "measured", "general")[0].budgets[0].detected is None
        store.put_cells(relu.name, relu.mutants[0].id, 999, [cell(1)])
        with pytest.raises(InputError, match="can't be opened"):
            load_run(tmp_path)


def test_a_run_read_on_several_cores_gives_the_same_answers_and_the_same_refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    errors = [{f"m{i}": {0: 10.0 ** -(i % 5), 5: 1.0} for i in range(count % 7)} for count in range(50)]
    with contextlib.closing(RunWriter(tmp_path)) as store:
        store.settle(run_of().setting)
        for number, each in enumerate(errors):
            store.put_matrix(matrix(TRIALS, each, f"p{number}"))
        for answer in (
            lambda run: score_run(run, [checker(1e-2, 1)], "measured", "general", sweep=True, against=checker(1, 2)),
            lambda run: cover_run(run, 2, "measured", "general"),
        ):
            assert msgspec.json.encode(answer(open_run(tmp_path))) == msgspec.json.encode(answer(load_run(tmp_path)))
        store.put_cells("p1", "m0", 999, [cell(1)])  # the second problem, so another process meets it
    with pytest.raises(InputError, match="p1 has a cell with no baseline"):
        cover_run(open_run(tmp_path), 2, "measured", "general")
    assert not multiprocessing.active_children()


def test_the_ceiling_is_the_least_scale_at_which_the_correct_solution_is_rejected():
    recipes = [Recipe(), *(Recipe("normal", scale) for scale in (300, 4, 24)), Recipe("normal", 2, sizes={"n": 3})]
    found = matrix(list(map(Trial, recipes)), {})
    for index in (1, 3, 4):
        found.baselines[index].cell = cell(5e-4)
    (tight,), (loose,) = (score_of(checker(each, 1), found, bands=True).bands for each in (1e-4, 1e-2))
    assert [(each.ceiling, each.highest_scale) for each in (tight, loose)] == [(24, 300), (None, 300)]


def test_idioms_are_counted_apart_and_the_unwitnessed_by_depth():
    found = matrix(TRIALS, {"warp": {0: 0.0, 5: 1.0}, "stage": {0: 1.0}, "plain": {0: 1.0}, "harmless": {0: 0.0}})
    found.audited.graft = Grafted([Site("a", "", "k", 0, 0), Site("b", "", "k", 1, 0)], [])
    for mutant, rule in zip(found.mutants, ("remove-syncwarp", "same-stage", "rule", "rule"), strict=True):
        mutant.site, mutant.mutation = 1, replace(mutant.mutation, rule=rule)
    score = score_run(run_of(found), [protocol := checker(1e-2, 1)], "measured", "general")
    idioms = {name: (each.witnessed, each.missed) for name, each in score.protocols[protocol.name].idioms.items()}
    assert idioms == {"tensor cores": (0, 0), "double buffering": (1, 0), "warp idioms": (1, 1), "other": (1, 0)}
    assert list(score.unwitnessed_by_depth.values()) == [0, 0, 0, 1]


def test_wilsons_interval_has_its_textbook_value():
    assert wilson(10, 100) == pytest.approx((0.0552, 0.1744), abs=1e-4)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 50)), min_size=1, max_size=20))
def test_an_interval_holds_its_rate(counts):
    missed, witnessed = [each[0] for each in counts], [sum(each) for each in counts]
    low, high = miss_interval(missed, witnessed)
    assert 0 <= low <= sum(missed) / sum(witnessed) + 1e-12
    assert sum(missed) / sum(witnessed) <= high <= 1
