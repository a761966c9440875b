"""A search for witnesses that has neither the inputs of `check` nor its bound.

An input is the problem's own, with each float tensor changed in a way drawn at random, and kept near its own size.
It is a witness if the mutant is, twice, over 8 times as far from the float64 answer as the unmutated solution is.
"""

import functools
import math
import operator
import random

import torch

from kernelgauge.analysis.export import faulty_solution
from kernelgauge.audit.bench.models import Models
from kernelgauge.audit.bench.swapping import swapped
from kernelgauge.audit.bench.triton_mutants import TERMS, share_compiled_kernels
from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.devices.choice import open_device
from kernelgauge.devices.facts import Conditions
from kernelgauge.formats.opening import open_workload
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.results import Mismatch

FURTHER = 8
WORST_ORIGINAL = 0.05  # an input on which the solution itself errs by more says nothing


def along(x, axis, values):
    return values.to(x).view([-1 if each == axis else 1 for each in range(x.dim())])


def heavy_tails(x, axis):
    return x * (torch.randn_like(x).abs() + 0.1).rsqrt()


def uneven_gains(x, axis):
    return x * along(x, axis, 4 ** (2 * torch.rand(x.shape[axis]) - 1))


def in_order(x, axis):
    return x.sort(axis, descending=bool(torch.rand(()) < 0.5)).values


def one_quiet_stretch(x, axis):
    start, end = sorted(torch.randint(x.shape[axis] + 1, (2,)).tolist())
    x.narrow(axis, start, end - start).div_(64)
    return x


def signs_by_place(x, axis):
    return x.abs() * along(x, axis, torch.randn(x.shape[axis]).sign())


def alike_slices(x, axis):
    return x.narrow(axis, 0, 1) + x / 4


def random_walk(x, axis):
    return (x - x.mean()).cumsum(axis)


def unchanged(x, axis):
    return x


CHANGES = [heavy_tails, uneven_gains, in_order, one_quiet_stretch, signs_by_place, alike_slices, random_walk, unchanged]


def change(tensor, draws):
    """In place. One that has a single sign, such as a gate, stays within its own range. Returns what was done."""
    x, how = tensor.float().clone(), draws.choice(CHANGES)
    low, high, size = float(x.min()), float(x.max()), float(x.square().mean().sqrt())
    x = how(x, axis := draws.randrange(x.dim()))
    x *= size * 2 ** draws.uniform(-1, 1) / (float(x.square().mean().sqrt()) or 1)
    most = torch.finfo(tensor.dtype).max
    tensor.copy_(
        x.clamp_(-most, most) if low < 0 < high else x.abs_().mul_(math.copysign(1, low + high)).clamp_(low, high)
    )
    return f"{how.__name__} along axis {axis}"


def error_of(result, exact):
    difference = (result.double() - exact).abs_().nan_to_num_(math.inf)
    if not result.is_floating_point():
        return float(difference.max())
    rms = float(exact.square().mean().sqrt()) or 1
    return max(float(difference.div_(exact.abs() + rms).max()), torch.finfo(result.dtype).eps / 2)


class Search:
    def __init__(self, matrix, kind):
        share_compiled_kernels()
        self.matrix, self.task, self.device = matrix, matrix.audited.subject.problem, open_device(kind)
        self.original = self.load(matrix.audited.subject.solution)
        self.models = Models(self.task, self.original, self.device, grafted=False)
        self.load_mutant = functools.cache(lambda place: self.load(faulty_solution(matrix, matrix.mutants[place])))

    def load(self, solution):
        workload = open_workload(self.task, home=self.device.torch_device)
        return LoadedSolution(solution, self.device, workload=workload, terms=TERMS)

    def draw(self, turn):
        """At each workload in turn."""
        draws, workloads = random.Random(turn), [self.matrix.plan.sizes, *self.matrix.plan.workloads]
        self.recipe = Recipe(seed=draws.getrandbits(48), sizes=workloads[turn % len(workloads)])
        reference = self.models.reference(self.recipe)
        self.call, said = reference.draw(self.recipe).on(lambda inputs: inputs.copied()), [f"input {turn}"]
        for name, tensor in self.call.inputs.tensors.items():
            is_drawn = name in self.call.inputs.origins and tensor.is_floating_point()
            if is_drawn and tensor.dim() and 0 not in tensor.stride():
                said.append(f"{name}: {change(tensor, draws)}")
        self.exact, own = reference.run_exactly(self.call), reference.run(self.call)
        self.layout = list(own), reference.gaps, list(own.values()), self.call.any_type
        return "; ".join(said)

    def errors(self, solution, effort=None):
        """With what the device saw."""

        def work():
            call = self.call.on(lambda inputs: inputs.copied(self.device.guarded_copy))
            call.poison_destinations()
            with self.device.solution_scope():
                return call.make(model)

        model = self.models.fresh(self.recipe, None if solution is self.original else solution)
        solution.install()
        with swapped(solution, None, self.device) as images:
            left, seen = solution.watch(work, Tally(Conditions(poison=True), effort), images)
        try:
            if not seen.error:
                return [
                    error_of(*each) for each in zip(left.arranged(*self.layout), self.exact.values(), strict=True)
                ], seen
        except Mismatch:
            pass
        return [math.inf] * len(self.exact), seen

    def limits(self):
        """None if the input says nothing. Indices count only where the values that go with them hold no ties."""
        usual, seen = self.errors(self.original)
        floats = [each for each in self.layout[2] if each.is_floating_point()]
        has_ties = len(floats) < len(usual) and any((each.diff() == 0).any() for each in floats)
        pairs = zip(usual, self.layout[2], strict=True)
        limits = [math.inf if has_ties and not like.is_floating_point() else FURTHER * each for each, like in pairs]
        return limits if max(usual) <= WORST_ORIGINAL else None, seen.effort

    def shows_wrong(self, place, limits, effort):
        """Raises Harm, since a stray write may have spoilt the answers, and so would witness every later mutant."""
        try:
            errors, seen = self.errors(self.load_mutant(place), effort)
        except KernelgaugeError:  # it does not compile at this workload
            return False
        if seen.unsafe or seen.stray_writes:
            raise Harm
        is_wrong = any(map(operator.gt, errors, limits))
        if is_wrong and any(map(operator.gt, self.errors(self.original)[0], limits)):
            raise Harm
        return is_wrong


class Harm(Exception):
    pass


def find_witnesses(matrix, kind, ids, inputs):
    """For each mutant that has one, its witness. Then the mutant that ended the search by straying, if one did."""
    search, found = Search(matrix, kind), {}
    for turn in inputs:
        said, (limits, effort) = search.draw(turn), search.limits()
        for place, mutant in enumerate(matrix.mutants):
            if limits and mutant.id in ids and mutant.id not in found:
                try:
                    if all(search.shows_wrong(place, limits, effort) for _ in range(2)):
                        found[mutant.id] = said
                except Harm:
                    return found, (mutant.id, turn)
    return found, None
