"""On a GPU, an audit puts memory around the tensors that PyTorch makes for a solution, and changes nothing else."""

import pytest
import torch
from support import problem_source

from kernelgauge.audit.bench.loaded import LoadedSubject
from kernelgauge.audit.bench.margins import Margins
from kernelgauge.devices.facts import Conditions
from kernelgauge.devices.guard_bands import Bands, lacks_bands
from kernelgauge.devices.guarding import Guarding
from kernelgauge.run.records import Subject
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import tensors_in
from kernelgauge.trials.trial import Trial

CPU = torch.device("cpu")
OPERATORS = {
    "one result": lambda x: x.t().exp(),
    "two results of two types": lambda x: x.max(1),
    "a view of a copy": lambda x: x.t().reshape(-1),
    "a product": lambda x: torch.einsum("ij,kj->ki", x, x),
    "parts of a result": lambda x: (x + 1).chunk(2),
    "an odd number of bytes": lambda x: x[0] > 0,
}
LOOKS_PAST_A_RESULT = """
import torch

class ModelNew(torch.nn.Module):
    def forward(self, x):
        y = x.abs()
        return y + y.as_strided([1], [1], y.storage_offset() + y.numel())
"""


def within_margins(function, x):
    with Margins(CPU):
        return function(x)


@pytest.fixture
def x():
    return torch.arange(-10.0, 10.0).view(4, 5)


@pytest.mark.parametrize("name", OPERATORS)
def test_a_result_keeps_its_values_and_strides_between_zeros(name, x):
    plain, moved = OPERATORS[name](x), within_margins(OPERATORS[name], x)
    assert type(moved) is type(plain)
    for before, after in zip(tensors_in(plain), tensors_in(moved), strict=True):
        assert (after.tolist(), after.stride(), after.dtype) == (before.tolist(), before.stride(), before.dtype)
        assert lacks_bands(before)
        assert not lacks_bands(after)
    first = tensors_in(moved)[0]
    assert not first.as_strided([1000], [1], first.storage_offset() - 1000).any()


def test_views_and_updates_in_place_still_share_their_memory(x):
    def model(x):
        y = x + 1
        y.T[0].zero_()
        y.reshape(-1)[1] = 7
        torch.add(x, 100, out=x)
        return y.relu_(), y, x.detach()

    updated, y, detached = within_margins(model, x)
    assert updated is y
    assert (y[:, 0].tolist(), y[0, 1], x[0, 0]) == ([0, 0, 0, 0], 7, 90)
    assert detached.data_ptr() == x.data_ptr()


def test_only_a_solutions_own_buffers_are_watched(x, emulator, monkeypatch):
    bands = Bands(CPU)
    monkeypatch.setattr(emulator, "guarded_bytes", bands.allocate)
    with Guarding(emulator):
        made, own = within_margins(lambda x: (x.exp(), torch.empty_like(x)), x)
    made.as_strided([21], [1]).fill_(1)
    assert not bands.were_written()
    bands.make_unwritten(own.untyped_storage())
    own.as_strided([21], [1]).fill_(1)
    assert bands.were_written()


def test_an_audit_on_a_gpu_finds_a_zero_just_past_a_result(device, kernels):
    if device.emulated:
        pytest.skip("needs a GPU: the emulator guards every tensor")
    subject = Subject(Task("problem", problem_source("x.abs()")), LOOKS_PAST_A_RESULT)
    cell = LoadedSubject(subject, device, kernels).run_original(Trial(Recipe("normal"), Conditions(poison=True)))
    assert (cell.observation.error, cell.comparisons[0].error_ulp) == (None, 0)
