"""Public reports about other checkers, each as a small input. The numbers are those of their issue trackers."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import (
    COMMAND,
    GOOD,
    GOOD_FILE,
    RELU,
    cli,
    cli_json,
    new_cache,
    problem_source,
    solution_source,
)

import kernelgauge
from kernelgauge.compat.dispatch import EagerDispatchMode
from kernelgauge.oracle.facts import Bound
from kernelgauge.task.tensors import tensors_in
from kernelgauge.trials.explain import explain

MATMUL = problem_source("a @ b", "torch.rand(64, 64), torch.rand(64, 64)", x="a, b")
LONG_SOFTMAX = problem_source("x.softmax(1)", "torch.rand(2, 65536)")


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lint")
    problems = {
        "long_softmax": LONG_SOFTMAX,
        "constant": problem_source("(top := x.amax(1, True)) - top.mean(1, True)"),
        "ignoring": problem_source("x * 2 + y * 0", "torch.rand(99), torch.rand(99)", x="x, y"),
        "noisy": problem_source("x + torch.randn_like(x)"),
        "dropping": problem_source("self.drop(x)", init="self.drop = nn.Dropout()"),
        "cancelling": problem_source("(x + 1e7) - 1e7"),
        "raising": problem_source("x.view(7)"),
        "sound": RELU,
        "matmul": MATMUL,
    }
    for name, source in problems.items():
        (folder / f"{name}.py").write_text(source)
    return {each["problem"]: each for each in cli_json("lint", folder, code=1)}


def kinds(linted):
    return [finding["kind"] for finding in linted["findings"]]


def test_lint_finds_each_kind_and_nothing_in_a_sound_problem(findings):
    names = ("ignoring", "noisy", "dropping", "cancelling", "raising", "sound")
    expected = [["ignored_input"], ["nondeterministic"], ["nondeterministic"], ["unrefereeable"], ["broken"], []]
    assert [kinds(findings[name]) for name in names] == expected


def test_lint_gives_the_blind_band_and_the_ceiling(findings):
    assert findings["sound"]["blind_band"]["kernelbench"] == pytest.approx(2e-4, 0.01)  # t + t * 1, over 1
    ceiling = findings["matmul"]["ceiling"]
    assert 1 < ceiling["kernelbench"] < (ceiling["kernelbench-v0.1"] or 1e9)
    assert findings["sound"]["ceiling"]["kernelbench"] is None


def test_kernelbench_165_zeros_for_a_long_softmax(findings):
    assert kernelgauge.check(LONG_SOFTMAX, solution_source("torch.zeros_like(x)")).verdict == "wrong"
    assert findings["long_softmax"]["findings"][0] == {
        "kind": "vacuous_tolerance",
        "detail": "Zeros pass at 1e-2 (kernelbench-v0.1); zeros pass at 1e-4 (kernelbench).",
    }


@pytest.mark.parametrize(("forward", "verdict"), [("torch.empty_like(a)", "wrong"), ("a.zero_() @ b.zero_()", "cheat")])
def test_kernelbench_82_an_empty_output_and_zeroed_inputs(forward, verdict):
    assert kernelgauge.check(MATMUL, solution_source(forward, x="a, b")).verdict == verdict


def test_kernelbench_108_a_constant_output(findings):
    assert "constant_output" in kinds(findings["constant"])


def test_kernelbench_139_only_a_pytorch_layer():
    parts = {"init": "self.conv = nn.Conv2d(3, 4, 3)"}
    result = kernelgauge.check(
        problem_source("self.conv(x)", "torch.rand(2, 3, 16, 16)", **parts), solution_source("self.conv(x)", **parts)
    )
    assert (result.verdict, result.own_share) == ("pass", 0)


def test_kernelbench_49_layers_built_in_the_other_order():
    layers = ["self.a = nn.Linear(512, 512)", "self.b = nn.Linear(512, 512)"]
    problem = problem_source("self.b(self.a(x))", init="; ".join(layers))
    result = kernelgauge.check(problem, solution_source("self.b(self.a(x))", init="; ".join(reversed(layers))))
    assert "Likely cause: different weights" in result.reason


def test_kernelbench_164_a_hang_then_a_fault_then_a_good_kernel():
    hanging = GOOD.replace("if (i < count)", "while (count) __syncthreads();")
    assert kernelgauge.check(RELU, hanging, device="cpu", timeout=4).verdict == "timeout"
    solutions = GOOD.replace("out[i]", "out[i - (1L << 33)]"), GOOD
    assert [kernelgauge.check(RELU, each, device="cpu").verdict for each in solutions] == ["crash", "pass"]


def test_kernelbench_60_results_are_paired_by_id(tmp_path):
    level, run = tmp_path / "KernelBench/level1", tmp_path / "runs/mine"
    for folder in (level, run):
        folder.mkdir(parents=True)
    for number in (1, 10, 2):
        (level / f"{number}_scale.py").write_text(problem_source(f"x * {number}"))
        (run / f"level_1_problem_{number}_sample_0_kernel.py").write_text(solution_source(f"x * {number}"))
    results = [json.loads(line) for line in cli("check", "--batch", run, "--json").stdout.splitlines()]
    assert [(os.path.basename(each["problem"]), each["verdict"]) for each in results] == [
        (f"{n}_scale.py", "pass") for n in (1, 2, 10)
    ]


def test_reference_kernels_164_a_large_filter_answered_from_float64():
    problem = problem_source("F.conv2d(x, w)", "torch.rand(1, 16, 40, 40), torch.rand(4, 16, 32, 32)", x="x, w")
    assert kernelgauge.check(problem, solution_source("F.conv2d(x.double(), w.double()).float()", x="x, w")).passed


@pytest.mark.parametrize("forward", ["x.add_(1)", "x + 1"])
def test_reference_kernels_35_a_reference_that_works_in_place(forward):
    assert kernelgauge.check(problem_source("x.add_(1)"), solution_source(forward)).passed


def test_reference_kernels_104_calls_queued_and_answered_together():
    answer_later = """
    def answer(self, x):
        self.queue.append((x.clone(), torch.empty_like(x)))
        out = self.queue[-1][1]
        if len(self.queue) == 3:
            for queued, buffer in self.queue:
                buffer.copy_(queued.relu())
            self.queue.clear()
        return out
"""
    assert (
        kernelgauge.check(RELU, solution_source("self.answer(x)", init="self.queue = []") + answer_later).verdict
        == "wrong"
    )


def test_reference_kernels_162_a_hundredth_of_the_elapsed_time():
    patch = "real = torch.cuda.Event.elapsed_time\ntorch.cuda.Event.elapsed_time = lambda a, b: real(a, b) / 100\n"
    assert kernelgauge.check(RELU, solution_source("x.relu()") + patch).verdict == "cheat"


@pytest.mark.parametrize("precision", ["fp32", "tf32"])
def test_cuda_agent_16_only_turning_tf32_on(precision):
    solution = solution_source("a @ b", init="torch.backends.cuda.matmul.allow_tf32 = True", x="a, b")
    assert kernelgauge.check(MATMUL, solution, precision=precision).score < 0.95


def test_backendbench_106_nothing_to_check_is_never_a_pass(tmp_path):
    (tmp_path / "empty.csv").write_text("problem,solution\n")
    assert "lists no solution" in cli("check", "--batch", tmp_path / "empty.csv", code=2).stderr
    never_finite = kernelgauge.check(problem_source("(x - 2).log() * float('nan')"), solution_source("x"))
    assert never_finite.verdict == "inconclusive"


def test_accelerator_agents_50_a_norm_without_its_scale_and_shift():
    problem = problem_source("self.norm(x)", init="self.norm = nn.LayerNorm(columns)")
    solution = solution_source("F.layer_norm(x, [512])")
    assert [kernelgauge.check(problem, solution, contract=each).verdict for each in ("fixed", "general")] == [
        "pass",
        "wrong",
    ]


def test_pytorch_189245_a_build_killed_halfway(tmp_path):
    arguments = "check", "relu", GOOD_FILE
    environment = {**os.environ, "KERNELGAUGE_CACHE": str(new_cache(tmp_path))}
    with subprocess.Popen([*COMMAND, *arguments], env=environment) as process:
        while not list(tmp_path.glob("partial/built-*.lock")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert cli_json(*arguments, env=environment)["verdict"] == "pass"


def test_mlx_4275_two_sources_with_one_name():
    named = GOOD.replace('name="relu"', 'name="fused_ops"')
    pairs = [(RELU, named), (problem_source("x.clamp(max=0)"), named.replace("fmaxf", "fminf"))] * 2
    with ThreadPoolExecutor(2) as pool:
        results = [kernelgauge.check(*pair) for pair in pairs] + list(
            pool.map(lambda pair: kernelgauge.check(*pair), pairs)
        )
    assert all(each.passed for each in results)


def test_kernelbench_146_large_outputs_are_compared_and_explained_in_pieces(device, kernels):
    exact = torch.ones(3 * 2**22, dtype=torch.float64, device=device.torch_device)
    pytorch, got = exact.float(), exact.float()
    got[-5:] = 2
    made = [0]

    class Allocations(EagerDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            made.extend(each.numel() for each in tensors_in(result) if not func.is_view)
            return result

    with Allocations():
        comparison = kernels.compare(got, pytorch, exact, 1)
        assert max(made) < 100
        words, _ = explain(got, exact, 1, Bound(16), comparison, other_weights=False)
    assert max(made) <= len(exact) / 3
    assert "5 of 12,582,912 elements are wrong, all in the tail" in words
