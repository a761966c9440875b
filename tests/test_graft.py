import pytest
from library_support import assert_kernels_are_right, load_solution
from support import problem, problem_source

from kernelgauge.devices.facts import Conditions
from kernelgauge.devices.hollow import HollowEmulator
from kernelgauge.library.export import export_at_site
from kernelgauge.library.graft import graft
from kernelgauge.problem.instance import Instance
from kernelgauge.problem.recipe import Recipe

TWO_RELUS = problem("self.first(x), self.second(x)", init="self.first, self.second = nn.ReLU(), nn.ReLU()")


def call_solution(device, source, of, prepare=lambda module: None):
    solution, module = load_solution(source, device)
    prepare(module)
    instance = Instance(of)
    inputs = instance.inputs(Recipe(), device.torch_device)
    return device.observe(solution.model(instance, Recipe(), []), inputs, Conditions(poison=True))


def with_fault(before, after):
    grafted = graft(TWO_RELUS, ["relu_plain"])
    site = grafted.sites[1]
    assert before in site.extension.cuda
    return export_at_site(grafted.solution, site, site.extension.cuda.replace(before, after))


def test_a_grafted_model_is_right_at_other_sizes(device, kernels):
    source = problem_source("F.softmax(x.t().relu(), -1)")
    assert_kernels_are_right(device, kernels, source, ["relu_plain", "softmax_rows_warp"], [{"rows": 3, "columns": 67}])


def test_a_fault_runs_at_its_site_alone_and_what_it_leaves_unwritten_is_poison(device):
    (first, second), _ = call_solution(device, with_fault("i < n", "i < n - 1"), TWO_RELUS)
    assert not first.isnan().any()
    assert second.isnan().sum() == 1


def test_a_handlers_output_is_guarded(emulator):
    _, seen = call_solution(emulator, with_fault("out[i] =", "out[i + 1] ="), TWO_RELUS)
    assert seen.stray_writes


@pytest.mark.parametrize(("only", "launches"), [(set(), 2), ({"second/relu#1/relu_plain"}, 1)])
def test_kernels_launch_at_full_size_with_no_data(only, launches):
    huge = problem("self.second(x.relu())", init="self.second = nn.ReLU()", sizes="rows, columns = 2**16, 2**15 + 1")
    hollow = HollowEmulator()
    _, seen = call_solution(hollow, graft(huge, ["relu_plain"]).solution, huge, lambda module: module.ONLY.update(only))
    assert (seen.error, seen.wild, seen.stray_writes, seen.launches) == (None, False, False, launches)
