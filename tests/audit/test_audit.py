"""Audits through the command line."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from support import audit, cli, cli_json, leaving_no_process, problem_source

from kernelgauge import bundled
from kernelgauge.analysis.witness import fails, is_valid
from kernelgauge.base.errors import InputError
from kernelgauge.run.store import FILENAME, load_run

RELU, RELU_SOLUTION = bundled.PROBLEMS / "relu.py", bundled.SOLUTIONS / "relu.py"


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_the_counts_add_up_and_the_stricter_check_misses_less(small_run):
    score = cli_json("score", small_run)
    counts = score["counts"]
    assert counts.pop("generated") == sum(counts.values()) == len(cli_json("mutants", small_run))
    loose, strict = score["protocols"]["kernelbench-v0.1"], score["protocols"]["kernelbench"]
    assert score["emulated"]
    assert 0 < strict["missed"] < loose["missed"] < loose["witnessed"] == counts["witnessed"]
    assert strict["interval"][0] < strict["miss_rate"] < strict["interval"][1]
    assert (strict["undecided"], strict["false_rejects"]) == (0, 0)
    assert sum(family["missed"] for family in strict["families"].values()) == strict["missed"]


def test_a_removed_barrier_and_a_dropped_guard_get_a_witness(small_run):
    mutants = cli_json("mutants", small_run)
    for rule, count in (("remove-barrier", 2), ("drop-guard", 2)):
        assert [each["status"] for each in mutants if each["rule"] == rule] == ["witnessed"] * count


def test_kernelbench_misses_a_relu_that_is_the_identity(small_run):
    missed = cli_json("mutants", small_run, "--missed-by", "kernelbench")
    (identity,) = (each for each in missed if each["rule"] == "drop-clamp")
    assert identity["diff"] == "- if (i < count) out[i] = fmaxf(x[i], 0.0f);\n+ if (i < count) out[i] = x[i];"
    assert (identity["line"], identity["witness"]["input"]) == (11, "normal values")


def test_a_fault_that_needs_another_shape_is_none_under_the_fixed_contract(small_run):
    def status(contract):
        mutants = cli_json("mutants", small_run, "--contract", contract)
        return [each["status"] for each in mutants if each["rule"] == "floor-grid-size"]

    assert (status("general"), status("fixed")) == (["witnessed"], ["unwitnessed"])


def test_a_loss_of_precision_is_a_fault_by_the_papers_definition_only_where_it_overflows(small_run):
    mutants = cli_json("mutants", small_run, "--witness", "paper")
    (rounded,) = (each for each in mutants if (each["problem"], each["rule"]) == ("relu", "half-store"))
    assert rounded["witness"]["input"] == "normal values times 100000"


def test_an_exported_mutant_is_a_solution_and_a_wrong_one(small_run, tmp_path):
    identity = next(each for each in cli_json("mutants", small_run) if each["rule"] == "drop-clamp")
    cli("export", small_run, identity["id"], "--out", tmp_path / "mutant.py")
    refusal = audit(RELU, "--solution", tmp_path / "mutant.py", out=tmp_path / "run", code=3).stderr
    assert "not correct to begin with: on normal values" in refusal


def test_every_bundled_solution_passes_every_trial_in_every_order(tmp_path):
    solved = [path for path in bundled.problems() if bundled.solution_for(path)]
    audit(*solved, "--sample", 1, out=tmp_path, device="auto")
    matrices = load_run(tmp_path).matrices
    assert len(matrices) == len(solved) >= 12
    for matrix in matrices:
        assert matrix.audited.admitted
        assert {matrix.plan.trials[index].conditions.order for index in matrix.baselines} >= {0, 1, 2, 3, 4}
        tried = [each for each in matrix.baselines.values() if each.cell]
        assert all(is_valid(each) for each in tried if each.bounds), matrix.name
        assert not any(fails(each.cell, each, "measured") for each in tried), matrix.name


def cells_in(folder):
    with contextlib.suppress(InputError):
        return sum(len(cells) for matrix in load_run(folder).matrices for cells in matrix.cells.values())
    return 0


def test_an_audit_that_was_interrupted_and_then_killed_resumes_to_the_same_results(small_run, tmp_path):
    arguments = ["audit", "row_sum", "relu", "--device", "cpu", "--out", tmp_path]
    for stop in (signal.SIGINT, signal.SIGKILL):
        wanted = cells_in(tmp_path) + 20
        with leaving_no_process(*arguments, stderr=subprocess.PIPE) as process:
            while cells_in(tmp_path) < wanted:
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(stop)
            assert b"Traceback" not in process.stderr.read()
        assert wanted <= cells_in(tmp_path) < cells_in(small_run)
    audit("row_sum", "relu", out=tmp_path)
    assert load_run(tmp_path) == load_run(small_run)


def test_a_mutant_that_hangs_or_kills_its_worker_costs_only_itself(tmp_path):
    # With <= for <, this loop never ends. Rounded down, this divisor is zero.
    solution = RELU_SOLUTION.read_text().replace(
        "    if (i <", "for (int up = 0; up < 1; up += up < 1) __syncthreads(); if (i <"
    )
    solution = solution.replace("(count + threads - 1) / threads", "count / ((threads + 511) / 512) / threads + 1")
    rules = (f"--only-rule={each}" for each in ("less-to-less-equal", "floor-grid-size", "drop-clamp"))
    audit(RELU, "--solution", write(tmp_path, "solution.py", solution), *rules, out=tmp_path / "run")
    mutants = cli_json("mutants", tmp_path / "run")
    crashes = " ".join(each["detail"] for each in mutants if each["status"] == "crashing")
    assert "timed out" in crashes
    assert "killed by floating point exception" in crashes
    assert next(each["status"] for each in mutants if each["rule"] == "drop-clamp") == "witnessed"


def test_a_sample_is_the_same_mutants_every_time(small_run, tmp_path):
    audit("relu", "--sample", 4, out=tmp_path)
    whole = sorted(each["id"] for each in cli_json("mutants", small_run) if each["problem"] == "relu")
    assert sorted(each["id"] for each in cli_json("mutants", tmp_path)) == whole[:4]


def test_a_problem_of_many_gigabytes_is_shrunk_and_says_so(tmp_path):
    problem = write(tmp_path, "é huge.py", problem_source("x.relu()", sizes="rows, columns = 2**20, 2**20"))
    done = audit(problem, "--solution", RELU_SOLUTION, "--sample", 2, out=tmp_path / "run")
    assert "é huge was shrunk to fit the emulator: rows=" in done.stdout


def test_one_bad_problem_in_a_folder_costs_only_itself(tmp_path):
    for folder in ("level1", "solutions"):
        (tmp_path / folder).mkdir()
    for number, source in ((1, "import no_such_module"), (2, RELU.read_text())):
        write(tmp_path / "level1", f"{number}_x.py", source)
        shutil.copy(RELU_SOLUTION, tmp_path / f"solutions/level_1_problem_{number}_sample_0_kernel.py")
    arguments = tmp_path / "level1", "--solution", tmp_path / "solutions", "--sample", 2, "--out", tmp_path / "run"
    score = cli_json("audit", *arguments, "--device", "cpu")
    assert score["counts"]["generated"] == 2
    assert "no_such_module" in score["refused"]["level1/1_x"]


# Its constructor reads a value, so that no smaller size can be tried without data.
TIED_TO_ITS_SIZE = problem_source("x.view(4096, 4096)", init="torch.ones(1).item()", sizes="rows, columns = 4096, 4096")


@pytest.mark.parametrize(
    ("problem", "solution", "code", "message"),
    [
        (None, RELU_SOLUTION, 2, "does not exist"),
        (RELU, None, 2, "does not exist"),
        (RELU_SOLUTION, RELU, 2, "swapped"),
        ("x = 1", RELU_SOLUTION, 2, "does not define Model"),
        ("def f(:", RELU_SOLUTION, 2, "at line 1: SyntaxError"),
        (problem_source("x.view(7, 7)"), RELU_SOLUTION, 2, "raised in forward(), at line 11"),
        (TIED_TO_ITS_SIZE, RELU_SOLUTION, 2, "not at its stated sizes"),
        (problem_source("x", "torch.rand(rows * columns, len(str(2**999)) ** 4)"), RELU_SOLUTION, 3, "too large"),
        ("import torch\nhuge = torch.ones(2**36)\n", RELU_SOLUTION, 3, "too large for this machine"),
        (RELU, bundled.SOLUTIONS / "row_sum.py", 3, "has shape [16], and the problem's has [16, 1024]"),
        (RELU, bundled.SOLUTIONS / "matmul.py", 3, "missing 1 required positional argument"),
        (RELU, bundled.SOLUTIONS / "gelu.py", 3, "not correct to begin with"),
        (RELU, "I could not solve this.", 3, "can't be imported"),
        (RELU, RELU.read_text().replace("Model", "ModelNew"), 3, "no CUDA kernel"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_bad_input_gets_one_message_and_its_exit_code(tmp_path, problem, solution, code, message):
    problem, solution = (
        write(tmp_path, name, given) if isinstance(given, str) else given or tmp_path / name
        for name, given in (("problem.py", problem), ("solution.py", solution))
    )
    done = audit(problem, "--solution", solution, out=tmp_path / "run", code=code)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_no_compiler_is_named_by_audit_and_by_doctor(tmp_path):
    environment = {**os.environ, "PATH": str(tmp_path), "CXX": ""}
    assert "apt install g++" in audit("relu", out=tmp_path / "run", env=environment, code=3).stderr
    found = {each["name"]: each["found"] for each in cli_json("doctor", env=environment)}
    assert (found["C++ compiler"], found["device cpu"], found["NVRTC"]) == (False, False, True)


def test_a_run_refuses_another_solution_for_a_problem_that_it_holds(small_run, tmp_path):
    other = write(tmp_path, "other.py", RELU_SOLUTION.read_text() + "# changed")
    assert "another --out" in audit(RELU, "--solution", other, out=small_run, code=2).stderr


@pytest.mark.parametrize("command", [["score"], ["audit", "relu", "--out"]])
@pytest.mark.parametrize(("damage", "message"), [("newer", "Upgrade"), ("cut", "can't be opened")])
def test_a_newer_or_damaged_run_is_refused_and_left_untouched(small_run, tmp_path, command, damage, message):
    file = Path(shutil.copy(small_run / FILENAME, tmp_path))
    if damage == "newer":
        with contextlib.closing(sqlite3.connect(file)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        file.write_bytes(file.read_bytes()[:9000])
    before = file.read_bytes()
    assert message in cli(*command, tmp_path, code=2).stderr
    assert file.read_bytes() == before
