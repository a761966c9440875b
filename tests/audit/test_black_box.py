"""`audit --checker`: a user's own harness, as a command."""

import shlex
import sys
import uuid

import pytest
from support import audit, cli, cli_json, processes_with

# It reads both files, notes each call, and passes what doesn't say that it is a mutant of one family of rules.
HARNESS = """
import pathlib, sys
problem, solution = (pathlib.Path(each).read_text() for each in sys.argv[1:3])
assert "class Model(" in problem and "class ModelNew(" in solution
with open(sys.argv[3], "a") as calls:
    print(solution.strip().splitlines()[-1], file=calls)
sys.exit("Deliberately wrong" in solution and "half" not in solution.strip().splitlines()[-1])
"""


def audit_with(checker, run, *options, **keywords):
    return audit("relu", "--checker", checker, *options, out=run, **keywords)


def test_it_confirms_each_original_then_scores_a_sample_and_resumes(own_run, tmp_path):
    harness, calls = tmp_path / "my harness; é.py", tmp_path / "calls"
    harness.write_text(HARNESS)
    command = f"{shlex.join([sys.executable, str(harness)])} {{problem}} {{solution}} {calls}"
    assert "Your checker missed" in audit_with(command, own_run, "--checker-sample", 3).stdout
    assert "Deliberately" not in calls.read_text().splitlines()[0]
    audit_with(command, own_run, "--checker-sample", 60)
    judged = [line for line in calls.read_text().splitlines() if "Deliberately" in line]
    assert len(judged) == len(set(judged)) == 60
    score = cli_json("score", own_run)["checkers"][command]
    assert (score["witnessed"], score["false_rejects"]) == (60, 0)
    assert set(score["survivors"]) == {line.split()[-2] for line in judged if "half" in line} != set()
    for name in (command, "checker"):
        assert [row["id"] for row in cli_json("mutants", own_run, "--missed-by", name)] == score["survivors"]
    assert score["interval"][0] < score["miss_rate"] < score["interval"][1]
    cli("score", own_run, "--fail-over", 0.001, code=1)
    cli("score", own_run, "--fail-over", 0.9)


@pytest.mark.parametrize("problem", ["relu", "mlp"])  # with its own solution, and with the library's
def test_a_checker_that_rejects_the_original_shows_its_output_before_any_audit(tmp_path, problem):
    command = "sh -c 'echo starting; echo no licence >&2; exit 4' {solution}"
    done = audit(problem, "--checker", command, out=tmp_path / "run", code=3)
    assert "status 4:\nstarting\nno licence" in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_checker_that_rejects_one_original_is_scored_on_the_others(own_run):
    command = "sh -c 'case $0 in *relu.py) exit 0;; esac; echo too slow; exit 1' {problem} {solution}"
    done = audit("row_sum", "relu", "--checker", command, "--checker-sample", 2, out=own_run)
    assert "row_sum. On it, it exited with status 1: too slow" in done.stderr
    score = cli_json("score", own_run)["checkers"][command]
    assert (score["miss_rate"], list(score["refused"])) == (1, ["row_sum"])


def test_a_checker_that_hangs_is_stopped_with_all_that_it_started(own_run):
    marker = uuid.uuid4().hex
    command = f"env MARKER={marker} sh -c 'sleep 99 & sleep 99' {{solution}}"
    assert "did not finish within 0.3 s" in audit_with(command, own_run, "--checker-timeout", 0.3, code=3).stderr
    assert not processes_with(marker)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("true", "{solution}"),
        ("", "{solution}"),
        ("no-such-harness {solution}", "not found"),
        ("true '{solution}", "quotes"),
    ],
)
def test_a_bad_command_is_refused_before_any_work(tmp_path, command, words):
    assert words in audit_with(command, tmp_path / "run", code=2).stderr
    assert not (tmp_path / "run").exists()
