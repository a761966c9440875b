"""Choosing suites, and the files that hold them."""

import contextlib
import itertools
import json
import re
import runpy
import sys

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from matrices import matrix, run_of
from support import GOOD_FILE, RELU_FILE, audit, cli, cli_json, problem

from kernelgauge.analysis import choosing
from kernelgauge.analysis.cover import cover_run
from kernelgauge.analysis.standalone import as_python
from kernelgauge.audit.trials import plan_trials
from kernelgauge.base.errors import InputError
from kernelgauge.devices.facts import Conditions
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.library.sites import Site
from kernelgauge.oracle.reference import Reference
from kernelgauge.run.records import Grafted
from kernelgauge.run.store import RunWriter
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task, source_hash
from kernelgauge.task.workload import CPU
from kernelgauge.trials.suite import ProblemSuite, Suite, SuiteInput, read_suite
from kernelgauge.trials.trial import Places, Trial

TRIALS = [Trial(Recipe(scale=scale), Conditions(poison=True)) for scale in (1, 2, 3, 4)]


def covered(kills, most, unknown=()):
    """`kills` has, for each mutant, the trials that kill it. The first trial is the dense one."""
    errors = {name: {i: int(i in row) for i in range(4) if (name, i) not in unknown} for name, row in kills.items()}
    return cover_run(run_of(matrix(TRIALS, errors)), most, "measured", "general")


@given(st.lists(st.integers(0, 2**14 - 1), min_size=2, max_size=8), st.integers(1, 4))
@example([0, 0, 0b011110, 0b111000, 0b000111], 3)
def test_the_exact_choice_is_the_best_of_all_and_so_never_worse_than_greedy(sets, budget):
    size = lambda chosen: choosing.covered(sets, chosen).bit_count()  # noqa: E731
    chosen, proved = choosing.exact(sets, [0, 1], budget)
    every = itertools.combinations(range(len(sets)), min(budget, len(sets)))
    assert (
        size(chosen) == max(size(each) for each in every if each[0] < 2) >= size(choosing.greedy(sets, [0, 1], budget))
    )
    assert (proved, len(chosen) <= budget, chosen[0] < 2) == (True, True, True)


def test_the_dense_input_is_kept_and_the_exact_suite_avoids_greedys_trap():
    # Trial 1 kills most, but trials 2 and 3 together kill all.
    cover, suite = covered({"a": {2}, "b": {1, 2}, "c": {1, 2}, "d": {1, 3}, "e": {1, 3}, "f": {3}}, 3)
    assert [(each.detected, each.greedy) for each in cover.budgets] == [(0, 0), (4 / 6, 4 / 6), (1, 5 / 6)]
    assert sorted(each.recipe.scale for each in suite.problems["p"].inputs) == [1, 3, 4]
    assert not cover.lower_bound


def test_an_unknown_cell_is_no_kill_and_makes_a_lower_bound():
    cover, _ = covered({"a": {1}, "b": {1, 2}}, 2, unknown=[("b", 1)])
    assert (cover.budgets[1].detected, cover.unknown_cells, cover.lower_bound) == (0.5, 1, True)


def test_held_out_faults_play_no_part_in_the_choice():
    # Each problem holds one library fault twelve times, which trial 2 alone kills.
    matrices = [matrix(TRIALS, {f"{n}-{i}": {0: 0, 1: 0, 2: 1, 3: 0} for i in range(12)}, str(n)) for n in range(12)]
    for each in matrices:
        each.audited.graft = Grafted([Site("", "", f"kernel {each.name}", 0, 0)], [])
        for mutant in each.mutants:
            mutant.site, mutant.diff = 0, "the same change"
    two = cover_run(run_of(*matrices), 2, "measured", "general")[0].budgets[1]
    assert (two.detected, two.detected_held_out, two.detected_held_out_grouped) == (1, 1, 0)


def test_a_full_matrix_makes_the_cover_exact_and_its_suite_finds_its_problem(own_run, tmp_path):
    with contextlib.closing(RunWriter(own_run)) as store:
        store.forget("row_sum")
    sparse = cli_json("cover", own_run, "--budget", 3)
    assert sparse["lower_bound"]
    audit("relu", "--solution", GOOD_FILE, "--full-matrix", out=own_run)
    full = cli_json("cover", own_run, "--budget", 3, "--out", tmp_path / "suite.json")
    assert (full["lower_bound"], full["witnessed"]) == (False, sparse["witnessed"])
    assert all(a["detected"] <= b["detected"] for a, b in zip(sparse["budgets"], full["budgets"], strict=True))
    suite, relu = read_suite(tmp_path / "suite.json"), read_problem(RELU_FILE)
    general = suite.require(Task("renamed", relu.source.replace("\n", " \n")), "general")
    assert suite.require(relu, "fixed") == [each for each in general if not each.recipe.sizes] != general
    with pytest.raises(InputError, match="another version of relu"):
        suite.require(Task("relu", relu.source + "rows = 2"), "fixed")
    cli("cover", own_run, "--out", tmp_path / "suite.py")
    assert runpy.run_path(tmp_path / "suite.py")["cases"](RELU_FILE)


def test_an_exported_suite_needs_only_torch_and_draws_what_we_draw(tmp_path):
    layers = "self.norm, self.linear = nn.LayerNorm(columns), nn.Linear(columns, 4)"
    subject = problem("self.linear(self.norm(x))", "torch.rand(rows, columns).tril()", layers, "rows, columns = 4, 32")
    trials = plan_trials(Places({}, {}, [{"columns": 9}], has_weights=True), (0.25,))
    recipes = [each.recipe for each in trials] + [Recipe(weights_seed=3)]
    entry = ProblemSuite(source_hash(subject.source), list(map(SuiteInput, recipes)))
    text = as_python(Suite(1, {'"""\nraise SystemExit': entry}))
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", text, re.MULTILINE))
    assert imported - sys.stdlib_module_names == {"torch"}
    (tmp_path / "suite.py").write_text(text)
    (tmp_path / "problem.py").write_text(subject.source, "utf-8-sig", newline="\r\n")
    for case, recipe in zip(
        runpy.run_path(tmp_path / "suite.py")["cases"](tmp_path / "problem.py"), recipes, strict=True
    ):
        ours = Reference(subject, recipe, CPU)
        torch.testing.assert_close(case.inputs(), ours.workload.inputs(recipe, CPU).args, rtol=0, atol=0)
        torch.testing.assert_close(case.build(case.problem.Model).state_dict(), ours.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "at problems.relu. It has 0 inputs. Give it 1 to 100"),
        (
            [{"recipe": {"sclae": 2}}],
            "relu.inputs (number 1), recipe. There is no key 'sclae'. Perhaps you meant 'scale'",
        ),
        ([{"recipe": {"scale": "2"}}], "relu.inputs (number 1), recipe.scale. Expected a number, got text"),
        ([{"recipe": {"sizes": {"rows": 0}}}], "relu.inputs (number 1). Give it sizes from 1 up"),
        ([{}], "Add the key `recipe`"),
    ],
)
def test_a_bad_suite_file_names_the_place_and_the_fix(tmp_path, inputs, message):
    document = {"format": 1, "problems": {"relu": {"source_hash": "", "inputs": inputs}}}
    (tmp_path / "suite.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=re.escape(message)):
        read_suite(tmp_path / "suite.json")
