"""KernelBench's function as its callers use it, and what each front end does about a GPU that it can't use."""

import json
import os
import pickle
import re
import subprocess
import sys

import pytest
from support import GOOD, GOOD_FILE, RELU, cli, problem_source, solution_source

from kernelgauge import KernelExecResult, eval_kernel_against_ref
from kernelgauge.base.errors import InputError
from kernelgauge.build import toolchain

SMALL = "rows, columns = 2, 64"


def evaluate(problem, solution, **options):
    return eval_kernel_against_ref(problem, solution, num_correct_trials=5, measure_performance=True, **options)


def test_a_right_kernel_passes_as_many_trials_as_were_asked_for():
    """kernelbench-tinker pays only then."""
    counts = [evaluate(RELU, each).metadata["correctness_trials"] for each in (GOOD, solution_source("x"))]
    assert [re.match(r"\((\d+)\s*/\s*(\d+)\)", each).groups() for each in counts] == [("5", "5"), ("0", "5")]


def test_where_we_cannot_referee_kernelbenchs_own_verdict_is_given_and_marked():
    constant = problem_source("x * 0", sizes=SMALL)
    right, wrong = (evaluate(constant, solution_source(each)) for each in ("x * 0", "x * 0 + 1e-3"))
    assert (right.compiled, right.correctness, right.metadata["judged_by"]) == (True, True, "kernelbench")
    assert right.metadata["kernelgauge"]["verdict"] == "inconclusive"
    assert (right.runtime > 0) != right.metadata["kernelgauge"]["emulated"]
    assert (wrong.correctness, "correctness_issue" in wrong.metadata) == (False, True)


def test_what_asking_again_would_not_mend_is_a_result_and_not_none():
    found = evaluate(RELU, "import tilelang\n" + GOOD, device="cpu")
    assert (found.correctness, found.metadata["judged_by"]) == (False, "nobody")
    assert "needs a GPU" in found.metadata["other_error"]


def test_the_result_has_the_methods_of_a_pydantic_model():
    found = KernelExecResult(compiled=True, metadata={"error": ValueError("put here by a caller")})
    assert found.dict() == found.model_dump()
    assert json.loads(found.model_dump_json(indent=2))["metadata"] == {"error": "put here by a caller"}
    plain = found.model_copy(update={"metadata": {}})
    assert KernelExecResult.model_validate_json(plain.json()) == KernelExecResult.model_validate(plain.dict()) == plain
    assert pickle.loads(pickle.dumps(plain)) == plain
    assert found.model_dump(include={"compiled", "runtime"}, exclude={"runtime"}) == {"compiled": True}


def test_convolutions_may_be_in_tf32_as_in_kernelbenchs_baselines_and_other_products_may_not():
    def cut(x):
        return f"({x}.view(torch.int32) & -(2**13)).view(torch.float32)"

    layer = "self.conv = nn.Conv1d(8, 8, 3, bias=False)"
    problem, rough = problem_source("self.conv(x)", init=layer), solution_source(f"self.conv({cut('x')})", init=layer)
    assert evaluate(problem, rough).correctness
    assert not evaluate(problem, rough, tf32_convolutions=False).correctness
    assert not evaluate(problem_source("x @ x.T"), solution_source(f"{cut('x')} @ x.T")).correctness


def test_a_device_that_is_none_is_refused():
    with pytest.raises(InputError, match="cuda:NUMBER"):
        evaluate(RELU, GOOD, device="gpu")


@pytest.fixture(scope="module")
def old_driver(tmp_path_factory):
    """The environment of a machine with a GPU, whose driver is for CUDA 12.4."""
    folder = tmp_path_factory.mktemp("driver")
    source = 'extern "C" { int cuInit() { return 0; } int cuDeviceGetName() { return 0; } int cuDriverGetVersion(int* v) { *v = 12040; return 0; } }'
    command = [toolchain.compiler(), "-shared", "-fPIC", "-x", "c++", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    return {**os.environ, "LD_LIBRARY_PATH": str(folder)}


def test_check_says_why_it_emulates_beside_a_gpu_and_a_server_refuses_to(old_driver, tmp_path):
    said = cli("check", "relu", GOOD_FILE, "--no-cautions", env=old_driver).stderr
    assert said.count("Warning: EMULATING") == 1
    assert "Install" in said
    assert "name the device cpu" in cli("serve", "--port", 0, "--state", tmp_path, env=old_driver, code=3).stderr


def test_no_reward_is_emulated_beside_a_gpu_unless_that_is_asked_for(old_driver):
    program = """if True:
        import kernelgauge
        from kernelgauge.gym import KernelEnv, compute_score, make_reward
        (env := KernelEnv("relu", out=None)).reset()
        for ask in (
            lambda: compute_score("kernels", "No.", "relu"),
            lambda: make_reward()(["a"], ["No."], problem=["relu"]),
            lambda: env.step("No."),
            lambda: kernelgauge.eval_kernel_against_ref("a\\nb", "c"),
            lambda: kernelgauge.eval_kernel_against_ref("a\\nb", "c", device=0),
        ):
            try:
                print("scored", ask())
            except kernelgauge.KernelgaugeError as error:
                print("refused", error)
        """
    lines = subprocess.check_output([sys.executable, "-c", program], env=old_driver, text=True).splitlines()
    assert [each.split()[0] for each in lines] == ["refused"] * 5
    assert all("Install" in each for each in lines)


def test_with_no_gpu_at_all_a_reward_is_emulated_with_one_warning(device):
    if not device.emulated:
        pytest.skip("This machine has a GPU.")
    from kernelgauge.base.warning import warn_once
    from kernelgauge.gym import compute_score

    warn_once.cache_clear()
    with pytest.warns(UserWarning, match="EMULATING") as said:
        scores = [compute_score("kernels", "No.", "relu", device=each)["score"] for each in ("cpu", "auto", "auto")]
    assert (scores, len(said)) == ([0.25] * 3, 1)
