"""The witness search as a GPU runs it, with small trials for a larger stated shape, here on the emulator."""

import contextlib

import pytest
import torch
from support import GOOD_FILE, audit, problem

from kernelgauge.analysis.outcomes import beyond_protocols
from kernelgauge.analysis.scores import score_run
from kernelgauge.analysis.witness import fails, witnesses_of
from kernelgauge.audit.trials import float_constants, plan_trials
from kernelgauge.formats.opening import open_workload
from kernelgauge.run.records import Audited, Plan
from kernelgauge.run.store import RunWriter, load_run
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.workload import CPU
from kernelgauge.trials.protocols import shipped_protocols
from kernelgauge.trials.trial import Places

SMALL, EDGE = {"rows": 2, "columns": 256}, {"rows": 3, "columns": 5}


@pytest.fixture(scope="module")
def with_small_trials(small_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with_small_trials")
    (relu,) = (each for each in load_run(small_run).matrices if each.name == "relu")
    plan = Plan({}, plan_trials(Places({}, SMALL, [EDGE], has_weights=False)), relu.plan.extensions, [SMALL, EDGE])
    with contextlib.closing(RunWriter(folder)) as store:
        store.put_subject(Audited(relu.audited.subject, plan))
    audit("relu", "--solution", GOOD_FILE, out=folder)
    return load_run(folder).matrices[0], relu, folder


def test_small_trials_find_the_witnesses_that_a_search_at_full_size_finds(with_small_trials):
    with_small_trials, without = (
        {each.id: set(witnesses_of(matrix, each)) for each in matrix.mutants} for matrix in with_small_trials[:2]
    )
    assert with_small_trials == without
    assert len({frozenset(each) for each in without.values()}) > 2


def is_plain(matrix, mutant):
    return mutant.id in matrix.cells and fails(matrix.cells[mutant.id][0][0], matrix.baselines[0], "paper")


def test_a_mutant_that_is_plainly_wrong_costs_two_calls_and_one_for_the_fuzzer(with_small_trials):
    matrix = with_small_trials[0]
    plain = [each for each in matrix.mutants if is_plain(matrix, each)]
    assert {sum(map(len, matrix.cells[each.id].values())) for each in plain} == {3}


def test_a_full_size_witness_is_sought_only_where_its_small_trial_paid(with_small_trials):
    matrix = with_small_trials[0]
    followed = [
        (cells, small_trial)
        for cells in matrix.cells.values()
        for index, attempts in cells.items()
        if (small_trial := matrix.plan.trials[index].small_trial) is not None and len(attempts) > 1
    ]
    assert followed
    assert all(
        fails(cells[small_trial][0], matrix.baselines[small_trial], "measured") for cells, small_trial in followed
    )
    assert not any(matrix.plan.trials[i].deep and not matrix.plan.trials[i].recipe.sizes for i in matrix.baselines)


def test_a_mutant_that_lacks_only_the_papers_witness_is_spared_the_second_round(with_small_trials):
    matrix = with_small_trials[0]
    slight = [each for each in matrix.mutants if {name for name, _ in witnesses_of(matrix, each)} == {"measured"}]
    assert slight
    assert not any(matrix.plan.trials[index].deep for each in slight for index in matrix.cells[each.id])


def test_scores_need_none_of_the_cells_that_are_left_unread_for_them(with_small_trials):
    whole, brief = (
        load_run(with_small_trials[2]),
        load_run(with_small_trials[2], lambda plan: beyond_protocols(shipped_protocols(), plan)),
    )
    assert whole != brief
    first, second = (score_run(each, shipped_protocols(), "measured", "general", sweep=True) for each in (whole, brief))
    assert first == second


def test_values_fall_on_a_problems_own_constants_and_on_both_sides():
    clamp = problem("x.clamp(-0.25, 7.5)")
    recipe = Recipe("normal", structure="thresholds", thresholds=float_constants(clamp))
    (x,) = open_workload(clamp).inputs(recipe, CPU).args
    for constant in (-0.25, 7.5):
        assert set((x[(x - constant).abs() < 1e-5] - constant).sign().tolist()) == {-1, 0, 1}


def test_log_uniform_values_fill_six_decades_evenly_with_both_signs():
    (x,) = open_workload(problem("x")).inputs(Recipe("log_uniform"), CPU).args
    for side in (x[x > 0], -x[x < 0]):
        assert torch.histc(side.log10(), 6, -3, 3).tolist() == pytest.approx([x.numel() / 12] * 6, rel=0.2)
