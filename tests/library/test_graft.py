import ast
import builtins
import collections
from pathlib import Path

import pytest
import torch
from library_support import USUAL, assert_kernels_are_right, load_solution
from msgspec.structs import replace
from support import problem, problem_source

from kernelgauge import bundled, library
from kernelgauge.base.errors import InputError, UnsupportedError
from kernelgauge.devices.dry_run import DryRun
from kernelgauge.devices.facts import Conditions
from kernelgauge.formats.opening import open_workload
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.library.export import export_at_site
from kernelgauge.library.graft import graft
from kernelgauge.library.standalone import defined_names
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task

TWO_RELUS = problem("self.first(x), self.second(x)", init="self.first, self.second = nn.ReLU(), nn.ReLU()")


def call_solution(device, source, of, prepare=lambda module: None, sizes=None):
    solution, module = load_solution(source, device)
    prepare(module)
    workload = open_workload(of, sizes)
    inputs = workload.inputs(Recipe(), device.torch_device).args
    return device.observe(solution.model(workload, Recipe(), []), inputs, Conditions(poison=True))


def with_fault(before, after):
    grafted = graft(TWO_RELUS, ["relu_plain"])
    (extension,) = grafted.extensions
    assert before in extension.cuda
    faulty = replace(extension, cuda=extension.cuda.replace(before, after))
    return export_at_site(grafted.solution, grafted.sites[1].name, faulty)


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
    dry_run = DryRun()
    _, seen = call_solution(
        dry_run, graft(huge, ["relu_plain"]).solution, huge, lambda module: module.ONLY.update(only)
    )
    assert (seen.error, seen.unsafe, seen.stray_writes, seen.launches) == (None, False, False, launches)


def test_a_site_knows_its_layer_and_a_layer_called_twice_has_one():
    layers = "self.block = nn.Sequential(nn.Tanh(), nn.Sequential(nn.Hardswish()))"
    sites = graft(problem("self.block(self.block(x.abs())).abs_(), nn.SiLU()(x)", init=layers)).sites
    assert [(site.name, site.layer, site.depth) for site in sites] == [
        ("abs#1/abs_plain", "", 0),
        ("block.0/tanh#1/tanh_float4", "block.0", 0.25),
        ("block.1.0/hardswish#1/hardswish_float4", "block.1.0", 0.5),
        ("abs#2/abs_plain", "", 0.75),
        ("silu#1/silu_float4", "", 1),
    ]


def test_styles_spread_over_sites():
    sites = graft(problem("[x.relu() for _ in range(24)]")).sites
    assert {site.kernel for site in sites} == {"relu_plain", "relu_strided", "relu_float4"}


@pytest.mark.parametrize("forward", ["x.sum(1)", "x * x[0]", "x.softmax(0)"])
def test_a_site_holds_at_sizes_that_would_have_chosen_another_kernel(device, forward):
    stated = problem(forward, sizes="rows, columns = 8, 4096")
    grafted = graft(stated)
    (site,) = grafted.sites
    only_there = lambda module: module.ONLY.add(site.name)  # noqa: E731
    for sizes in ({"rows": 1, "columns": 5}, {"rows": 3, "columns": 1}):
        result, seen = call_solution(device, grafted.solution, stated, only_there, sizes)
        assert seen.launches == 1 and not result.isnan().any()


@pytest.mark.parametrize(
    ("forward", "jobs"),
    [("x.max(1)[0]", ["max"]), ("x.max(1)[1] * 1.0", ["argmax", "mul"]), ("x.max(1)", ["max", "argmax"])],
)
def test_a_result_that_is_never_read_gets_no_kernel(forward, jobs):
    assert [site.kernel.partition("_")[0] for site in graft(problem(forward)).sites] == jobs


def test_what_we_lack_or_decline_is_named_and_run_by_pytorch(device):
    stated = problem(
        "torch.cat([x.sin(), x.double().relu().float().flip(0), F.avg_pool2d(x[None], 1, 1, 0, False, True, 2)[0]]).abs()"
    )
    grafted = graft(stated)
    assert grafted.left_to_pytorch == [
        "sin: we have no kernel for it",
        "relu: our kernels take float32, and not float64",
        "avg_pool2d: it overrides the divisor",
    ]
    result, seen = call_solution(device, grafted.solution, stated)
    workload = open_workload(stated)
    assert seen.launches == 1
    assert torch.equal(result, workload.model(result.device)(*workload.inputs(Recipe(), result.device).args))


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (f"import no_such_package\n{problem_source('x')}", InputError, "No module named 'no_such_package'"),
        (problem_source("x + x.t()"), InputError, "raised in forward(), at line 11"),
        (problem_source("x.sum(2)"), InputError, "Dimension out of range"),
        (problem_source("x if x.sum() > 0 else -x"), UnsupportedError, "can't be traced without data"),
        (problem_source("x[x > 0]"), UnsupportedError, "can't be traced without data"),
    ],
)
def test_a_problem_that_cannot_be_grafted_says_why(source, error, words):
    with pytest.raises(error) as refusal:
        graft(Task("problem", source))
    assert words in str(refusal.value)


def test_a_constructor_may_read_values_and_a_problem_may_use_any_name(device, kernels):
    sizes = "rows, columns = 8, 64; sorted = tuple = packed = Runtime = 3"
    source = problem_source("x.relu() * self.gain * packed", init="self.gain = torch.ones(1).item()", sizes=sizes)
    assert_kernels_are_right(device, kernels, source, ["relu_plain", "mul_scalar_plain"])


def test_the_files_that_are_pasted_together_share_no_name():
    folder = Path(library.__file__).parent
    files = [
        *folder.glob("operators/*.py"),
        *(folder / f"{name}.py" for name in ("handlers", "loading", "runtime", "interception")),
    ]
    names = collections.Counter(name for file in files for name in defined_names(file.read_text()))
    assert not [name for name, count in names.items() if count > 1 or name in vars(builtins)]


@pytest.mark.parametrize("path", bundled.problems(), ids=lambda path: path.stem)
def test_a_bundled_problem_is_grafted_whole_into_a_file_that_needs_only_torch(path):
    grafted = graft(read_problem(path))
    assert grafted.sites and not grafted.left_to_pytorch
    imports = [node for node in ast.walk(ast.parse(grafted.solution)) if isinstance(node, (ast.Import, ast.ImportFrom))]
    assert not [line for line in map(ast.unparse, imports) if "kernelgauge" in line or "msgspec" in line]
    assert grafted.solution.count("#include <torch/extension.h>") == len({site.kernel for site in grafted.sites})


def test_a_network_is_right_end_to_end(device, kernels):
    source = (bundled.PROBLEMS / "residual_block.py").read_text()
    assert_kernels_are_right(device, kernels, source, ["relu_plain", "add_plain"], recipes=USUAL[:1])
