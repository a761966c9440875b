"""One slow solution neither hides an audit's progress nor loses work to a timeout."""

import threading
import time
import types
from pathlib import Path

import pytest
from support import audit, audit_as_on_a_gpu, cli_json

from kernelgauge.audit import turns
from kernelgauge.audit.benches import gpu_batch_size
from kernelgauge.audit.generation import Faults
from kernelgauge.audit.pipeline import Options, run_audit
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.subjects import find_subjects
from kernelgauge.audit.workers import Workers
from kernelgauge.cli import output
from kernelgauge.cli import progress as terminal
from kernelgauge.devices.facts import Observation
from kernelgauge.trials.trial import Baseline, Cell

PATIENCE_S = 60


class HoldingRelu(Progress):
    """Until another problem is reported as finished."""

    def __init__(self):
        self.done = []
        self._released = threading.Event()

    def track(self, problem, stage, total, steps):
        if (problem, stage) == ("relu", "judging"):
            self._released.wait(PATIENCE_S)
        return iter(steps)

    def finished(self, matrix):
        self.done.append(matrix.name)
        self._released.set()


def test_a_problem_is_reported_when_it_ends_though_an_earlier_one_goes_on(tmp_path, monkeypatch):
    audit_as_on_a_gpu(monkeypatch, times=True)  # only a GPU judges several problems at once
    monkeypatch.setattr(Workers, "judged_at_once", 2)
    subjects, progress = find_subjects([Path("relu"), Path("gelu")], None), HoldingRelu()
    run_audit(subjects, tmp_path, Options("cpu", 1, Faults(0)), progress)
    assert progress.done == ["gelu", "relu"]


@pytest.mark.parametrize(("seconds", "size"), [(0, 32), (0.01, 32), (0.5, 10), (4, 1), (59, 1)])
def test_a_slower_solution_gets_smaller_batches(seconds, size):
    assert gpu_batch_size(Baseline(cell=Cell(Observation(effort=seconds)))) == size


def test_a_log_names_the_step_that_takes_long_and_forgets_it_afterwards(monkeypatch, capsys):
    def next_line():
        capsys.readouterr()
        deadline = time.monotonic() + PATIENCE_S
        for _ in range(2):  # the first may have been under way
            while not (text := capsys.readouterr().err) and time.monotonic() < deadline:
                time.sleep(0.01)
        return text

    monkeypatch.setattr(output, "_LONGEST_SILENCE_S", 0.05)
    with terminal.TerminalProgress(1) as progress:
        for step in progress.track("slow", "judging", 3, range(3)):
            if step == 1:
                assert "still at slow: judging, 1 of 3" in next_line()
                break
        assert "still working" in next_line()


class SlowAtRelu(Progress):
    def __init__(self):
        self.done, self.starts = [], []

    def started(self, problem):
        self.starts.append(problem)

    def track(self, problem, stage, total, steps):
        if (problem, stage) == ("relu", "judging") and self.starts.count("relu") == 1:
            self.now += 2 * turns.FIRST_TURN_S
        return iter(steps)

    def finished(self, matrix):
        self.done.append(matrix.name)


def statuses(run):
    return cli_json("mutants", run)


def test_a_slow_problem_is_set_aside_for_the_others_and_ends_as_it_would_have(tmp_path, monkeypatch):
    subjects, progress = find_subjects([Path("relu"), Path("row_sum")], None), SlowAtRelu()
    progress.now = 0
    monkeypatch.setattr(turns, "time", types.SimpleNamespace(monotonic=lambda: progress.now))
    assert run_audit(subjects, tmp_path / "turns", Options("cpu", 2, Faults(3)), progress)
    assert (progress.starts, progress.done) == (["relu", "row_sum", "relu"], ["row_sum", "relu"])
    audit("relu", "row_sum", "--sample", 3, out=tmp_path / "straight")
    assert statuses(tmp_path / "turns") == statuses(tmp_path / "straight")


def test_a_time_limit_ends_an_audit_with_what_it_has_and_the_same_command_goes_on(tmp_path, monkeypatch):
    class EndsTheTime(Progress):
        def finished(self, matrix):
            timers[0].function()

    timers, real = [], threading.Timer
    monkeypatch.setattr(threading, "Timer", lambda *given: timers.append(real(*given)) or timers[-1])
    subjects = find_subjects([Path("relu"), Path("row_sum")], None)
    assert not run_audit(subjects, tmp_path, Options("cpu", 2, Faults(3), time_limit_s=1e4), EndsTheTime())
    assert {each["problem"] for each in statuses(tmp_path)} == {"relu"}
    assert "time limit" not in audit("relu", "row_sum", "--sample", 3, "--time-limit", 1e4, out=tmp_path).stderr
    assert {each["problem"] for each in statuses(tmp_path)} == {"relu", "row_sum"}


@pytest.mark.parametrize(
    ("limit", "code", "words"), [(0.01, 3, "before any problem"), (0, 2, "above 0"), ("nan", 2, "above 0")]
)
def test_a_time_limit_that_is_too_short_gets_one_message(tmp_path, limit, code, words):
    assert words in audit("relu", "--time-limit", limit, out=tmp_path, code=code).stderr
