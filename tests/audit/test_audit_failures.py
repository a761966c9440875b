"""What a failure of ours, after a problem was admitted, does to the rest of an audit."""

from pathlib import Path

import pytest

from kernelgauge.audit.generation import Faults
from kernelgauge.audit.pipeline import Options, run_audit
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.subjects import find_subjects
from kernelgauge.base.errors import UnsupportedError


class FailingOnRelu(Progress):
    def __init__(self):
        self.done = []

    def track(self, problem, stage, total, steps):
        if (problem, stage) == ("relu", "judging"):
            raise UnsupportedError("the device failed")
        return iter(steps)

    def finished(self, matrix):
        self.done.append(matrix.name)


def test_the_others_go_on_and_the_failed_one_is_not_called_finished(tmp_path):
    subjects, progress = find_subjects([Path("relu"), Path("gelu")], None), FailingOnRelu()
    with pytest.raises(UnsupportedError, match="the device failed"):
        run_audit(subjects, tmp_path, Options("cpu", 1, Faults(0)), progress)
    assert progress.done == ["gelu"]
