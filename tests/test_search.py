"""The witness search as a GPU runs it, with small scouts for a larger stated shape, here on the emulator."""

import contextlib

import pytest
import torch
from support import GOOD_FILE, audit, problem

from kernelgauge.analysis.outcomes import beyond_protocols
from kernelgauge.analysis.protocols import shipped_protocols
from kernelgauge.analysis.scores import score_run
from kernelgauge.analysis.witness import fails, witnesses_of
from kernelgauge.audit.trials import float_constants, plan_trials
from kernelgauge.problem.instance import CPU, Instance
from kernelgauge.problem.recipe import Recipe
from kernelgauge.run.records import Audited, Plan
from kernelgauge.run.store import RunWriter, load_run

SMALL, EDGE = {"rows": 2, "columns": 256}, {"rows": 3, "columns": 5}


@pytest.fixture(scope="module")
def scouted(small_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scouted")
    (relu,) = (each for each in load_run(small_run).matrices if each.name == "relu")
    plan = Plan({}, plan_trials({}, SMALL, [EDGE], has_weights=False), relu.plan.extensions, [SMALL, EDGE])
    with contextlib.closing(RunWriter(folder)) as store:
        store.put_subject(Audited(relu.audited.subject, plan))
    audit("relu", "--solution", GOOD_FILE, out=folder)
    return load_run(folder).matrices[0], relu, folder


def test_scouting_finds_the_witnesses_that_a_search_at_full_size_finds(scouted):
    with_scouts, without = (
        {each.id: set(witnesses_of(matrix, each)) for each in matrix.mutants} for matrix in scouted[:2]
    )
    assert with_scouts == without
    assert len({frozenset(each) for each in without.values()}) > 2


def is_plain(matrix, mutant):
    return mutant.id in matrix.cells and fails(matrix.cells[mutant.id][0][0], matrix.baselines[0], "paper")


def test_a_mutant_that_is_plainly_wrong_costs_two_calls_and_one_for_the_fuzzer(scouted):
    matrix = scouted[0]
    plain = [each for each in matrix.mutants if is_plain(matrix, each)]
    assert {sum(map(len, matrix.cells[each.id].values())) for each in plain} == {3}


def test_a_full_size_witness_is_sought_only_where_its_scout_paid(scouted):
    matrix = scouted[0]
    followed = [
        (cells, scout)
        for cells in matrix.cells.values()
        for index, attempts in cells.items()
        if (scout := matrix.plan.trials[index].scout) is not None and len(attempts) > 1
    ]
    assert followed
    assert all(fails(cells[scout][0], matrix.baselines[scout], "measured") for cells, scout in followed)
    assert not any(matrix.plan.trials[i].deep and not matrix.plan.trials[i].recipe.sizes for i in matrix.baselines)


def test_a_mutant_that_lacks_only_the_papers_witness_is_spared_the_second_round(scouted):
    matrix = scouted[0]
    slight = [each for each in matrix.mutants if {name for name, _ in witnesses_of(matrix, each)} == {"measured"}]
    assert slight
    assert not any(matrix.plan.trials[index].deep for each in slight for index in matrix.cells[each.id])


def test_scores_need_none_of_the_cells_that_are_left_unread_for_them(scouted):
    whole, brief = load_run(scouted[2]), load_run(scouted[2], lambda plan: beyond_protocols(shipped_protocols(), plan))
    assert whole != brief
    first, second = (score_run(each, shipped_protocols(), "measured", "general", sweep=True) for each in (whole, brief))
    assert first == second


def test_values_fall_on_a_problems_own_constants_and_on_both_sides():
    clamp = problem("x.clamp(-0.25, 7.5)")
    recipe = Recipe("normal", structure="thresholds", thresholds=float_constants(clamp))
    (x,) = Instance(clamp).inputs(recipe, CPU)
    for constant in (-0.25, 7.5):
        assert set((x[(x - constant).abs() < 1e-5] - constant).sign().tolist()) == {-1, 0, 1}


def test_log_uniform_values_fill_six_decades_evenly_with_both_signs():
    (x,) = Instance(problem("x")).inputs(Recipe("log_uniform"), CPU)
    for side in (x[x > 0], -x[x < 0]):
        assert torch.histc(side.log10(), 6, -3, 3).tolist() == pytest.approx([x.numel() / 12] * 6, rel=0.2)
