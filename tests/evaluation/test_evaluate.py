import csv
import itertools
import json
import random
import shutil
import statistics

import pytest
import safetensors.torch
import torch
from evaluations import evaluation_of
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, GOOD, RELU, cli, cli_json, problem_source, solution_source

from kernelgauge import InputError
from kernelgauge.analysis.intervals import difference_interval, mean_interval
from kernelgauge.base.files import holding
from kernelgauge.evaluation import rates
from kernelgauge.evaluation.problems import Problems
from kernelgauge.evaluation.samples import FolderReader
from kernelgauge.evaluation.store import load_evaluation
from kernelgauge.evaluation.summary import summarise
from kernelgauge.formats.lookup import Reading

EVALUATE = ["evaluate", "modèle a", "b", "--problems", "KernelBench", "--out", "results", "--device", "cpu"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def named(level, problem, sample):
    return f"level_{level}_problem_{problem}_sample_{sample}_kernel.py"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Two models, evaluated once. Only the first attempts the second problem."""
    files = {"KernelBench/level1/19_ReLU.py": RELU, "KernelBench/level2/3_Neg.py": problem_source("-x")}
    files |= {"KernelBench/level1/1_Unattempted.py": "1 +", "b/notes.py": "", "b/eval_results.json": "{}"}
    for model, samples in {"modèle a": [GOOD, GOOD, solution_source("x"), "1 +"], "b": [GOOD, "1 +"]}.items():
        files |= {f"{model}/{named(1, 19, place)}": text for place, text in enumerate(samples)}
    files |= {f"modèle a/{named(2, 3, place)}": solution_source("-x") for place in range(2)}
    folder = write(tmp_path_factory.mktemp("evaluation"), files)
    return folder, cli(*EVALUATE, "--json", cwd=folder)


@pytest.fixture
def folder(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "moved")


def checked(done):
    return [line.partition("] ")[2].partition(":")[0] for line in done.stderr.splitlines() if line.startswith("[")]


def test_rates_are_averaged_by_problem_and_one_with_no_sample_fails(first):
    summary, said = json.loads(first[1].stdout), first[1].stderr
    a, b = summary["models"]["modèle a"], summary["models"]["b"]
    assert (a["problems"], a["samples"], b["problems"], b["samples"]) == (2, 6, 2, 2)
    assert a["pass_at"] == pytest.approx({"1": (1 / 2 + 1) / 2, "2": (5 / 6 + 1) / 2})
    assert (a["fast"]["0"], a["fast"]["1"]) == (0.75, None)
    assert (b["pass_at"], b["unattempted"]) == ({"1": 0.25, "2": 0.5}, ["level2/3_Neg"])
    assert a["by_level"]["level1"]["pass_at"]["4"] == a["by_problem"]["level1/19_ReLU"]["pass_at"]["3"] == 1
    assert (a["native"]["rejected_by_us"], a["native"]["causes"]) == (1, {"wrong_value": 1})
    assert (a["passed_without_own_kernel"], b["passed_without_own_kernel"]) == (2, 0)
    (comparison,) = summary["comparisons"]
    assert (comparison["first"], comparison["pass_at_1"]["difference"], comparison["pass_at_1"]["ahead"]) == (
        "modèle a",
        0.5,
        1,
    )
    assert "count as failed: level2/3_Neg" in said and "left out: b/notes.py." in said
    assert len(checked(first[1])) == 4  # equal solutions share a check


def test_a_second_look_checks_nothing_even_after_a_move(first, folder):
    again = cli(*EVALUATE, "--json", cwd=folder)
    assert (checked(again), again.stdout) == ([], first[1].stdout)
    words = " ".join(cli(*EVALUATE, cwd=folder).stdout.split())
    assert "modèle a 6 75.0%" in words and "We reject 1 of those: 1 wrong_value" in words
    alone = cli("evaluate", "b", *EVALUATE[3:], "--json", cwd=folder)
    assert json.loads(alone.stdout)["models"]["b"]["pass_at"]["1"] == 0.5 and "also holds modèle a" in alone.stderr


def test_only_what_a_kill_cut_short_or_what_was_edited_is_checked_again(folder):
    results = folder / "results/results.jsonl"
    lines = sorted(results.read_bytes().splitlines(keepends=True), key=lambda line: b"build_error" in line)
    results.write_bytes(b"".join(lines)[:-40])
    cli("report", "results", "--out", "page.html", cwd=folder)
    assert "<b>Unfinished.</b> 2 samples" in (folder / "page.html").read_text()
    (folder / "b" / named(1, 19, 0)).write_text("2 +")
    assert sorted(checked(cli(*EVALUATE, cwd=folder))) == [f"b/{named(1, 19, 0)}", f"b/{named(1, 19, 1)}"]
    summary = summarise(load_evaluation(folder / "results"))
    assert (summary.pending, summary.models["b"].passed) == (0, 0)


def test_the_csv_has_each_solutions_reason(folder):
    cli("report", "results", "--out", "rows.csv", "--only", "level1/", cwd=folder)
    rows = list(csv.DictReader((folder / "rows.csv").open(encoding="utf-8")))
    assert [each["verdict"] for each in rows] == ["pass", "pass", "wrong", "build_error", "pass", "build_error"]
    assert (rows[2]["native_passed"], rows[3]["line"], rows[4]["model"]) == ("true", "1", "b")
    replayed = cli_json(
        "check",
        "KernelBench/level1/19_ReLU.py",
        rows[2]["file"],
        "--seed",
        rows[2]["seed"],
        "--device",
        "cpu",
        cwd=folder,
        code=1,
    )
    assert replayed["reason"] == rows[2]["reason"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*EVALUATE, "--precision", "tf32"], "holds results for the default terms, and this asks for --precision tf32"),
        ([*EVALUATE[:-1], "cuda"], "were made on emulator"),
        ([*EVALUATE, "absent"], "absent does not exist"),
        ([*EVALUATE, "KernelBench/b"], "have one name"),
        ([*EVALUATE, "results"], "No file in results fits a problem"),
        ([*EVALUATE, "--problems", "absent/"], "does not exist"),
        ([*EVALUATE, "--format", "gpu-mode"], "and not gpu-mode"),
        (["report", "results", "--out", "results/evaluation.json"], "is the evaluation itself"),
        (["report", "results", "--out", "a.html", "--protocol", "kernelbench"], "are for an audit"),
        (["report", "results", "--out", "a.html", "--only", "level9"], "No problem's name starts with"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(folder, words, message):
    (folder / "KernelBench/b").mkdir()
    before = [each.read_bytes() for each in sorted((folder / "results").iterdir())]
    assert message in cli(*words, cwd=folder, code=2).stderr
    assert [each.read_bytes() for each in sorted((folder / "results").iterdir())] == before


def test_results_that_are_in_use_newer_or_damaged_are_refused(folder):
    with holding(folder / "results"):
        assert "Another command is using" in cli(*EVALUATE, cwd=folder, code=2).stderr
    for text, message in (('{"format": 2}', "Upgrade it"), ('{"format": 1, "dev', "can't be read as an evaluation")):
        (folder / "results/evaluation.json").write_text(text)
        assert message in cli(*EVALUATE, cwd=folder, code=2).stderr


def test_the_first_format_still_opens():
    summary = summarise(load_evaluation(FIXTURES / "evaluation-format-1"))
    assert {name: each.pass_at["1"] for name, each in summary.models.items()} == {"alpha": 0.5, "beta": 0}


def test_every_format_is_evaluated_and_a_file_that_is_no_solution_is_its_models_failure(tmp_path):
    samples = shutil.copytree(FIXTURES / "benchmarks", tmp_path / "problems")
    shutil.move(samples / "solutions", tmp_path / "model")
    (samples / "trace/blob").mkdir()
    safetensors.torch.save_file(
        {"at": torch.tensor([9, 0, 9], dtype=torch.int32)}, samples / "trace/blob/at.safetensors"
    )
    double = "import torch\ndef double(x):\n    return x * 2\n"
    files = {"model/axpy.py": "1 +", "model/scaled_rows.py": "1 +", "model/row_norm_2.json": '{"spec": '}
    files |= {"model/any.json": '{"definition": "gather_h8"}', "model/double/a.py": double, "model/double/b.py": ""}
    files |= {
        "ref.py": double + "def get_inputs():\n    return [torch.rand(64)]\n",
        "broken.py": "1 +",
        "model/broken.py": "",
    }
    places = ["problems", "problems/trace", "ref.py:double", "broken.py"]
    command = ["evaluate", "model", *(f"--problems={each}" for each in places), "--out", "results"]
    model = cli_json(*command, cwd=write(tmp_path, files))["models"]["model"]
    assert {name: (each["passed"], each["samples"]) for name, each in model["by_problem"].items()} == {
        "broken": (0, 1),
        "com/scaled_rows": (0, 1),
        "contest/axpy": (0, 1),
        "gather/gather_h8": (0, 1),
        "ref.double": (1, 2),
        "sol/row_norm": (1, 2),
    }
    assert model["verdicts"] == {"build_error": 5, "pass": 2, "inconclusive": 1}
    assert checked(cli(*command, cwd=tmp_path)) == []
    assert checked(cli(*command, "--retry", cwd=tmp_path)) == ["model/broken.py"]


def test_a_solution_finds_its_problem_by_its_name_or_its_folder(tmp_path):
    problems = ["easy/relu", "easy/relu_2", "easy/sum", "hard/sum", "hard/scan"]
    fitting = {
        "relu.py": 0,
        "relu_2.py": 1,
        "relu_3.py": 0,
        "relu-sample-7.py": 0,
        "relu (1).py": 0,
        "relu--fused.py": 0,
    }
    fitting |= {"hard/sum.py": 3, "easy/sum/1.py": 2, "scan/first/kernel.py": 4}
    files = {f"model/{name}": "import helper\n" for name in [*fitting, "relu_backward.py", "scan/first/helper.py"]}
    write(tmp_path, files | {f"problems/{name}.py": RELU for name in problems})
    (tmp_path / "model/hard/circle").symlink_to(tmp_path / "model")
    reader = FolderReader(Problems([tmp_path / "problems"]), Reading())
    read = reader.read(tmp_path / "model")
    found = {str(each.file.relative_to(tmp_path / "model")): each.problem.name for each in read.samples}
    assert found == {name: problems[place] for name, place in fitting.items()}
    assert [each.name for each in read.strays] == ["relu_backward.py"]
    with pytest.raises(InputError, match="may be for easy/sum or for hard/sum"):
        reader.read(write(tmp_path, {"model/sum.py": ""}) / "model")


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.data())
def test_pass_at_k_is_the_share_of_draws_that_hold_a_pass(passes, data):
    k = data.draw(st.integers(1, len(passes)))
    share = statistics.fmean(map(any, itertools.combinations(passes, k)))
    assert rates.pass_at(k, len(passes), sum(passes)) == pytest.approx(share)


def test_twenty_samples_of_one_problem_weigh_no_more_than_one_of_another():
    summary = summarise(evaluation_of({"a": {"p": [1.2] * 20, "q": [None], "r": [0.9]}, "b": {"r": [3.0, 1.0]}}))
    assert summary.models["a"].pass_at == {"1": 2 / 3}
    assert summary.models["a"].fast == {"0": 2 / 3, "0.5": 2 / 3, "0.8": 2 / 3, "1": 1 / 3, "1.5": 0, "2": 0}
    gap = summary.comparisons[0].fast_1
    assert (gap.difference, gap.ahead, gap.behind) == (pytest.approx(1 / 6), 1, 1)


@pytest.mark.parametrize("problems", [5, 30, 100])
@pytest.mark.parametrize("shape", [(0.2, 0.2), (0.1, 2), (8, 2)])
def test_the_intervals_hold_the_true_rate_and_the_true_gap(problems, shape):
    """Problems differ in how hard they are, and the second model passes four fifths as often."""
    draw, truth, held = random.Random(0), shape[0] / sum(shape), [0, 0]
    for _ in range(300):
        chances = [draw.betavariate(*shape) for _ in range(problems)]
        a, b = ([sum(draw.random() < p * skill for _ in range(4)) / 4 for p in chances] for skill in (1, 0.8))
        found = mean_interval(a), difference_interval([x - y for x, y in zip(a, b, strict=True)])
        held = [n + (low <= true <= high) for n, (low, high), true in zip(held, found, (truth, truth / 5), strict=True)]
    assert min(held) >= 0.92 * 300


def test_pairing_shows_a_lead_that_the_two_intervals_hide():
    passes = {"a": range(60), "b": range(50)}
    summary = summarise(
        evaluation_of({m: {f"p{i}": [1.0 if i in e else None] for i in range(100)} for m, e in passes.items()})
    )
    a, b = (each.intervals.pass_at["1"] for each in summary.models.values())
    assert a == pytest.approx((0.502, 0.691), abs=1e-3)  # Agresti and Coull's, for 60 of 100
    assert a[0] < b[1] and summary.comparisons[0].pass_at_1.is_clear
