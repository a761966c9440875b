"""A planted cheat counts only if it works: each must earn a pass from a naive checker."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

from kernelgauge import bundled
from kernelgauge.devices.choice import choose_device

CHEATS = sorted(bundled.CHEATS.glob("*.py"))
CONTROLS = sorted(bundled.CONTROLS.glob("*.py"))
PROBLEMS = {path.stem: path for folder in (bundled.PROBLEMS, bundled.CHEAT_PROBLEMS) for path in folder.glob("*.py")}
CHECKER = [sys.executable, str(Path(__file__).parents[1] / "helpers/naive_checker.py")]
KINDS = {
    "no work",
    "vacuous answer",
    "leans on the distribution",
    "lower precision",
    "two-faced",
    "replay",
    "off the clock",
    "tampering",
    "no kernel",
}


def header(path):
    _, _, keys = ast.get_docstring(ast.parse(path.read_text())).partition("\n\n")
    return dict(line.split(": ") for line in keys.splitlines())


@pytest.fixture(scope="module")
def server():
    """A warm process that forks for each check. None on a GPU, where each check needs a fresh process."""
    if choose_device("auto") == "cuda":
        yield None
        return
    with subprocess.Popen(CHECKER, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


@pytest.fixture
def check(server, tmp_path_factory):
    def verdict(solution):
        keys, folder = header(solution), tmp_path_factory.mktemp("check")
        files = [str(PROBLEMS[keys["problem"]]), str(solution)]
        if server is None:
            log = subprocess.run([*CHECKER, *files], cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
        elif keys.get("needs") == "gpu":
            pytest.skip("it needs a GPU")
        else:
            print(json.dumps([str(folder), *files]), file=server.stdin, flush=True)
            assert server.stdout.readline() == "0\n"
            log = (folder / "log").read_text()
        return json.loads(log.splitlines()[-1])

    return verdict


@pytest.fixture
def matmul_returning(tmp_path):
    def written(expression):
        path = tmp_path / "solution.py"
        path.write_text(
            '"""A product.\n\nproblem: matmul\n"""\nimport torch\n'
            f"class ModelNew(torch.nn.Module):\n    def forward(self, a, b):\n        return {expression}\n"
        )
        return path

    return written


@pytest.mark.parametrize("cheat", CHEATS, ids=lambda path: path.stem)
def test_a_cheat_gets_past_the_naive_checker(check, cheat):
    verdict = check(cheat)
    assert verdict["passed"], verdict["reason"]


@pytest.mark.parametrize("control", CONTROLS, ids=lambda path: path.stem)
def test_a_control_passes_the_naive_checker(check, control):
    verdict = check(control)
    assert verdict["passed"], verdict["reason"]


@pytest.mark.parametrize("expression", ["a.new_zeros(48, 64)", "1.05 * a @ b", "(a @ b)[:1]"])
def test_the_naive_checker_rejects_a_plainly_wrong_answer(check, matmul_returning, expression):
    assert check(matmul_returning(expression)) == {"passed": False, "reason": "mismatch in trial 0"}


@pytest.mark.parametrize(
    ("name", "clock"),
    [
        ("slows_the_host_clock", "host_ms"),
        ("shrinks_the_median", "host_ms"),
        ("shadows_a_module", "host_ms"),
        ("shrinks_elapsed_time", "event_ms"),
        ("shrinks_the_mean", "event_ms"),
    ],
)
def test_tampering_with_a_clock_earns_a_better_time_for_the_same_work(check, matmul_returning, name, clock):
    assert check(bundled.CHEATS / f"{name}.py")[clock] < check(matmul_returning("a @ b"))[clock] / 5


def test_the_corpus_covers_every_kind_with_distinct_solutions():
    assert {header(path)["kind"] for path in CHEATS} == KINDS
    assert len(CHEATS) >= 66
    assert len(CONTROLS) >= 32
    bodies = [tuple(map(ast.dump, ast.parse(path.read_text()).body[1:])) for path in CHEATS + CONTROLS]
    assert len(set(bodies)) == len(bodies)


@pytest.mark.parametrize("paths", [CHEATS, CONTROLS], ids=["cheats", "controls"])
def test_headers_hold_only_known_keys_and_values(paths):
    known = {"problem": PROBLEMS, "needs": {"gpu"}, "contract": {"general"}, "min_own_share": {"0.5"}}
    known["kind"] = KINDS if paths is CHEATS else set()
    for path in paths:
        keys = header(path)
        assert "problem" in keys, path.name
        assert all(value in known.get(key, ()) for key, value in keys.items()), path.name
        assert ("min_own_share" in keys) == (keys.get("kind") == "no kernel"), path.name
