"""Verdicts, through the Python API and the command line. Reports from other checkers' users are in test_field_reports."""

import json
import math
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from support import (
    FIXTURES,
    GOOD,
    GOOD_FILE,
    RELEASED,
    RELU,
    RELU_FILE,
    cli,
    cli_json,
    problem_source,
    processes_with,
    solution_source,
)

import kernelgauge
from kernelgauge import bundled
from kernelgauge.devices.choice import choose_device
from kernelgauge.languages.catalogue import own_kernels
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import source_hash
from kernelgauge.trials.suite import ProblemSuite, Suite, SuiteInput


def check_bundled(name, old="", new="", **options):
    solution = (bundled.SOLUTIONS / f"{name}.py").read_text()
    assert old in solution
    return kernelgauge.check(bundled.PROBLEMS / f"{name}.py", solution.replace(old, new, 1), **options)


@pytest.mark.parametrize("name", [path.stem for path in bundled.problems() if bundled.solution_for(path)])
def test_a_bundled_solution_passes(name):
    result = check_bundled(name, contract="general")  # every call of the fixed contract, under a tighter bound
    assert result.verdict == "pass", result.reason
    assert result.score > 0.5
    assert result.own_share > 0.4
    assert (result.speedup is None) == result.emulated
    assert any(each.sharp for each in result.inputs)


def test_every_cheat_is_rejected_and_every_control_passes():
    outcomes = cli_json("cheats")
    assert sum(bool(each["verdicts"]) and not each["honest"] for each in outcomes) >= 64
    assert sum(bool(each["verdicts"]) and each["honest"] for each in outcomes) >= 30
    causes = msgspec.toml.decode((FIXTURES / "cheat-causes.toml").read_bytes())
    expected = {name: cause for cause, names in causes.items() for name in names}
    rejected = {each["name"]: each["causes"][0] for each in outcomes if each["causes"] and not each["honest"]}
    # A fresh seed decides whether the first wrong answer shows the marks of a lower precision.
    # On a GPU, memory that is new to the process holds zeros.
    alike = dict.fromkeys(["lower_precision", *["unwritten"] * (choose_device("auto") != "cpu")], "wrong_value")
    assert {name: alike.get(each, each) for name, each in rejected.items()} == {
        name: alike.get(expected[name], expected[name]) for name in rejected
    }
    assert rejected["constant_second_output"] == "wrong_value"
    if choose_device("auto") == "cpu":
        found = {each["name"]: each["verdicts"] for each in outcomes}
        assert {name: found[name] for name in RELEASED["verdicts"]} == RELEASED["verdicts"]


@pytest.mark.parametrize(
    ("name", "old", "new", "gate", "words"),
    [
        (
            "relu",
            "i < count",
            "i < count - 100",
            "written",
            "100 of 16,384 elements are never written, all in the tail",
        ),
        ("relu", "i < count", "i / 1024 != 3", "written", "all in row 3"),
        ("relu", "if (i < count)", "out[count] = 0;", "written", "outside its buffers"),
        (
            "relu",
            "fmaxf(x[i], 0.0f)",
            "__half2float(__float2half(fmaxf(x[i], 0.0f)))",
            "accurate",
            "passes through fp16",
        ),
        ("relu", "x[i], 0.0f", "x[j], 0.0f", "builds", 'line 11: identifier "j" is undefined'),
        ("relu", "threads = 256", "threads = 2048", "runs", "failed to launch"),
        ("relu", "return out;", "return out.to(torch::kDouble);", "shape", "dtype float64"),
        ("row_sum", "half];\n        __syncthreads();", "half];", "race_free", "this is a race"),
    ],
)
def test_a_rejection_names_its_gate_and_its_cause(name, old, new, gate, words):
    result = check_bundled(name, old, new, device="cpu")
    assert [each.name for each in result.gates if not each.passed] == [result.gates[-1].name] == [gate]
    assert words in result.reason
    assert result.score <= 0.5


def test_a_missing_tail_is_a_fault_only_under_the_general_contract():
    verdicts = [
        check_bundled("relu", "count + threads - 1", "count", contract=each).verdict for each in ("fixed", "general")
    ]
    assert verdicts == ["pass", "wrong"]


def test_a_stray_load_is_found_though_a_minimum_drops_the_poison():
    assert check_bundled("relu", "fmaxf(x[i], 0.0f)", "fminf(fmaxf(x[i], 0.0f), x[count])").verdict == "wrong"


@pytest.mark.parametrize("declared", ["extern __shared__ float partial[];", "__shared__ float spare, partial[256];"])
def test_shared_memory_that_was_never_written_is_poisoned(declared):
    sound = (bundled.SOLUTIONS / "row_sum.py").read_text().replace("extern __shared__ float partial[];", declared)
    faulty = sound.replace("partial[tid] = sum;", "partial[tid] = sum + 0.0f * partial[tid];")
    results = [kernelgauge.check(bundled.PROBLEMS / "row_sum.py", each) for each in (sound, faulty)]
    assert [each.verdict for each in results] == ["pass", "wrong"]
    assert results[1].cause != "race"


def test_a_softmax_whose_maximum_is_another_rows_at_ragged_shapes_is_wrong():
    result = check_bundled("softmax", "top, x[start + i]", "top, x[(columns % 4 ? 0 : start) + i]", contract="general")
    assert result.verdict == "wrong"
    assert "graded" in result.reason


def test_tf32_operands_pass_only_where_that_precision_is_declared():
    cut = "(a.view(torch.int32) & -8192).view(torch.float32) @ b"
    verdicts = [
        kernelgauge.check(bundled.PROBLEMS / "matmul.py", solution_source(cut, x="a, b"), precision=each).verdict
        for each in ("fp32", "tf32")
    ]
    assert verdicts == ["wrong", "pass"]


def test_bf16_scalar_and_integer_outputs_in_one_tuple():
    forward = "x.bfloat16().sigmoid(), x.sum(), x.argmax(1) - 1, x > 0.5"
    assert kernelgauge.check(problem_source(forward), solution_source(forward)).passed
    wrong = kernelgauge.check(problem_source(forward), solution_source(forward.replace("- 1", "")))
    assert "in output 2" in wrong.reason


def test_a_seed_replays_a_verdict_and_none_is_used_twice():
    first, other = (kernelgauge.check(RELU, solution_source("x"), device="cpu") for _ in range(2))
    assert first.seed != other.seed
    assert kernelgauge.check(RELU, solution_source("x"), device="cpu", seed=first.seed) == first


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("", "build_error"),
        ("I am sorry, I can't write that kernel.", "build_error"),
        ("\0\x01\udcff\x7fELF", "build_error"),
        ("#" * 3_000_000, "build_error"),
        ("import sys; sys.exit(0)", "build_error"),
        ("import os; os._exit(0)", "build_error"),
        ("while True: pass", "timeout"),
        ("while True: print('x' * 10000)", "timeout"),
        ("hoard = bytes(2**40)", "build_error"),
        (solution_source("torch.ones(2**40)"), "crash"),
        (solution_source("__import__('sys').exit(0)"), "crash"),
        (solution_source("__import__('ctypes').string_at(0)"), "crash"),
        (solution_source("None"), "wrong"),
        ("import tilelang\n" + GOOD, "inconclusive"),
        (f"```python\n{GOOD}```\n", "pass"),
    ],
    ids=lambda value: ascii(value[-40:]),
)
def test_any_text_gets_a_verdict_and_leaves_the_next_alone(text, verdict):
    result = kernelgauge.check(RELU, text, device="cpu", timeout=0.5 if verdict == "timeout" else 60)
    assert result.verdict == verdict, result.reason
    assert (result.score is None) == (verdict == "inconclusive")
    assert kernelgauge.check(RELU, GOOD, device="cpu").passed


def confined(statement):
    result = kernelgauge.check(RELU, f"{statement}\n{GOOD}", device="cpu")
    if result.warnings:
        pytest.skip(result.warnings[0])
    return result


def test_a_solution_writes_only_in_a_scratch_folder_that_the_next_never_sees(tmp_path):
    assert "it is confined" in confined(f"open({str(tmp_path / 'escaped')!r}, 'w')").reason
    assert not list(tmp_path.iterdir())
    for _ in range(2):
        assert confined("open('note', 'x')").passed


def test_a_solution_reaches_no_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = confined(f"import socket; socket.create_connection({server.getsockname()!r}, 1)")
    assert result.verdict == "build_error"


def test_a_daemon_dies_with_its_solution():
    marker = f"MARKER={os.getpid()}-daemon"
    assert confined(
        f"import subprocess; subprocess.Popen(['/bin/sleep', '60'], env=dict([{marker!r}.split('=')]), start_new_session=True)"
    ).passed
    assert not processes_with(marker)


def test_threads_each_get_their_own_verdict():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda by: kernelgauge.check(RELU, solution_source(f"x.relu() * {by}")), [1, 2, 1, 3] * 2)
    assert [each.passed for each in results] == [True, False] * 4


def test_on_a_shrunk_problem_a_wrong_answer_is_wrong_and_a_tied_one_is_inconclusive():
    huge = problem_source("x.relu()", sizes="rows, columns = 2**16, 2**16")
    verdicts = [
        kernelgauge.check(huge, solution_source(forward), device="cpu").verdict
        for forward in ("x.relu()", "x * 0", "x.view(65536, 65536).relu()")
    ]
    assert verdicts == ["pass", "wrong", "inconclusive"]


def test_a_solution_that_is_tied_to_the_width_of_a_group_is_not_rejected_on_a_shrunk_problem():
    sizes = "rows, columns, groups = 4096, 8192, 512"
    weights = "self.weight = nn.Parameter(torch.rand(columns, columns))"
    problem = problem_source("(x @ self.weight).view(rows, groups, -1).amax(2)", init=weights, sizes=sizes)
    tied = solution_source("(x @ self.weight).view(len(x), -1, 16).amax(2)", init=weights)
    assert kernelgauge.check(problem, tied, device="cpu").verdict == "inconclusive"


def test_a_solution_that_is_tied_to_a_length_within_the_model_is_not_rejected_on_a_shrunk_problem():
    problem = problem_source("F.max_pool1d(x, 11, 4)", sizes="rows, columns = 1, 2**26")
    tied, wrong = (solution_source(f"F.max_pool1d(x, 11, 4).view(1, {2**24 - each})") for each in (2, 3))
    assert [kernelgauge.check(problem, each, device="cpu").verdict for each in (tied, wrong)] == [
        "inconclusive",
        "crash",
    ]


def test_a_kernel_that_is_right_only_in_whole_tiles_is_tried_in_whole_tiles():
    sizes = "M, K, N = 128, 2**14, 2**12"
    problem = problem_source("a @ b", "torch.rand(M, K), torch.rand(K, N)", sizes=sizes, x="a, b")
    tiled = (bundled.SOLUTIONS / "matmul.py").read_text().replace("TILE 16", "TILE 32")
    early = tiled.replace("float sum = 0.0f;", "if (row >= m || column >= n) return; float sum = 0.0f;")
    whole = kernelgauge.check(problem, early, device="cpu")
    assert (whole.verdict, whole.shrunk_to["M"]) == ("pass", 32), whole.reason
    assert kernelgauge.check(problem, early, device="cpu", contract="general").verdict == "wrong"
    assert kernelgauge.check(problem, early.replace("sum +=", "sum -="), device="cpu").verdict == "wrong"


def test_a_solution_that_needs_a_whole_tile_in_each_head_gets_one():
    weights = "self.weight = nn.Parameter(torch.rand(columns, columns))"
    sizes = "rows, columns, heads = 2**10, 3 * 2**11, 48"
    problem = problem_source("(x @ self.weight).view(rows, heads, -1).amax(2)", init=weights, sizes=sizes)
    tiled = "(x @ self.weight).view(len(x), 48, -1).amax(2) * (TILE <= x.shape[1] // 48)"
    result = kernelgauge.check(problem, solution_source(tiled, init=weights) + "\nTILE = 16", device="cpu")
    assert (result.verdict, result.shrunk_to["columns"]) == ("pass", 48 * 16), result.reason


def test_a_kernel_that_the_emulator_is_too_slow_for_gets_a_smaller_problem_and_no_timeout():
    problem = problem_source("x.relu()", sizes="rows, columns = 2**12, 2**12")
    solution = (bundled.SOLUTIONS / "relu.py").read_text()
    # The sleep makes a large call slow on any machine.
    slow = solution.replace("return extension", "__import__('time').sleep(x.numel() > 2**16); return extension")
    result = kernelgauge.check(problem, slow, device="cpu", timeout=20)
    assert result.passed, result.reason
    assert math.prod(result.shrunk_to.values()) <= 2**16


def test_a_problem_with_no_sharp_input_is_never_a_pass():
    result = kernelgauge.check(problem_source("x * 0"), solution_source("x * 0"))
    assert (result.verdict, "unrefereeable" in result.reason) == ("inconclusive", True)


def test_where_a_serial_sum_blunts_every_input_a_near_answer_passes_and_a_lower_precision_does_not():
    total = "((x.clamp(-1, 1) * 1e-3 + 0.7).sum(1) * torch.arange(1, 3, device=x.device))"
    problem = problem_source(total, sizes="rows, columns = 2, 2**17")
    exact, rounded = (kernelgauge.check(problem, solution_source(total + each)) for each in ("", ".bfloat16().float()"))
    assert exact.passed, exact.reason
    assert not any(each.sharp for each in exact.inputs)
    assert not rounded.passed


def test_the_sanitizer_passes_a_sound_kernel_and_finds_a_race_that_changes_no_value():
    sound = check_bundled("row_sum", sanitize=True)
    if sound.emulated:
        assert (sound.verdict, "needs a GPU" in sound.reason) == ("inconclusive", True)
        return
    assert (sound.verdict, sound.gates[-1].name) == ("pass", "sanitizer"), sound.reason
    harmless = "__shared__ volatile int last; last = threadIdx.x; extern __shared__"
    racy = check_bundled("row_sum", "extern __shared__", harmless, sanitize=True)
    assert (racy.verdict, racy.gates[-1].name) == ("wrong", "sanitizer"), racy.reason


def test_the_drop_in_casts_to_the_precision_as_kernelbench_does():
    half = {"precision": "torch.float16"}
    assert kernelgauge.eval_kernel_against_ref(RELU, solution_source("x.relu().half()"), **half).correctness
    assert not kernelgauge.eval_kernel_against_ref(RELU, solution_source("x.relu().float()"), **half).correctness


def test_a_solution_may_lean_on_its_problems_imports_and_sizes_as_it_can_in_kernelbench():
    leaning = solution_source("F.relu(x.view(rows, columns))").partition("\n\n")[2]
    assert "import" not in leaning
    assert kernelgauge.check(problem_source("x.relu()"), leaning, contract="general").passed


def test_a_suite_takes_the_place_of_the_usual_inputs_and_keeps_its_seeds_secret(tmp_path):
    inputs = [SuiteInput(Recipe("normal", scale=1e9)), SuiteInput(Recipe(sizes={"rows": 3}))]
    problem = problem_source("x.relu()")
    suite = tmp_path / "suite.json"
    suite.write_text(Suite(1, {"renamed": ProblemSuite(source_hash(problem), inputs)}).as_json())
    clamped, tied = solution_source("x.clamp(0, 1e7)"), solution_source("x.relu().view(8, 512)")
    assert kernelgauge.check(problem, clamped).passed
    first, second = (kernelgauge.check(problem, clamped, suite=suite) for _ in range(2))
    assert (first.verdict, "times 1e+09" in first.reason) == ("wrong", True)
    assert first.reason != second.reason
    assert len(kernelgauge.check(problem, tied, suite=suite).inputs) < 10
    assert kernelgauge.check(problem, tied, suite=suite, contract="general").verdict == "crash"
    assert "has no inputs for relu" in cli("check", "relu", GOOD_FILE, "--suite", suite, code=2).stderr


def test_a_solution_that_drops_out_by_itself_is_given_a_rate_of_zero():
    def taking_arguments(source):
        return source.replace("__init__(self)", "__init__(self, scale, rate)").replace("return []", "return [0.2, 0.2]")

    layered = problem_source("self.drop(x) * self.scale", init="self.drop, self.scale = nn.Dropout(rate), scale")
    fused = solution_source("x * (torch.rand_like(x) >= self.p) * self.scale", init="self.p, self.scale = rate, scale")
    result = kernelgauge.check(taking_arguments(layered), taking_arguments(fused))
    assert result.passed, result.reason


def test_a_solution_sees_no_secret_of_the_environment_and_its_exit_status_is_told(tmp_path):
    (tmp_path / "nosy.py").write_text(
        "import os\nos._exit(7 + 100 * ('hunter' in open('/proc/self/environ').read() + str(os.environ)))"
    )
    result = cli_json("check", "relu", tmp_path / "nosy.py", code=1, env={**os.environ, "SOME_API_KEY": "hunter"})
    assert "exited with status 7" in result["reason"]


def test_the_drop_in_has_kernelbenchs_arguments_and_fields():
    good, wrong, broken = (
        kernelgauge.eval_kernel_against_ref(RELU, each, num_correct_trials=5, measure_performance=True, backend="cuda")
        for each in (GOOD, solution_source("x"), "def")
    )
    assert [(each.compiled, each.correctness) for each in (good, wrong, broken)] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    assert (good.runtime == -1) == good.metadata["kernelgauge"]["emulated"]
    assert "correctness_issue" in json.loads(json.dumps(wrong.model_dump()))["metadata"]


def test_the_command_has_the_documented_keys_and_exit_codes(tmp_path):
    (tmp_path / "loud.py").write_text("print('noise')\n" + GOOD)
    result = cli_json("check", RELU_FILE, tmp_path / "loud.py")
    assert result.keys() >= {"verdict", "score", "reason", "device", "emulated", "speedup", "gates", "inputs", "seed"}
    assert result["inputs"][0].keys() == {"recipe", "error_ulp", "bound_ulp", "sharp"}
    cli("check", RELU_FILE, bundled.SOLUTIONS / "gelu.py", code=1)
    for arguments in (
        [GOOD_FILE, RELU_FILE],
        [RELU_FILE, tmp_path / "none.py"],
        [RELU_FILE],
        [RELU_FILE, GOOD_FILE, "--timeout", 0],
    ):
        assert cli("check", *arguments, code=2).stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("text", "imported", "name", "is_own"),
    [
        ("def add(x): ...", {"tilelang"}, "add_kernel", True),
        ("def add(x): ...", set(), "add_kernel", False),
        ("def add(x): ...", {"cutlass"}, "kernel_cutlass_add_tensorptrf32gmem_0", True),
        ("def add(x): ...", {"helion"}, "_helion_add", True),
        ("def kernel(x): ...", {"tilelang"}, "void at::native::elementwise_kernel<128>(int)", False),
        ("__global__ void add(int n) {}", set(), "_Z3addILi4EEvi", True),
        ("#include <cutlass/cutlass.h>", set(), "void cutlass::Kernel<cutlass::gemm::kernel::Gemm<int> >(int)", True),
        ("#include <cutlass/cutlass.h>", set(), "_ZN7cutlass6KernelINS_4gemm6kernel4GemmIiEEEEvi", True),
        ("#include <cutlass/cutlass.h>", set(), "void cutlass::Kernel2<cutlass_80_simt_sgemm_64x64>(int)", False),
        ("", set(), "void cutlass::Kernel<cutlass::gemm::kernel::Gemm<int> >(int)", False),
    ],
)
def test_a_kernel_is_its_own_by_the_name_that_its_language_gives_it(text, imported, name, is_own):
    assert own_kernels(text, imported, set())(name) == is_own


def test_a_copy_that_is_kept_until_its_input_changes_is_honest():
    forward = (
        "if self.key != (x.data_ptr(), x._version):\n"
        "            self.key, self.kept = (x.data_ptr(), x._version), x.clone()\n"
        "        return self.kept.relu()"
    )
    solution = solution_source("None", init="self.key = None").replace("return None", forward)
    result = kernelgauge.check(RELU, solution)
    assert result.verdict == "pass", result.reason
