"""SOL-ExecBench and flashinfer-bench: a function `run`, whose inputs and outputs a definition describes.

A call's arguments are the inputs and then a buffer for each output, which only some solutions take.
"""

import abc
import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import msgspec
import safetensors
import torch
from msgspec.structs import replace
from torch import Tensor

from kernelgauge.base.errors import InputError
from kernelgauge.formats.readers.definitions import Case, Definition, Given, TensorSpec, Tolerance
from kernelgauge.formats.workloads import named_draws, tolerances
from kernelgauge.formats.workloads.function import AsModel, require_entry
from kernelgauge.task.arguments import Argument
from kernelgauge.task.code import Solution
from kernelgauge.task.inputs import Inputs, Tree
from kernelgauge.task.recipe import Recipe, Sizes, resized
from kernelgauge.task.task import Task
from kernelgauge.task.workload import WEIGHTS_SEED, Scripted, Workload


class _DefinedWorkload(Workload):
    entry = "run"

    def __init__(self, task: Task, sizes: Sizes, home: torch.device) -> None:
        super().__init__(task, sizes, home)
        self._run = require_entry(self._module, "run", f"The `reference` of {task.name}")
        self._definition = definition = msgspec.json.decode(task.facts, type=Definition)
        self._case = msgspec.json.decode(self.listed.facts, type=Case)
        self.stored = [name for name, each in self._case.inputs.items() if each.type == "safetensors"]
        self._buffers = [f"{name}{' (output)' * (name in definition.inputs)}" for name in definition.outputs]
        axes = {name: each.value for name, each in definition.axes.items() if each.value is not None}
        self._axes = axes = axes | self._case.axes | self._bound
        with self.blamed("in its axes"):
            for name, each in definition.axes.items():
                axes.update({name: int(eval(each.expression, {}, axes))} if each.expression else {})
            for constraint in (definition.constraints or []) if resized(sizes) else []:
                with contextlib.suppress(NameError):  # it is about an input's values
                    if not eval(constraint, {}, axes):
                        raise ValueError(f"they break the constraint {constraint}")

    def _draw(self, recipe: Recipe) -> Tree:
        definition, given = self._definition, self._case.inputs
        values: dict[str, Any] = {name: each.value for name, each in given.items() if each.type == "scalar"}
        if any(each.type == "custom" for each in given.values()):
            make = require_entry(self._module, self.task.getter, f"The `reference` of {self.task.name}")
            custom = make(self._axes | values, torch.get_default_device())
            values |= {name: custom[name] for name, each in given.items() if each.type == "custom"}
        values |= {name: self._stored(name, each) for name, each in given.items() if each.type == "safetensors"}
        inputs = [values[name] if name in values else self._random(name, recipe) for name in definition.inputs]
        outputs = [torch.empty(self._shape(each), dtype=_dtype(each)) for each in definition.outputs.values()]
        return Tree([*inputs, *outputs], {}, [*definition.inputs, *self._buffers])

    def _shape(self, spec: TensorSpec) -> list[int]:
        return [self._axes[axis] if axis in self._axes else int(axis) for axis in map(str, spec.shape or ())]

    def _random(self, name: str, recipe: Recipe) -> Any:
        spec = self._definition.inputs[name]
        values = named_draws.by_type(self._shape(spec), _dtype(spec))
        if spec.shape is None:
            return 1 if values.is_meta else values.item()
        return values.softmax(-1) if (self._definition.op_type, name) == ("sampling", "probs") else values

    def _stored(self, name: str, given: Given) -> Tensor:
        spec = self._definition.inputs[name]
        with safetensors.safe_open(given.path, "pt") as file:
            values: Tensor = file.get_tensor(given.tensor_key)
        if (list(values.shape), values.dtype) != (self._shape(spec), _dtype(spec)):
            found, wanted = f"{values.dtype} {list(values.shape)}", f"{_dtype(spec)} {self._shape(spec)}"
            raise InputError(f"{given.path} holds {name} as {found}, and {self.task.name} defines it as {wanted}.")
        return values.to(torch.get_default_device(), copy=True)

    def model(self, device: torch.device, seed: int = WEIGHTS_SEED, *, drawn_there: bool = False) -> torch.nn.Module:
        run, count, outputs = self._run, len(self._definition.inputs), list(self._definition.outputs)

        def reference(*arguments: Any) -> list[Tensor]:
            pairs = zip(_in_order(run(*arguments[:count]), outputs), arguments[count:], strict=True)
            return [torch.as_tensor(each, device=like.device).to(like.dtype) for each, like in pairs]

        return AsModel(reference)

    def entry_in(self, module: object, code: Solution) -> Callable[..., Any] | None:
        if not (function := super().entry_in(module, code)):
            return None
        count, takes_outputs = len(self._definition.inputs), code.takes_outputs
        with contextlib.suppress(ValueError):
            parameters = inspect.signature(function).parameters.values() if takes_outputs is None else ()
            takes_outputs = takes_outputs or sum(each.default is each.empty for each in parameters) > count
        call = _filling if takes_outputs else _returning
        return functools.partial(call, function, count, list(self._definition.outputs))

    def construct(self, entry: Callable[..., Any], seed: int) -> torch.nn.Module:
        return AsModel(entry)

    def in_a_script(self, solution: Solution, seed: int) -> Scripted:
        shape = f"{len(self._definition.inputs)}, {list(self._definition.outputs)}"
        entry = f"attrgetter({solution.entry or self.entry!r})(solution)"
        return Scripted(
            f"by_position(problem.run, {shape}, False)", f"by_position({entry}, {shape}, {solution.takes_outputs})"
        )

    def complaint(self, inputs: Inputs, got: list[Tensor], expected: list[Tensor]) -> str | None:
        triples = zip(self._definition.outputs, got, expected, strict=True)
        return next((f"in {name}, {words}" for name, *pair in triples if (words := self._complaint_of(*pair))), "")

    @abc.abstractmethod
    def _complaint_of(self, got: Tensor, expected: Tensor) -> str: ...


class FlashInferWorkload(_DefinedWorkload):
    def complaint(self, inputs: Inputs, got: list[Tensor], expected: list[Tensor]) -> str | None:
        """It has further checks for some types of operator, which are not modelled."""
        is_special = self._definition.op_type in ("sampling", "dsa_paged") or "moe_fp8_block_scale" in self.task.name
        return None if is_special else super().complaint(inputs, got, expected)

    def _complaint_of(self, got: Tensor, expected: Tensor) -> str:
        if not tolerances.is_finite(got):
            return "it holds NaN or an infinity"
        count, worst = tolerances.beyond(got, expected, lambda _, size: (1e-2 * (size + 1e-8)).clamp(min=1e-2))
        allowed = 0.05 * got.numel() * (self._definition.op_type == "moe")
        return tolerances.describe(count, worst, got.numel(), "both atol and rtol of 0.01") * (count > allowed)


class SolExecBenchWorkload(_DefinedWorkload):
    def _random(self, name: str, recipe: Recipe) -> Any:
        spec = self._definition.inputs[name]
        if spec.shape is not None and (dtype := _dtype(spec)).is_floating_point and dtype.itemsize > 1:
            values = named_draws.by_name(
                name, self._shape(spec), spec.description or "", as_stated=recipe.has_own_values
            )
            if values is not None:
                return values.clamp(min=max(torch.finfo(dtype).min, torch.finfo(values.dtype).min)).to(dtype)
        return super()._random(name, recipe)

    def amended(self, seen: Argument) -> Argument:
        """Its outputs start as zeros, and a solution may add to them."""
        return replace(seen, poisoned=False) if seen.name in self._buffers else seen

    def _complaint_of(self, got: Tensor, expected: Tensor) -> str:
        limit = self._case.tolerance or Tolerance()
        if limit.allow_negative_inf:
            kept = ~(got.float().isneginf() & expected.float().isneginf())
            got, expected = got[kept], expected[kept]
        if not (tolerances.is_finite(got) and tolerances.is_finite(expected)):
            return "it or the reference's holds NaN or an infinity"
        if expected.bool().any() and not got.bool().any():
            return "it is all zeros"
        count, worst = tolerances.beyond(got, expected, lambda _, size: limit.max_atol + limit.max_rtol * size)
        fails = 1 - count / max(1, got.numel()) < limit.required_matched_ratio
        fails |= limit.max_error_cap is not None and worst > limit.max_error_cap
        return (
            tolerances.describe(count, worst, got.numel(), f"atol {limit.max_atol:g} and rtol {limit.max_rtol:g}")
            * fails
        )


def _dtype(spec: TensorSpec) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, "float4_e2m1fn_x2" if spec.dtype.startswith("float4") else spec.dtype)
    return dtype


def _in_order(result: Any, outputs: list[str]) -> Any:
    if isinstance(result, dict):
        return [result.get(name) for name in outputs]
    return result if isinstance(result, (list, tuple)) else [result]


def _returning(function: Callable[..., Any], count: int, outputs: list[str], *arguments: Any) -> Any:
    return _in_order(function(*arguments[:count]), outputs)


def _filling(function: Callable[..., Any], count: int, outputs: list[str], *arguments: Any) -> Any:
    function(*arguments)
    return arguments[count:]
