"""Hold a grafted model to the oracle's bound."""

import functools
import itertools
import sys

import pytest
import torch
from msgspec.structs import replace

from kernelgauge.devices.facts import FORWARD_ORDER, REVERSE_ORDER, Conditions
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.library.catalogue import written_places
from kernelgauge.library.graft import graft
from kernelgauge.oracle.case import make_case
from kernelgauge.oracle.facts import Legality
from kernelgauge.oracle.reference import FORWARD_SEED, InvalidInput, Reference
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import tensors_in
from kernelgauge.task.workload import seed_everything

ORDERS = (FORWARD_ORDER, REVERSE_ORDER, 7)
# One for each order. The last makes every value negative, which shows a padding or a start of zero.
USUAL = (Recipe("normal", scale=4, other_weights=True), Recipe(), Recipe(scale=-1, offset=-1))


def every_third_by_default(cases):
    """Each case compiles kernels that seldom change. `make test-all` runs the rest."""
    return [pytest.param(each, marks=[pytest.mark.thorough] * bool(place % 3)) for place, each in enumerate(cases)]


def load_solution(source, device):
    """The solution, and its module."""
    return LoadedSolution(source, device), sys.modules["solution"]


def writing_only_where_known(runtime):
    """An audit replays a launch on the buffers that it only read, so it must know which those are."""
    launch = runtime.launch

    def checked(entry, arguments):
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            written = [arguments[i].untyped_storage() for i in written_places(runtime.sources[entry.kernel])]
            read = [e.untyped_storage() for e in tensors_in(arguments) if e.untyped_storage() not in written]
            used = [e for e in tensors_in(arguments) if e.untyped_storage() in read and not e.isnan().all()]
            before = [each.clone() for each in used]
        launch(entry, arguments)
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            for old, new in zip(before, used, strict=True):
                assert torch.allclose(old, new, 0, 0, equal_nan=True), f"{entry.kernel} changed an input"

    return checked


def assert_kernels_are_right(device, kernels, source, forced=(), sizes=(), recipes=USUAL):
    """Graft the problem with the `forced` kernels, and run it under poison and guard bands, in each thread order.

    It runs on `recipes` at its stated sizes, and on the usual ones at each of `sizes`: rewritten constants, such as
    {"rows": 3, "columns": 67}. Nothing may be left to PyTorch at any of them. Returns the graft.
    """
    problem = Task("problem", source)
    grafted = graft(problem, forced)
    assert not grafted.left_to_pytorch
    assert set(forced) <= {site.kernel for site in grafted.sites}
    solution, module = load_solution(grafted.solution, device)
    assert {each.extension for each in solution.load_inline.loaded} == set(grafted.extensions)
    references = {}
    module._RUNTIME.launch = writing_only_where_known(module._RUNTIME)
    for each, kinds in [({}, recipes), *((each, USUAL) for each in sizes)]:
        judged = 0
        for seed, (kind, order) in enumerate(zip(kinds, itertools.cycle(ORDERS))):
            recipe = replace(kind, sizes=each, seed=seed)
            key = (str(each), recipe.other_weights and seed + 1)
            reference = references[key] = references.get(key) or Reference(problem, recipe, device.torch_device)
            try:
                case = make_case(reference, recipe, kernels, Legality(one_pass_variance=False))
                bounds = case.bounds
            except InvalidInput:
                continue
            model = solution.model(reference.workload, recipe, reference.constant_parameters)
            seed_everything(FORWARD_SEED)
            left, seen = device.watch(functools.partial(_call, device, model, case.call), Conditions(True, order))
            where = f"{[site.kernel for site in grafted.sites]} on {recipe.describe()}, order {order}"
            assert not (seen.error or seen.stray_writes or seen.unsafe), (where, seen)
            assert seen.launches >= len(grafted.sites) and not module._RUNTIME.left_to_pytorch, where
            for index, (bound, found) in enumerate(zip(bounds, case.compare(case.arrange(left)), strict=True)):
                assert bound.admits(found), f"output {index} of {where}: {found} is past {bound}"
            judged += 1
        assert judged, f"no input is valid at {each}"
    return grafted


def _call(device, model, call):
    on_copies = call.on(lambda inputs: inputs.copied(device.guarded_copy))
    with device.solution_scope():
        return on_copies.make(model)
