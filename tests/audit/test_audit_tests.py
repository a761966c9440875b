"""`audit-tests`: a project's own pytest suite, audited in place."""

import difflib
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, audit, cli, cli_json

from kernelgauge.audit.generation import Faults
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.project import pipeline, sessions
from kernelgauge.audit.project.diffs import changed_lines, changes_in
from kernelgauge.audit.project.sources import find_sources
from kernelgauge.base.errors import InputError

pytest.importorskip("triton")

ROOT = Path(__file__).parents[2]
RULES = ["triton-factor-dropped", "triton-grid-rounded-down", "triton-term-dropped", "triton-where-swapped"]
RULES += ["add-to-subtract"]
OPTIONS = ["ops/leaky.py", "ops/activations.py", "ops/scale.py", *(f"--only-rule={each}" for each in RULES)]


def audit_tests(folder, *arguments, out="run", tests=("tests",), code=0):
    return cli(
        "audit-tests", *arguments, "--out", out, "--device", "cpu", "--jobs", 1, "--", *tests, cwd=folder, code=code
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def copy_of_project(parent):
    return shutil.copytree(FIXTURES / "project", parent / "projet été", ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """The project's folder, the run, what was printed, and the mutants by file and line."""
    folder = copy_of_project(tmp_path_factory.mktemp("own"))
    kernels = folder / "ops" / "leaky.py"
    kernels.write_bytes(b"\xef\xbb\xbf" + kernels.read_bytes().replace(b"\n", b"\r\n"))
    before, run = contents(folder), folder / ".." / "run"
    done = audit_tests(folder, *OPTIONS, out=run)
    assert contents(folder) == before
    return folder, run, done, {(row["file"], row["line"]): row for row in cli_json("mutants", run)}


def test_tests_that_fail_flake_or_skip_are_named_and_left_out(audited):
    _, run, done, _ = audited
    left_out = {test.rpartition("::")[2]: why for test, why in cli_json("score", run)["left_out"].items()}
    assert {test: why.partition(":")[0] for test, why in left_out.items()} == {
        "test_that_fails": "it fails",
        "test_that_is_flaky": "it is flaky",
        "test_that_is_skipped": "it is skipped",
    }
    assert all(test in done.stderr for test in left_out)


def test_each_survivor_has_its_place_its_reason_and_its_mend(audited):
    *_, done, rows = audited
    survivors = {place: row for place, row in rows.items() if row["survived"]}
    assert {place: row["survived"] for place, row in survivors.items()} == {
        ("ops/leaky.py", 23): "uncompared",
        ("ops/leaky.py", 36): "shape",
        ("ops/scale.cu", 6): "tolerance",
    }
    assert "`x.grad`" in survivors["ops/leaky.py", 23]["mend"]["words"]
    assert f"def {survivors['ops/leaky.py', 36]['mend']['test']}(monkeypatch, device):" in done.stdout
    mend = survivors["ops/scale.cu", 6]["mend"]
    assert mend["comparison"] == "tests/test_ops.py:29 for float32" and mend["tolerance"] < 0.002 / 2
    assert re.findall(r"^(\S+):(\d+): warning: ", done.stdout, re.MULTILINE) == [(f, str(n)) for f, n in survivors]
    assert "     6 -     y[i] = x[i] * 3.0f + 0.001f;" in done.stdout


def test_a_fault_in_a_kernel_or_in_its_helper_in_another_file_is_caught(audited):
    for place in (("ops/leaky.py", 15), ("ops/activations.py", 7)):
        row = audited[-1][place]
        assert (row["status"], row["survived"]) == ("witnessed", None)
        assert row["witness"]["input"].endswith("test_forward_and_backward")


def test_kernels_and_branches_that_no_test_runs_are_not_reached(audited):
    _, run, done, rows = audited
    unreached = {("ops/leaky.py", 14), ("ops/leaky.py", 28), ("ops/scale.cu", 8), ("ops/scale.cu", 12)}
    assert {place for place, row in rows.items() if row["not_reached"]} == unreached
    score = cli_json("score", run)
    assert score["not_reached"] == score["counts"]["unwitnessed"] == len(unreached)
    assert "no test launches unused_kernel" in done.stdout and "no test runs line 8 of scale_kernel" in done.stdout


def test_the_run_is_an_ordinary_one(audited, tmp_path):
    folder, run, _, rows = audited
    own = cli_json("score", run)["protocols"]["tests"]
    assert (own["missed"], own["witnessed"], own["undecided"]) == (3, 5, 0)
    assert len(cli_json("mutants", run, "--missed-by", "tests")) == 3
    cli("score", run, "--fail-over", 0.5, code=1)
    cli("score", run, "--fail-over", 0.6)
    assert "`tests`" in cli("score", run, "--protocol", "kernelbench", code=2).stderr
    assert "audit-tests" in audit("relu", out=run, code=2).stderr
    for suffix in ("html", "csv", "json"):
        cli("report", run, "--out", tmp_path / f"report.{suffix}")
    assert "Your test suite passes" in (tmp_path / "report.html").read_text()
    assert "one of a project's tests" in cli("reproduce", run, rows["ops/scale.cu", 6]["id"], code=2).stderr
    cli("pack", run, "--out", tmp_path / "run.kgrun")
    assert cli_json("score", tmp_path / "run.kgrun")["protocols"]["tests"] == own
    assert "ops/scale.cu:6: warning" in cli("mutants", tmp_path / "run.kgrun", "--missed-by", "tests").stdout
    cli("export", run, rows["ops/scale.cu", 6]["id"], "--out", tmp_path / "scale.cu")
    assert (tmp_path / "scale.cu").read_text() == (folder / "ops/scale.cu").read_text().replace("+ 0.001", "- 0.001")
    assert (
        "own file"
        in cli("export", run, rows["ops/scale.cu", 6]["id"], "--out", "ops/scale.cu", cwd=folder, code=2).stderr
    )


def test_sarif_has_a_warning_at_each_survivor_and_a_note_where_nothing_runs(audited, tmp_path):
    _, run, _, rows = audited
    cli("report", run, "--out", tmp_path / "out.sarif")
    (found,) = json.loads((tmp_path / "out.sarif").read_text())["runs"]
    places = {"warning": set(), "note": set()}
    for each in found["results"]:
        place = each["locations"][0]["physicalLocation"]
        places[each["level"]].add((place["artifactLocation"]["uri"], place["region"]["startLine"]))
    assert places["warning"] == {place for place, row in rows.items() if row["survived"]}
    assert places["note"] == {("ops/leaky.py", 14), ("ops/leaky.py", 27), ("ops/scale.cu", 8), ("ops/scale.cu", 12)}
    assert {each["ruleId"] for each in found["results"]} == {each["id"] for each in found["tool"]["driver"]["rules"]}


class Stopping(Progress):
    """As Ctrl-C does, after one mutant."""

    def track(self, problem, stage, total, steps):
        for step in steps:
            yield step
            if problem == "mutants":
                raise KeyboardInterrupt


def test_as_on_a_gpu_it_screens_resumes_and_agrees(audited, tmp_path, monkeypatch):
    """The worker's path for a GPU, with the emulator in the GPU's place."""
    folder, _, _, rows = audited
    monkeypatch.setattr(sessions, "_SESSION", "as_a_gpu")
    monkeypatch.chdir(folder)
    faults = Faults(only_rules=("triton-factor-dropped", "triton-where-swapped"))
    request = pipeline.Request(find_sources([Path("ops")]), ["tests", "-k", "Leaky"], "cpu", 1, faults)
    with pytest.raises(KeyboardInterrupt):
        pipeline.audit_tests(request, tmp_path, Stopping(), print)
    assert cli_json("score", tmp_path)["pending"] in (1, 2, 3)
    pipeline.audit_tests(request, tmp_path, Progress(), print)
    found = {(row["file"], row["line"]): row for row in cli_json("mutants", tmp_path)}
    assert len(found) == 4 and found == {place: rows[place] for place in found}


def test_in_diff_plants_only_in_changed_lines_and_an_edit_needs_another_run(tmp_path):
    folder = copy_of_project(tmp_path)
    old = (folder / "ops/leaky.py").read_text()
    lines = old.replace("values * slope(values)", "values").splitlines(True), old.splitlines(True)
    (folder / "change.diff").write_text("".join(difflib.unified_diff(*lines, "a/ops/leaky.py", "b/ops/leaky.py")))
    (folder / "empty.diff").touch()
    arguments, tests = ("ops", "--only-rule", "triton-factor-dropped", "--in-diff"), ("tests", "-k", "Leaky")
    audit_tests(folder, *arguments, "empty.diff", tests=tests)
    cli("score", folder / "run", "--fail-over", 0)
    audit_tests(folder, *arguments, "change.diff", tests=tests)
    assert [row["line"] for row in cli_json("mutants", folder / "run")] == [15]
    (folder / "ops/activations.py").write_text((folder / "ops/activations.py").read_text() + "# edited\n")
    assert "another --out" in audit_tests(folder, *arguments, "change.diff", tests=tests, code=2).stderr


def test_with_no_test_left_it_says_so_with_pytests_output(audited, tmp_path):
    said = audit_tests(audited[0], "ops", out=tmp_path, tests=("tests", "-k", "fails or nothing"), code=2).stderr
    assert "No test that passes launches a kernel" in said and re.search(r"^E .*assert tensor\(4.\) == 5", said, re.M)


def test_a_time_limit_that_comes_first_stops_the_workers(audited, tmp_path):
    assert "time limit" in audit_tests(audited[0], "ops", "--time-limit", 0.05, out=tmp_path, code=3).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["tests"], "no Triton or CUDA kernel"),
        (["missing.py"], "does not exist"),
        (["ops", "--in-diff", "pytest.ini"], "not a unified diff"),
        (["ops", "--time-limit", "0"], "above 0"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, arguments, words):
    assert words in audit_tests(FIXTURES / "project", *arguments, out=tmp_path / "run", code=2).stderr
    assert not (tmp_path / "run").exists()


LINES = st.lists(st.sampled_from(["a", "b", "", "++ b/x", "-- a/x", "@@ -1 +1 @@", "\\ c"]), max_size=12)


@given(LINES, LINES, st.integers(0, 3))
def test_a_diff_gives_exactly_the_lines_that_it_adds(old, new, context):
    diff = "\n".join(difflib.unified_diff(old, new, "a", "b", n=context, lineterm="")) + "\n"
    changes = [each for each in difflib.SequenceMatcher(None, old, new).get_opcodes() if each[0] != "equal"]
    expected = [
        one
        for _, _, _, first, end in changes
        for one in [(n + 1, new[n]) for n in range(first, end)] or [(first + 1, None)]
    ]
    assert [(number, text) for _, number, text in changes_in(diff)] == expected


def test_a_diff_from_gits_root_finds_a_quoted_name_and_a_stale_one_is_refused(tmp_path, monkeypatch):
    (folder := tmp_path / "é x").mkdir()
    (folder / "k.cu").write_text("__global__ void k() {}\n")
    monkeypatch.chdir(folder)
    head, sources = '+++ "b/\\303\\251 x/k.cu"\r\n@@ -0,0 +1 @@\r\n', find_sources([Path()])
    Path("d").write_text(f"{head}+__global__ void k() {{}}\r\n")
    assert changed_lines(Path("d"), sources) == {"k.cu": {1}}
    Path("d").write_text(f"{head}+something else\r\n")
    with pytest.raises(InputError, match="Write the diff again"):
        changed_lines(Path("d"), sources)


def test_the_manuals_example_runs_as_shown_and_its_suggested_tests_do_what_it_says(tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "norms", tmp_path / "norms")
    page, printed = (ROOT / "docs" / "audit-tests.md").read_text(), ""
    for line in re.findall(r"^kernelgauge ([^#\n]*)", page.partition("## In CI")[0], re.MULTILINE):
        command, *words = shlex.split(line)
        options = ["--device", "cpu", "--jobs", 1] * (command == "audit-tests")
        printed += cli(command, *options, *words, cwd=folder).stdout
    for shown in re.findall(r"```(?:text|python)\n(.*?)```", page, re.DOTALL):
        for line in shown.splitlines():
            assert line == "..." or "witness:" in line or line in printed.splitlines()

    # A copy of the tests, with those that are suggested, for the original and for one survivor of each.
    tests, suggested = (
        (folder / "tests/test_rms_norm.py").read_text(),
        cli_json("cover", folder / "runs/norms", "--budget", 2),
    )
    tests += "\n\n" + suggested["paste"]["tests/test_rms_norm.py"]
    (folder / "tests/test_rms_norm.py").write_text(tests)
    expected = set()
    for number, test in enumerate(suggested["tests"]):
        cli("export", folder / "runs/norms", test["catches"][0], "--out", folder / f"norms/faulty{number}.py")
        (folder / f"tests/test_faulty{number}.py").write_text(tests.replace("norms.rms_norm", f"norms.faulty{number}"))
        expected.add((f"tests/test_faulty{number}.py", test["name"]))
    command = [sys.executable, "-m", "pytest", "-p", "kernelgauge.pytest_plugin", "--emulate-gpu", "-rf", "--tb=no"]
    done = subprocess.run(
        [*command, "--disable-plugin-autoload", "-k", "not 64"], cwd=folder, capture_output=True, text=True
    )
    failed = set(re.findall(r"^FAILED (\S+)::(\S+)", done.stdout, re.MULTILINE))
    assert len(expected) == 2 and expected <= failed, done.stdout
    assert all("faulty" in file and "_with_" in name for file, name in failed)
