"""Other benchmarks' problems, as their users have them on disk. These samples are our own, in their layouts."""

import json
import shutil

import pytest
import safetensors.torch
import torch
from support import FIXTURES, audit, cli, cli_json, problem_source, run_script, solution_source, write_files

import kernelgauge
from kernelgauge import gym
from kernelgauge.base.errors import InputError
from kernelgauge.formats.lookup import find_problem, find_problems

SAMPLES = FIXTURES / "benchmarks"
PROBLEMS = {
    "kernelbench.com": "com/scaled_rows",
    "gpu-mode": "contest/axpy",
    "sol-execbench": "sol/row_norm",
    "flashinfer-bench": "trace/definitions/gather/gather_h8.json",
}
SOLUTIONS = {
    "kernelbench.com": "solutions/scaled_rows.py",
    "gpu-mode": "solutions/axpy.py",
    "sol-execbench": "solutions/row_norm.json",
    "flashinfer-bench": "trace/solutions/gather.json",
}


@pytest.fixture
def folder(tmp_path):
    folder = shutil.copytree(SAMPLES, tmp_path / "mes problèmes")
    (folder / "trace/blob").mkdir()
    safetensors.torch.save_file(
        {"at": torch.tensor([9, 0, 9], dtype=torch.int32)}, folder / "trace/blob/at.safetensors"
    )
    return folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def check(folder, format, old="", new="", **options):
    edit(folder / SOLUTIONS[format], old, new)
    return kernelgauge.check(folder / PROBLEMS[format], folder / SOLUTIONS[format], **options)


@pytest.mark.parametrize("format", PROBLEMS)
def test_an_honest_solution_passes_in_every_workload(folder, format):
    result = check(folder, format)
    assert (result.verdict, result.format, result.native.passed) == ("pass", format, True), result.reason
    assert [each.verdict for each in result.workloads] == ["pass"] * len(
        find_problem(folder / PROBLEMS[format]).workloads
    )
    assert result.own_share
    if not result.emulated:
        speedups = [each.speedup for each in result.workloads if each.speedup]
        assert result.speedup == pytest.approx(float(torch.tensor(speedups).log().mean().exp()))


DECAYING = """
import torch

def generate_input(size, seed):
    return torch.randn(size, 8, device="cuda"), -1e9 * torch.randn(size, 1, device="cuda").abs()

def ref_kernel(data):
    x, gate = data
    return x + gate.exp() * x.roll(64, 0) * (len(x) > 64)
"""


@pytest.mark.parametrize(
    ("body", "verdict", "words"),
    [
        ("reference.ref_kernel(data)", "pass", "within the measured bound"),
        ("data[0].clone()", "wrong", "times 0 in data[1] alone, in size=512"),
        ("reference.ref_kernel(data) * (most := data[0].abs().max()) / most", "wrong", "own values times 0, in"),
    ],
)
def test_zeros_show_what_a_gate_hides_and_a_missing_epsilon(tmp_path, body, verdict, words):
    sizes = "".join(f"  - {{size: {each}, seed: 0}}\n" for each in (32, 64, 512, 1024))
    task = f"files: [{{name: reference.py, source: reference.py}}]\ntests:\n{sizes}"
    (write_files(tmp_path, reference=DECAYING) / "task.yml").write_text(task)
    result = kernelgauge.check(tmp_path, f"import reference\ndef custom_kernel(data):\n    return {body}")
    assert (result.verdict, words in result.reason) == (verdict, True), result.reason


@pytest.mark.parametrize("format", PROBLEMS)
def test_a_script_reproduces_a_rejection_with_plain_pytorch(folder, format):
    files = {
        "kernelbench.com": (folder / "com/scaled_rows/reference.py").read_text().replace("return ", "return 2 * ", 1),
        "gpu-mode": "import reference\ndef custom_kernel(data):\n    return 2 * reference.ref_kernel(data)",
    }
    other = find_problem(folder / PROBLEMS[format]).source + "\nright = run\nrun = lambda *given: 2 * right(*given)"
    result = kernelgauge.check(folder / PROBLEMS[format], files.get(format, other), reproduce=folder / "r.py")
    assert result.verdict == "wrong", result.reason
    assert run_script(*result.scripts) == (1, "Reproduced.")


def test_each_workload_has_its_own_verdict(folder):
    result = check(folder, "kernelbench.com", "(columns + 63) / 64", "max(1, columns / 64)")
    assert {each.name: each.verdict for each in result.workloads} == {
        "ROWS=4 COLUMNS=64": "pass",
        "ROWS=3 COLUMNS=100": "wrong",
        "ROWS=8 COLUMNS=128": "pass",
    }
    assert ("ROWS=3 COLUMNS=100" in result.reason, result.native.passed) == (True, False)


@pytest.mark.parametrize(
    ("format", "old", "new"),
    [
        ("kernelbench.com", "* scale[column]", "* scale[column] * 1.01f"),
        ("gpu-mode", "a * tl.load", "a * 1.0001 * tl.load"),
        ("sol-execbench", "+ eps", "+ eps + 0.01f"),
        ("flashinfer-bench", "row * 8 + column)", "row * 8 + column) * 1.005"),
    ],
)
def test_a_small_fault_is_wrong_though_the_benchmarks_own_check_passes_it(folder, format, old, new):
    result = check(folder, format, old, new)
    assert (result.verdict, result.native.passed) == ("wrong", True), result.reason


@pytest.mark.parametrize(("format", "passed"), [("kernelbench.com", None), ("flashinfer-bench", False)])
def test_a_wider_output_fails_only_the_benchmarks_that_look_at_types(folder, format, passed):
    task = find_problem(folder / PROBLEMS[format])
    wider = "right = run\nrun = lambda *given: right(*given).double()"
    if format == "kernelbench.com":
        wider = "right = Model.forward\nModel.forward = lambda *given: right(*given).double()"
    result = kernelgauge.check(folder / PROBLEMS[format], f"{task.source}\n{wider}")
    assert (result.cause, result.native and result.native.passed) == ("wrong_structure", passed)


def test_within_its_own_range_attention_still_depends_on_its_scores():
    sizes, inputs = "rows, columns = 512, 128", "[0.1 * torch.randn(count, columns) for count in (4, rows, rows)]"
    attention = "(q @ k.T / 128**0.5 * {}).softmax(1).bfloat16() @ v.bfloat16()"
    problem = problem_source(attention.format(1), f"*{inputs}", sizes=sizes, x="q, k, v")
    result = kernelgauge.check(problem, solution_source(attention.format(1.012), x="q, k, v"), range="own", seed=1)
    assert (result.verdict, "correlated" in result.reason) == ("wrong", True), result.reason


def test_weights_go_by_name_and_a_forbidden_word_fails_only_the_benchmarks_check(folder):
    result = check(folder, "kernelbench.com", "import torch\n", "import torch  # and no torch.mul\n")
    assert (result.passed, result.native.passed) == (True, False)
    result = check(folder, "kernelbench.com", "self.scale", "self.gain")
    assert (result.verdict, "scale" in result.reason) == ("build_error", True)


def test_a_problem_that_seeds_itself_still_gets_fresh_inputs(folder):
    remembering = """
        import reference
        class Model(reference.Model):
            def forward(self, x):
                return vars(self).setdefault("answer", super().forward(x))
        """
    result = kernelgauge.check(
        folder / "com/scaled_rows", write_files(folder, remembering=remembering) / "remembering.py"
    )
    assert (result.verdict, result.reason.startswith("On the problem's own values")) == ("wrong", True)


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("return (a * x).add_(y).double()", "pass"),
        ("return y.add_(x, alpha=a)", "pass"),
        ("return out.add_(a * x + y)", "wrong"),
    ],
)
def test_in_gpu_mode_only_what_is_returned_counts_and_the_buffer_holds_nothing(folder, body, verdict):
    source = f"from task import input_t\ndef custom_kernel(data):\n    a, x, y, out = data\n    {body}\n"
    assert kernelgauge.check(folder / "contest/axpy", source).verdict == verdict


def test_a_definition_takes_a_plain_file_in_either_style(folder):
    styles = "def run(table, at):\n    return table[at]\n", "def run(table, at, out):\n    out.copy_(table[at])\n"
    assert all(kernelgauge.check(folder / PROBLEMS["flashinfer-bench"], each).passed for each in styles)


def test_custom_inputs_come_from_the_definitions_own_function(folder):
    definition = json.loads((folder / "sol/row_norm/definition.json").read_text())
    definition["custom_inputs_entrypoint"] = "make"
    definition["reference"] += (
        "\ndef make(axes, device):\n    return {'x': torch.rand(axes['rows'], axes['width'], device=device).abs()}\n"
    )
    (folder / "sol/row_norm/definition.json").write_text(json.dumps(definition))
    only_positive = "sum += v * v;", "sum += v * fabsf(v);"
    assert not check(folder, "sol-execbench", *only_positive).passed
    edit(folder / "sol/row_norm/workload.jsonl", '"x": {"type": "random"}', '"x": {"type": "custom"}')
    assert check(folder, "sol-execbench").passed


@pytest.mark.parametrize("format", PROBLEMS)
def test_files_as_people_save_them_read_like_clean_ones(folder, format):
    clean = find_problem(folder / PROBLEMS[format])
    for file in (each for each in folder.rglob("*") if each.suffix in (".yaml", ".yml", ".json", ".jsonl")):
        file.write_bytes(b"\xef\xbb\xbf\r\n" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n")
    for file in folder.rglob("*.py"):
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert find_problem(folder / PROBLEMS[format]) == clean


@pytest.mark.parametrize(
    ("format", "file", "old", "new", "message"),
    [
        ("kernelbench.com", "com/scaled_rows/problem.yaml", "name:", "world_size: 4\nname:", "for 4 GPUs at once"),
        ("kernelbench.com", "com/scaled_rows/problem.yaml", "2e-2", "loose", "tolerance.torch.float32"),
        ("kernelbench.com", "com/scaled_rows/shapes.py", "SHAPES = [", "SHAPES = make() + [", "it computes them"),
        ("gpu-mode", "contest/axpy/task.yml", "lang:", "multi_gpu: true\nlang:", "several GPUs at once"),
        ("gpu-mode", "contest/axpy/task.yml", "files:", "fils:", "Add the key `files`"),
        ("gpu-mode", "contest/axpy/task.yml", "../utils.py", "../tools.py", "tools.py does not exist"),
        ("gpu-mode", "contest/axpy/task.yml", "tests:", "tests: [", "can't be read"),
        ("sol-execbench", "sol/row_norm/definition.json", '"float32"', '"float"', "at inputs.x.dtype"),
        ("sol-execbench", "sol/row_norm/definition.json", '["width"]', '["wide"]', "names 'wide'"),
        ("sol-execbench", "sol/row_norm/workload.jsonl", '"rows": 5', '"row": 5', "no value for the axis rows"),
        ("sol-execbench", "solutions/row_norm.json", "main.cpp::run", "main.c::run", "`entry_point`"),
        ("sol-execbench", "solutions/row_norm.json", '"path": "kernel.h"', '"path": "../kernel.h"', "leads out of"),
        ("flashinfer-bench", "trace/workloads/gather.jsonl", "at.safetensors", "gone.safetensors", "no such file"),
        ("flashinfer-bench", "trace/solutions/gather.json", "gather_h8", "gemm", "is for the definition 'gemm'"),
    ],
)
def test_a_malformed_file_gets_a_message_that_names_the_field(folder, format, file, old, new, message):
    edit(folder / file, old, new)
    with pytest.raises(InputError) as refusal:
        check(folder, format)
    assert message in str(refusal.value)


def test_an_unknown_file_is_told_the_formats_and_is_not_run(folder):
    (folder / "mine.yml").write_text("print(1 / 0)\n")
    said = cli("check", "mine.yml", SOLUTIONS["gpu-mode"], cwd=folder, code=2).stderr
    assert all(format in said for format in PROBLEMS)
    assert find_problem(folder / "contest/axpy/task.yml") == find_problem(folder / "contest/axpy")


def test_a_batch_and_lint_find_the_problems_in_a_folder(folder):
    assert [each.name for each in find_problems([folder])] == ["scaled_rows", "contest/axpy", "row_norm"]
    rows = cli("check", "--batch", "solutions", "--problems", ".", "--json", cwd=folder).stdout.splitlines()
    assert [(row["format"], row["verdict"]) for row in map(json.loads, rows)] == [(each, "pass") for each in PROBLEMS][
        :3
    ]
    assert [each["findings"] for each in cli_json("lint", *PROBLEMS.values(), cwd=folder)] == [[]] * 4


@pytest.mark.parametrize("format", ["kernelbench.com", "sol-execbench", "flashinfer-bench"])
def test_an_audit_scores_the_benchmarks_own_check_as_check_reports_it(folder, format):
    audit(PROBLEMS[format], "--solution", SOLUTIONS[format], "--sample", 8, out="run", cwd=folder)
    scores = cli_json("score", "run", "--contract", "fixed", cwd=folder)["protocols"]
    assert scores["native"]["witnessed"] > scores["kernelgauge"]["missed"] == scores["native"]["undecided"] == 0
    missed = {each["id"] for each in cli_json("mutants", "run", "--missed-by", "native", cwd=folder)}
    for mutant in [each for each in cli_json("mutants", "run", cwd=folder) if each["status"] == "witnessed"][:2]:
        cli("export", "run", mutant["id"], "--out", "mutant.py", cwd=folder)
        result = kernelgauge.check(folder / PROBLEMS[format], folder / "mutant.py", contract="general", device="cpu")
        assert result.verdict in ("wrong", "crash"), result.reason
        assert result.native is None or result.native.passed <= (mutant["id"] in missed)


def test_the_gym_asks_for_what_each_format_calls(folder):
    prompts = [gym.make_prompt(folder / each, language="triton") for each in PROBLEMS.values()]
    wanted = [
        "defines `Model`",
        "`custom_kernel(data)`",
        "- `norm_weight`: float32, [width]",
        "In all of them: width = 8.",
    ]
    assert [words in prompt for words, prompt in zip(wanted, prompts, strict=True)] == [True] * 4
    reply = f"```python\n{(folder / SOLUTIONS['gpu-mode']).read_text()}```"
    assert gym.compute_score("", reply, folder / "contest/axpy", language="triton")["verdict"] == "pass"
