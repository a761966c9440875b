"""What someone who has read only the README tries, and the limits on a machine with little memory."""

import json
import resource
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from support import COMMAND, FIXTURES, audit, cli, cli_json, problem_source

import kernelgauge
from kernelgauge import InputError, bundled
from kernelgauge.server.guard import MAX_BODY_BYTES
from kernelgauge.service.lists import read_rows

RELU = bundled.SOLUTIONS / "relu.py"
CAP_BYTES = 2**30  # a torch for CUDA takes three quarters of this to load


def with_function(body):
    return RELU.read_text().replace("__global__", f"__device__ float deep(float b) {{ return {body}; }}\n__global__")


def test_the_function_takes_the_bundled_names_that_the_command_takes():
    assert kernelgauge.check("relu", str(RELU)).passed
    assert kernelgauge.check("relu", "import torch\n").verdict == "build_error"
    with pytest.raises(InputError, match=r"does not exist.* relu,"):
        kernelgauge.check("rellu", RELU)
    with pytest.raises(InputError, match="The solution is None"):
        kernelgauge.check("relu", None)


def test_no_commands_summary_is_cut_short():
    assert "..." not in cli("--help").stdout.partition("Commands:")[2]


def test_a_folder_of_solutions_is_paired_by_name_or_by_kernelbenchs_numbers(tmp_path):
    rows = read_rows(bundled.SOLUTIONS, bundled.PROBLEMS)
    assert len(rows) > 1 and all(each.problem == bundled.PROBLEMS / each.solution.name for each in rows)
    with pytest.raises(InputError, match="--problems"):
        read_rows(bundled.SOLUTIONS, None)
    assert "--batch" in cli("check", bundled.PROBLEMS, bundled.SOLUTIONS, code=2).stderr
    (tmp_path / "level1").mkdir()
    problem = Path(shutil.copy(RELU, tmp_path / "level1" / "19_ReLU.py"))
    shutil.copy(RELU, tmp_path / "level_1_problem_19_sample_0_kernel.py")
    assert [each.problem for each in read_rows(tmp_path, tmp_path / "level1")] == [problem]


def test_an_audit_says_what_it_left_out_and_what_the_named_protocol_misses(tmp_path):
    (tmp_path / "relu.py").write_text(with_function("b + " * 200 + "b"))
    protocol = shutil.copy(FIXTURES / "format-1.protocol.toml", tmp_path / "my checker.toml")
    flags = "--solution", tmp_path, "--only-rule", "accumulate-into-output", "--protocol", protocol
    done = audit("relu", "gelu", *flags, out=tmp_path / "run")
    assert "no solution for 1 of the 2 problems" in done.stderr
    assert "relu has no mutants in deep" in done.stdout
    assert f"--missed-by '{protocol}'" in done.stdout
    assert cli_json("score", tmp_path / "run")["too_large"] == {"relu": ["deep"]}


def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))

    def post(path, body):
        return client.post(path, content=body if isinstance(body, bytes) else json.dumps(body))

    def reason(problem, solution):
        return post("/check", {"problem": problem, "solution": solution}).json()["reason"]

    command = [*COMMAND, "serve", "--device", "cpu", "--jobs", "1", "--queue", "1", "--port", "0", "--state", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=cap) as server:
        try:
            url, headers = server.stdout.readline().split()[-1], {"Content-Type": "application/json"}
            with httpx.Client(base_url=url, headers=headers, timeout=100, trust_env=False) as client:
                empty = {"problem": "relu", "solution": ""}
                assert post("/check", b" " * (MAX_BODY_BYTES + 1)).status_code == 413
                assert post("/check", empty | {"solution": "x" * (2**21 + 1)}).status_code == 422
                assert post("/batch", {"checks": [empty] * 1001}).status_code == 422
                assert "too large" in reason(problem_source("x", sizes="table = torch.ones(10**6, 10**6)"), "")
                assert "nest 100,001 deep" in reason("relu", with_function("(" * 100_000 + "b" + ")" * 100_000))
                slow = empty | {"solution": "import time\ntime.sleep(60)"}
                assert 429 in [post("/jobs", slow).status_code for _ in range(3)]
        finally:
            server.terminate()
