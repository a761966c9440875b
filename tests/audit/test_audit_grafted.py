"""`audit` with no solution: the library is grafted into the problem."""

import contextlib
import subprocess
import sys

import pytest
from msgspec.structs import replace
from support import audit, cli, cli_json, problem_source

import kernelgauge
from kernelgauge.analysis.witness import is_valid
from kernelgauge.audit.bench.worker import Bench
from kernelgauge.audit.generation import Faults, new_mutants
from kernelgauge.audit.needs import Wanted
from kernelgauge.audit.pipeline import Options, run_audit
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.subjects import Given
from kernelgauge.audit.swap import Swap
from kernelgauge.audit.workers import Workers
from kernelgauge.build.artifacts import EMULATOR
from kernelgauge.library.graft import graft
from kernelgauge.run.records import Subject
from kernelgauge.run.store import load_run
from kernelgauge.task.task import Task
from kernelgauge.trials.protocols import kernelbench_protocols

NETWORK = problem_source(
    "self.second(self.first(x.view(rows, columns)).erfinv().nan_to_num(0, 0, 0) - 0.2)",
    init="self.first, self.second = nn.Tanh(), nn.Tanh()",
    sizes="rows, columns = 4, 70",
)
BROKEN = {
    "binary": b"\xff\xfe\x00\xd8 not text",
    "importing": b"import no_such_package\n" + NETWORK.encode(),
    "lacking": problem_source("x.sort()[0]").encode(),
    "raising": problem_source("x[99]").encode(),
    "unshrinkable": problem_source("x.relu()", inputs="torch.rand(int('1' + '0' * 9))", sizes="").encode(),
}
RULE = 'version = 1\n[[rule]]\nid = "tanh-to-sine"\nfamily = "semantic"\nsummary = "sine"\nmatch = "tanhf($a)"\nreplace = "sinf($a)"\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grafted")
    (folder / "problems").mkdir()
    for name, text in {**BROKEN, "network": NETWORK.encode()}.items():
        (folder / "problems" / f"{name}.py").write_bytes(text)
    (folder / "rules.toml").write_text(RULE)
    audit(folder / "problems", "--sample", 12, "--pairs", 2, out=folder / "run")
    return folder


def test_a_bad_problem_costs_only_itself_and_says_why(folder):
    score = cli_json("score", folder / "run")
    reasons = {"importing": "no_such_package", "lacking": "sort", "raising": "IndexError", "unshrinkable": "too large"}
    assert set(score["refused"]) == set(BROKEN)
    assert all(words in score["refused"][name] for name, words in reasons.items())
    assert score["counts"]["generated"] == 12
    assert score["counts"]["witnessed"] > 6


def test_it_says_which_operators_stayed_with_pytorch(folder):
    assert "erfinv" in cli("score", folder / "run").stdout


def test_a_mutant_knows_its_layer_and_exports_with_its_fault_there_alone(folder):
    witnessed = [each for each in cli_json("mutants", folder / "run", "--contract", "fixed") if each["witness"]]
    mutant = next(each for each in witnessed if each["layer"] == "second" and each["family"] != "precision")
    cli("export", folder / "run", mutant["id"], "--out", folder / "mutant.py")
    exported = (folder / "mutant.py").read_text()
    assert "import kernelgauge" not in exported
    assert exported.count("\nREPLACED[") == 1
    assert kernelgauge.check(NETWORK, exported, device="cpu").score <= 0.5
    assert kernelgauge.check(NETWORK, exported.partition("\nREPLACED[")[0], device="cpu").passed


def test_a_sample_by_site_takes_from_each_in_turn_and_holds_every_smaller_one(folder):
    (matrix,) = [each for each in load_run(folder / "run").matrices if each.audited.admitted]
    matrix.mutants, sites = [], range(len(matrix.audited.graft.sites))
    with contextlib.closing(Workers("cpu", 1)) as workers:
        few, more = (new_mutants(matrix, Faults(n * len(sites), by_site=True), workers.emulator) for n in (1, 3))
    assert sorted(each.site for each in more) == sorted([*sites] * 3)
    assert few == more[: len(few)]


def test_a_users_rule_adds_its_mutants_to_the_run_at_each_layer(folder):
    before = {each["id"] for each in cli_json("mutants", folder / "run")}
    problem, rules = folder / "problems" / "network.py", folder / "rules.toml"
    assert "tanh-to-sine" in [each["id"] for each in cli_json("rules", "--rules", rules)]
    audit(problem, "--rules", rules, "--only-rule", "tanh-to-sine", out=folder / "run")
    added = [each for each in cli_json("mutants", folder / "run") if each["id"] not in before]
    assert {(each["rule"], each["status"]) for each in added} == {("tanh-to-sine", "witnessed")}
    assert {each["layer"] for each in added} == {"first", "second"}


@pytest.mark.parametrize(
    ("new", "unsafe"),
    [
        ("x[i] + 1", False),
        ("x[(int)i]", True),
        ("[&] { for (volatile int j = 0; j < 2; j *= 2); return 0.f; }()", True),
        ("[&] { const float unused = x[(int)i]; return n < 0 ? unused : x[i]; }()", True),
        ("x[blockIdx.x % 4096 ? i : i - (blockIdx.x ? 2 * n : 0)]", True),
    ],
    ids=["a wrong value", "an overflow at the stated size", "a hang", "a load that a GPU may make", "in round blocks"],
)
def test_a_site_is_screened_at_its_stated_size_with_no_data(new, unsafe):
    problem = Task("huge", problem_source("x.abs()", sizes="rows, columns = 2**16, 2**15 + 8"))
    grafted, bench = graft(problem), Bench("cpu")
    (site,), (extension,) = grafted.sites, grafted.extensions
    assert "x[i]" in extension.cuda
    faulty = replace(extension, cuda=extension.cuda.replace("x[i]", new))
    swap = Swap(extension, bench.compile(faulty, replace(EMULATOR, keeps_loads=True)), site.name)
    assert bench.spot_check(Subject(problem, grafted.solution), {}, swap).unsafe == unsafe


def test_the_commands_own_process_never_imports_torch():
    modules = "kernelgauge.audit.pipeline, kernelgauge.audit.black_box, kernelgauge.service.batch"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"], check=True)


def test_a_short_search_proves_faults_on_a_few_inputs_at_the_stated_size(tmp_path):
    wanted = Wanted(kernelbench_protocols(), only_named=True)
    options = Options("cpu", 1, Faults(sample=4), wanted=wanted, short_search=True)
    run_audit([Given(Task("network", NETWORK), None)], tmp_path, options, Progress())
    (matrix,) = load_run(tmp_path).matrices
    assert {str(each.recipe.sizes) for each in matrix.plan.trials} == {"{}"}
    assert sum(each.searched for each in matrix.plan.trials) == 6
    assert all(each.pytorch_only for each in matrix.plan.trials if not each.searched)
    score = cli_json("score", tmp_path)
    assert score["counts"]["witnessed"]
    assert not score["protocols"]["kernelbench"]["undecided"]


def test_a_model_that_draws_as_it_runs_gets_the_numbers_that_its_answer_got(tmp_path):
    noisy = problem_source("(x + torch.randn(x.shape, device=x.device)).tanh()", sizes="rows, columns = 4, 70")
    options = Options("cpu", 1, Faults(sample=2), wanted=Wanted(only_named=True), short_search=True)
    run_audit([Given(Task("noisy", noisy), None)], tmp_path, options, Progress())
    (matrix,) = load_run(tmp_path).matrices
    assert matrix.cells
    assert all(map(is_valid, matrix.baselines.values()))
