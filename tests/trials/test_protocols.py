"""Protocol files, and their verdicts from stored facts against the real comparisons."""

import itertools
import math
import random
import re

import pytest
import torch
from msgspec.structs import replace
from support import GOOD_FILE, audit, cli, cli_json

from kernelgauge.analysis.export import export_mutant
from kernelgauge.analysis.faults import find_faults
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.audit.trials import plan_trials
from kernelgauge.base.errors import InputError
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.run.records import Plan
from kernelgauge.run.store import load_run
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.workload import CPU
from kernelgauge.trials.comparing import Compare
from kernelgauge.trials.plan import CheckPlan
from kernelgauge.trials.protocols import find_protocol, find_protocols, shipped_protocols
from kernelgauge.trials.trial import Baseline, Cell, Places

MINE = """format = 1

[compare]
form = "reference"
atol = 1e-5
rtol = 1e-2

[[inputs]]
trials = 2

[[inputs]]
distribution = "uniform"
scale = 7
"""


def really_rejects(compare, candidate, pytorch, exact):
    tolerance = compare.tolerance_for(str(candidate.dtype).removeprefix("torch."))
    got, reference = candidate.double(), exact if compare.reference == "float64" else pytorch.double()
    if compare.form == "either":
        close = torch.isclose(got, reference, 0, tolerance.atol) | torch.isclose(got, reference, tolerance.rtol, 0)
    else:
        pair = (reference, got) if compare.form == "candidate" else (got, reference)
        close = torch.isclose(*pair, tolerance.rtol, tolerance.atol)
    if compare.nan == "passes" and got.isnan().any():
        return False
    if compare.nan == "fails" and not got.isfinite().all():
        return True
    if compare.reject_all_zero and not got.any() and reference.any():
        return True
    return 1 - (~close).sum().item() / close.numel() < compare.matched_ratio


@pytest.fixture(scope="module")
def outputs(device, kernels):
    """Answers of every scale, with errors of every size in a few or all elements, and their cells."""
    generator, found = torch.Generator().manual_seed(0), []
    draw = lambda low, high: low + (high - low) * torch.rand((), generator=generator).item()  # noqa: E731
    for turn in range(120):
        exact = torch.randn(int(draw(1, 3000)), generator=generator, dtype=torch.float64) * 10 ** draw(-4, 3)
        noise = torch.randn(len(exact), generator=generator) * 10 ** draw(-6, 0) * (exact if turn % 2 else 1)
        noise[int(len(exact) * [1, 0.03, 0.005][turn % 3]) + 1 :] = 0
        candidate = (exact + noise).to(torch.float16 if turn % 7 == 0 else torch.float32)
        if turn % 10 == 0:
            candidate[-1] = math.nan if turn % 20 else math.inf
        three = candidate * (turn % 11 != 0), exact.to(candidate.dtype), exact
        found.append(
            (three, Cell(Observation(), None, [kernels.compare(*(e.to(device.torch_device) for e in three), 1)]))
        )
    return found


@pytest.mark.parametrize(
    "protocol", [e for e in shipped_protocols() if e.compare.form != "measured"], ids=lambda e: e.name
)
def test_the_stored_facts_decide_every_shipped_comparison(outputs, protocol):
    verdicts = [protocol.compare.rejects(cell, Baseline()) for _, cell in outputs]
    assert verdicts == [really_rejects(protocol.compare, *three) for three, _ in outputs]
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize("form", ["candidate", "reference", "either"])
def test_any_other_comparison_is_decided_rightly_or_not_at_all(outputs, form):
    tolerances = [(1e-8, 1e-5), (1e-5, 1.3e-6), (1e-4, 1e-3), (3e-3, 3e-3), (5e-3, 2e-4), (0, 1e-2), (1e-2, 0)]
    variants = [{}, {"reference": "float64"}, {"nan": "passes"}, {"matched_ratio": 0.98, "nan": "mismatch"}]
    decided = []
    for tolerance, variant in itertools.product(tolerances, variants):
        compare = Compare(form, *tolerance, **variant)
        for three, cell in outputs:
            verdict = compare.rejects(cell, Baseline())
            assert verdict in (None, really_rejects(compare, *three)), compare
            decided.append(verdict is not None)
    assert sum(decided) > 0.85 * len(decided)


def test_a_new_tolerance_scores_as_running_the_exported_mutants_does(small_run, emulator):
    run = load_run(small_run)
    relu, faults = find_faults(run)[0]
    applied = Applied(find_protocol("kernelbench@2e-4"), relu, "general")
    workload = open_workload(relu.audited.subject.problem)
    chosen = {applied.outcome(each.mutant) + each.mutant.mutation.family: each.mutant for each in faults}.values()

    def really(mutant):
        model = LoadedSolution(export_mutant(run, mutant.id), emulator).model(workload, Recipe(), [])
        for seed in range(5):
            inputs = workload.inputs(Recipe(seed=seed), CPU).args
            got, seen = emulator.observe(model, inputs, Conditions(), 1e6)
            if seen.error or not torch.allclose(workload.model(CPU)(*inputs), got, 2e-4, 2e-4):
                return "caught"
        return "missed"

    assert list(map(applied.outcome, chosen)) == list(map(really, chosen))
    assert set(map(applied.outcome, chosen)) == {"caught", "missed"}


def test_a_plain_audit_decides_the_protocols_that_score_shows(small_run):
    shown = cli_json("score", small_run)["protocols"]
    assert {"kernelbench-v0.1", "kernelbench", "kernelbench-verified", "fuzz-log-uniform", "kernelgauge"} <= set(shown)
    assert not any(each["undecided"] for score in shown.values() for each in score["pools"].values())
    assert shown["kernelgauge"]["missed"] < shown["kernelbench"]["missed"]
    assert re.search(r"Not run: .*gpuemu.* --protocol", cli("score", small_run).stdout)


def test_repeating_an_audit_with_a_protocol_adds_just_its_cells(own_run, small_run, tmp_path):
    (mine := tmp_path / "my é.toml").write_bytes(b"\xef\xbb\xbf" + MINE.replace("\n", "\r\n").encode())
    before = cli_json("score", own_run, "--protocol", mine)
    assert before["protocols"]["my é"]["problems"]["relu"]["undecided"]
    audit("relu", "--solution", GOOD_FILE, "--protocol", mine, out=own_run)
    after = cli_json("score", own_run, "--protocol", mine)
    assert (after["protocols"]["my é"]["problems"]["relu"]["undecided"], after["counts"]) == (0, before["counts"])
    old, new = load_run(small_run).matrices[0], load_run(own_run).matrices[0]
    added = {index for mutant, cells in new.cells.items() for index in cells if index not in old.cells[mutant]}
    assert [new.plan.trials[index].recipe for index in added] == [Recipe("uniform", 7)]
    assert all(cells.items() <= new.cells[mutant].items() for mutant, cells in old.cells.items())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("atol", "atoll", "at compare. There is no key 'atoll'. Perhaps you meant 'atol'"),
        ("scale = 7", "colour = 7", "at inputs (number 2). There is no key 'colour'. Choose from: distribution"),
        ("1e-2", '"1e-2"', "at compare.rtol. Expected a number, got text in quotes"),
        ("1e-2", "-1", "at compare.rtol. Expected a number >= 0"),
        ("1e-2", "nan", "at compare.rtol"),
        ('"uniform"', '"uniformly"', "at inputs (number 2), distribution. It can't be 'uniformly'. Perhaps you meant"),
        ("trials = 2", "trials = 1000", "over 1000 trials. Lower"),
        (MINE[MINE.index("[[inputs]]") :], "", "no inputs"),
        ('form = "reference"', "", "at compare. Add the key `form`"),
        ('"reference"', '"measured"', "remove atol"),
        ("atol = 1e-5", "dtypes.half = {}", "at compare.dtypes. It can't be 'half'. Choose from"),
        ("atol = 1e-5", "atol 1e-5", "line 5"),
        ("format = 1", "", "Set `format` to 1"),
        ("format = 1", "format = 2\nnovel = 1", "Upgrade"),
    ],
)
def test_a_bad_protocol_file_names_the_place_and_the_fix(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(MINE.replace(old, new))
    with pytest.raises(InputError, match=f"mine.toml.*{re.escape(message)}"):
        find_protocol(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("kernelbnch", "choose from: kernelbench-v0.1"), ("no.toml", "does not exist"), ("kernelbench@-1", "from 0 up")],
)
def test_a_bad_protocol_name_says_what_would_do(name, message):
    with pytest.raises(InputError, match=message):
        find_protocol(name)


def test_a_file_cannot_pass_for_another_protocol_of_its_name(tmp_path):
    (tmp_path / "kernelbench.toml").write_text(MINE)
    with pytest.raises(InputError, match="another `name`"):
        find_protocols(["kernelbench", str(tmp_path / "kernelbench.toml")])


@pytest.mark.parametrize("has_weights", [False, True])
def test_on_a_gpu_check_tries_the_shapes_and_weights_that_it_is_scored_by(has_weights):
    def unseeded(recipes):
        return sorted(repr(replace(each, seed=0, weights_seed=None)) for each in recipes)

    small, edges = {"rows": 8}, [{"rows": 7}, {"rows": 3}]
    plan = Plan({}, plan_trials(Places({}, small, edges, has_weights)), [], [small, *edges])
    fixed, general = (find_protocol("kernelgauge").trials(plan.places, each) for each in ("fixed", "general"))
    tried = [each.recipe for each in CheckPlan(plan.places, "general", 1, random.Random(0)).elsewhere()]
    assert unseeded(tried) == unseeded(each.recipe for each in general if each not in fixed)
    assert all(any(each.sizes == sizes for each in tried) for sizes in plan.screens)
    assert any(each.other_weights for each in tried) == has_weights
