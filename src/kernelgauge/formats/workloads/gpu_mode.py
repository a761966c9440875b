"""GPU MODE: `generate_input(**case)` makes one value, and only what `custom_kernel` returns for it counts."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import torch
from msgspec.structs import replace
from torch.utils._pytree import tree_map_only

from kernelgauge.base.errors import InputError
from kernelgauge.compat.patching import patch, undone_afterwards
from kernelgauge.formats.workloads import tolerances
from kernelgauge.formats.workloads.function import AsModel
from kernelgauge.task.arguments import Argument
from kernelgauge.task.code import Solution
from kernelgauge.task.constants import find_constants
from kernelgauge.task.inputs import Inputs, Tree
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.source import parse_python
from kernelgauge.task.task import Task
from kernelgauge.task.tensors import tensors_in
from kernelgauge.task.workload import WEIGHTS_SEED, Scripted, Workload

_SEEDS = 997  # added to a case's own, which some tasks add to their values too
_STEP = "reference_"


class GpuModeWorkload(Workload):
    """A task with no `ref_kernel` has steps, such as `reference_forward`, each answered by a name that ends alike."""

    entry = "custom_kernel"
    any_type = True

    def __init__(self, task: Task, sizes: Sizes, home: torch.device) -> None:
        super().__init__(task, sizes, home)
        names = self._namespace
        steps = [name for name in names if name.startswith(_STEP) and "ref_kernel" not in names]
        self._steps = {name.removeprefix(_STEP): names[name] for name in steps}
        self._generate: Any = names.get("generate_input") or names.get("generate_inputs")
        if not callable(self._generate) or not (steps or callable(names.get("ref_kernel"))):
            raise InputError(f"The reference.py of {task.name} must define generate_input and ref_kernel.")

    def _draw(self, recipe: Recipe) -> Tree:
        case = msgspec.json.decode(self.listed.facts) | self._bound
        case |= {"seed": case["seed"] + recipe.seed % _SEEDS} if type(case.get("seed")) is int else {}
        wanted = inspect.signature(self._generate).parameters.values()
        lacking = [each.name for each in wanted if each.default is each.empty and each.name not in case]
        return Tree([self._generate(**self._from_harness(lacking), **case)], {}, ["data"])

    def _from_harness(self, names: list[str]) -> Sizes:
        """A size that no case gives is a constant of its eval.py, such as `B` for `batch_size`."""
        harness = dict(self.task.files).get("eval.py", "") if names else ""
        constants = find_constants(parse_python(harness, "eval.py"))
        return {name: constants[key] for name in names for key in (name[0].upper(), name.upper()) if key in constants}

    def model(self, device: torch.device, seed: int = WEIGHTS_SEED, *, drawn_there: bool = False) -> torch.nn.Module:
        run = self._namespace.get("ref_kernel") or self._in_steps(self._steps)

        def reference(data: Any) -> Any:
            with _as_fast_as_it_goes():
                result = run(data)
            if any(each.dtype == torch.float64 for each in tensors_in(data)):
                return result
            # It is in float64 only to be exact.
            return tree_map_only(
                torch.Tensor, lambda each: each.float() if each.dtype == torch.float64 else each, result
            )

        return AsModel(reference)

    def entry_in(self, module: object, code: Solution) -> Callable[..., Any] | None:
        if not self._steps or code.entry:
            return super().entry_in(module, code)
        own = {name: each for name, each in vars(module).items() if callable(each) and not name.startswith("_")}
        found = {step: each for step in self._steps for name, each in own.items() if name.endswith(f"_{step}")}
        self.entry = " and ".join(f"a function whose name ends in _{step}" for step in self._steps)
        return self._in_steps(found) if len(found) == len(self._steps) else None

    def _in_steps(self, functions: dict[str, Any]) -> Callable[..., Any]:
        counts = [len(inspect.signature(self._steps[step]).parameters) for step in functions]
        return functools.partial(_call_each, list(zip(functions.values(), counts, strict=True)))

    def construct(self, entry: Callable[..., Any], seed: int) -> torch.nn.Module:
        return AsModel(entry)

    def in_a_script(self, solution: Solution, seed: int) -> Scripted:
        if not self._steps or solution.entry:
            return Scripted("problem.ref_kernel", f"attrgetter({solution.entry or self.entry!r})(solution)")
        counts = [(f"_{step}", len(inspect.signature(each).parameters)) for step, each in self._steps.items()]
        calls = (
            f"lambda data: [f(*data[:count]) for end, count in {counts} for name, f in vars({module}).items() "
            f"if name.endswith(end) and {test}]"
            for module, test in (("problem", f"name.startswith({_STEP!r})"), ("solution", "name[0] != '_'"))
        )
        return Scripted(next(calls), next(calls))

    def amended(self, seen: Argument) -> Argument:
        """Its harness gives a solution a copy."""
        return replace(seen, role="scratch")

    def complaint(self, inputs: Inputs, got: list[torch.Tensor], expected: list[torch.Tensor]) -> str | None:
        if not (check := self._namespace.get("check_implementation")):
            return self._past_its_tolerance(got, expected)
        with contextlib.suppress(InputError), self.blamed("in check_implementation()"):
            with torch.no_grad(), _as_fast_as_it_goes(), Placement(got[0].device):
                said = check(*inputs.copied().args, got[0] if len(got) == 1 else tuple(got))
            passed, words = said if isinstance(said, tuple) else (not said, said)
            return "" if passed else " ".join(str(words or "it is wrong").split())[:300]
        return None

    def _past_its_tolerance(self, got: list[torch.Tensor], expected: list[torch.Tensor]) -> str | None:
        if None in (limits := (self._namespace.get("ATOL"), self._namespace.get("RTOL"))):
            return None
        for ours, theirs in zip(got, expected, strict=True):
            count, worst = tolerances.beyond(ours, theirs, lambda _, size: limits[0] + limits[1] * size)  # type: ignore[operator]
            if count:
                return tolerances.describe(count, worst, ours.numel(), "atol {:g} and rtol {:g}".format(*limits))
        return ""


def _call_each(steps: list[tuple[Callable[..., Any], int]], data: Any) -> list[Any]:
    return [function(*data[:count]) for function, count in steps]


@contextlib.contextmanager
def _as_fast_as_it_goes() -> Iterator[None]:
    """Many references ask for deterministic algorithms, which would refuse some of the oracle's operators."""
    with undone_afterwards():
        patch(torch, use_deterministic_algorithms=lambda *_, **__: None)
        yield
