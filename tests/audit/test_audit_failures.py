"""What ends the audit of one problem, and what that does to the rest."""

from pathlib import Path

import pytest
from support import audit_as_on_a_gpu

from kernelgauge import bundled
from kernelgauge.audit.generation import Faults
from kernelgauge.audit.pipeline import Options, run_audit
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.subjects import find_subjects
from kernelgauge.base.errors import KernelgaugeError, UnsupportedError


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


def test_a_solution_that_might_hang_a_gpu_unchanged_is_not_audited_on_one(tmp_path, monkeypatch):
    audit_as_on_a_gpu(monkeypatch, contains_faults=False)
    stranded = "if (threadIdx.x < 31) __shfl_xor_sync(~0u, 0, 1);\n__syncthreads();\nif (i < count)"
    relu = (bundled.SOLUTIONS / "relu.py").read_text()
    (tmp_path / "relu.py").write_text(relu.replace("if (i < count)", stranded))
    subjects = find_subjects([Path("relu")], tmp_path / "relu.py")
    with pytest.raises(KernelgaugeError, match=r"Even unchanged, .* might hang one at a shuffle"):
        run_audit(subjects, tmp_path / "run", Options("cpu", 1, Faults(0)), Progress())
