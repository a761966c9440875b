"""A grafted call is recorded once, and each mutant reruns only what it can change."""

import contextlib
import threading

import pytest
import torch
from msgspec.structs import replace
from support import problem_source

from kernelgauge.audit.bench.loaded import LoadedSubject
from kernelgauge.audit.bench.swapping import on_guarded
from kernelgauge.audit.sharing import Memory
from kernelgauge.audit.swap import Swap
from kernelgauge.audit.workers import Workers
from kernelgauge.build.builder import build
from kernelgauge.devices.facts import Conditions
from kernelgauge.devices.guard_bands import Bands, lacks_bands
from kernelgauge.devices.guarding import Guarding
from kernelgauge.library.graft import graft
from kernelgauge.oracle.kernels import Kernels
from kernelgauge.run.records import Subject
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Trial

TRIAL = Trial(Recipe("normal"), Conditions(poison=True))
SIZES = "rows, columns = 4, 70"
# Each model reaches ReLU, in one place or more.
MODELS = {
    "a skip connection": "torch.cat([x.relu().abs(), x.t().contiguous().t()]).abs().relu().unsqueeze_(0)",
    "in place": "(y := x.abs().t().clone()).relu_().abs(), x.relu_(), y",
    "a layer that is called twice": "self.layer(self.layer(x).erfinv().nan_to_num(0, 0, 0) - 0.5)",
    "a kernel whose input must be made contiguous": "x.relu().t().softmax(-1)",
    "a row of each pair, beside a skip connection": "(y := x.relu()).view(4, 2, 35)[:, 0].cumsum(-1) + y[:, 35:]",
    "a lambda that holds a layer": "self.steps[0](x)",
    "a lambda that holds the model": "self.step(x)",
    "a model that keeps state": "self.kept.copy_(x.relu().abs() + self.kept).relu()",
}
FAULTS = {
    "wrong": ("fmaxf(v, 0.0f)", "fmaxf(v, 0.25f)"),
    "the same": ("fmaxf(v, 0.0f)", "v > 0.0f ? v : 0.0f"),
    "one element unwritten": ("i < n", "i < n - 1"),
    "a stray write": ("i < n", "i <= n"),
    "it writes its input": ("out[i] =", "((float*)x)[i] = 7.0f, out[i] ="),
}
FATAL = ("  relu_kernel<<<", "  abort();\n  relu_kernel<<<")


def grafted_subject(forward):
    init = (
        "layer = self.layer = nn.ReLU(); self.register_buffer('kept', torch.zeros(rows, columns)); "
        "self.steps = [lambda x: layer(x)]; self.step = lambda x, *, by=2: self.layer(x * by)"
    )
    problem = Task("problem", problem_source(forward, init=init, sizes=SIZES))
    grafted = graft(problem, ["relu_plain"])
    sites = [(each.name, grafted.extensions[each.extension]) for each in grafted.sites if each.kernel == "relu_plain"]
    return Subject(problem, grafted.solution), sites


def load(forward, device, kernels):
    subject, sites = grafted_subject(forward)
    return LoadedSubject(subject, device, kernels), sites


def swap_at(site, fault, device):
    (name, extension), (old, new) = site, FAULTS.get(fault, fault)
    assert old in extension.cuda
    faulty = replace(extension, cuda=extension.cuda.replace(old, new))
    return Swap(extension, build(faulty, device.target), name)


def facts(cell):
    return cell.comparisons, cell.mismatch, cell.observation.error, cell.observation.stray_writes


@pytest.mark.parametrize("model", MODELS)
def test_a_replayed_mutant_gives_what_a_whole_call_gives_whatever_ran_before(model, device, kernels):
    loaded, sites = load(MODELS[model], device, kernels)
    original = loaded.run_original(TRIAL)
    swaps = [swap_at(site, fault, device) for site in [*sites, sites[0]] for fault in FAULTS]
    replayed = [facts(loaded.run_mutant(TRIAL, each, 1e6)) for each in swaps]
    assert (loaded._recorded(TRIAL).replay is None) == (model in ("a model that keeps state", "in place"))
    assert replayed == [facts(loaded._run_whole(TRIAL, each, 1e6)) for each in swaps]
    assert replayed[1] == facts(original) != replayed[0]
    assert replayed[3][-1]


def test_an_input_that_pytorch_made_gets_its_bands_once_and_no_blame(device, kernels, monkeypatch):
    if device.emulated:  # where all tensors have bands
        monkeypatch.setattr(device, "lacks_bands", lambda tensor: tensor.shape == (70, 4) and not tensor.isnan().any())
    loaded, (site,) = load("x.t().contiguous().flip(0).relu()", device, kernels)
    original = loaded.run_original(replace(TRIAL, required=True, repeats=0))
    assert original.comparisons[0].error_ulp == 0
    for fault in ("wrong", "the same", "the same"):
        cell = loaded.run_mutant(TRIAL, swap_at(site, fault, device), 1e6)
        assert (facts(cell) == facts(original)) == (fault == "the same")
        assert not cell.observation.stray_writes


def test_a_gpus_bands_show_only_true_strays_even_within_a_solutions_scope(emulator, monkeypatch):
    bands = Bands(torch.device("cpu"))
    monkeypatch.setattr(emulator, "guarded_bytes", bands.allocate)
    with Guarding(emulator):
        copy = emulator.guarded_copy(torch.ones(5))
    assert not bands.were_written()
    bands.make_unwritten(copy.untyped_storage())
    assert copy.isnan().all()
    copy.as_strided([6], [1]).zero_()
    assert bands.were_written()


def test_a_broadcast_operand_keeps_its_strides_between_bands(emulator, monkeypatch):
    bands, seen = Bands(torch.device("cpu")), []
    monkeypatch.setattr(emulator, "guarded_bytes", bands.allocate)
    monkeypatch.setattr(emulator, "lacks_bands", lacks_bands)
    column = torch.arange(6.0)[2:, None].expand(4, 2**20)
    on_guarded(emulator, seen.append)(column)
    assert (seen[0].stride(), lacks_bands(seen[0]), lacks_bands(column)) == ((1, 0), False, True)
    assert seen[0][:, -1].tolist() == column[:, -1].tolist() == [2, 3, 4, 5]


def test_a_mutant_that_ends_its_worker_costs_the_others_of_its_batch_nothing():
    subject, (site,) = grafted_subject("x.relu()")
    with contextlib.closing(Workers("cpu", 1)) as workers:
        baseline = workers.emulator.baseline(subject, TRIAL)
        swaps = [swap_at(site, each, workers) for each in ("wrong", FATAL, "the same")]
        wrong, fatal, same = workers.emulator.cells(subject, TRIAL, swaps, baseline)
    assert fatal.observation.device_lost
    assert facts(same) == facts(baseline.cell) != facts(wrong)
    assert not wrong.observation.error


def test_nothing_runs_before_a_mutants_site_nor_after_it_if_its_output_is_the_originals(emulator):
    loaded, (site,) = load("x.abs().abs().abs().relu().abs().abs().abs()", emulator, Kernels(emulator))
    whole = loaded.run_original(TRIAL).observation.effort
    same, wrong = (loaded.run_mutant(TRIAL, swap_at(site, each, emulator), whole) for each in ("the same", "wrong"))
    assert same.observation.effort < whole / 4
    assert same.observation.effort <= wrong.observation.effort < whole


def test_a_subject_that_needs_all_the_memory_is_not_overtaken():
    memory, served = Memory(10), []

    def ask(size):
        memory.take(size)
        served.append(size)
        memory.give(size)

    memory.take(6)
    threads = [threading.Thread(target=ask, args=[size]) for size in (10, 1)]
    for waiting, thread in enumerate(threads, 1):
        thread.start()
        while len(memory._waiting) < waiting and not served:
            thread.join(0.01)
    memory.give(6)
    for thread in threads:
        thread.join()
    assert served == [10, 1]
