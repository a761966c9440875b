"""A definition in JSON with its workloads in JSON Lines, as SOL-ExecBench and flashinfer-bench keep them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kernelgauge.base import documents
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text
from kernelgauge.formats.readers.listing import as_facts, name_of, require_some
from kernelgauge.task.task import Listed, Task

MAX_WORKLOADS_BYTES = 64 * 2**20
_POINTER = b"version https://git-lfs"

TypeName = Literal[
    "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1", "float4_e2m1fn_x2",
    "int64", "int32", "int16", "int8", "uint8", "bool",
]  # fmt: skip


class Axis(Struct, omit_defaults=True):
    type: Literal["const", "var", "expr"]
    value: int | None = None
    expression: str | None = None

    def __post_init__(self) -> None:
        if (needed := {"const": "value", "expr": "expression"}.get(self.type)) and getattr(self, needed) is None:
            raise ValueError(f"Add the key `{needed}`")


class TensorSpec(Struct, omit_defaults=True):
    shape: list[str | int] | None  # None for a Python number
    dtype: TypeName
    description: str | None = None


class Definition(Struct, omit_defaults=True):
    name: str
    axes: dict[str, Axis]
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    reference: str
    op_type: str | None = None
    constraints: list[str] | None = None
    custom_inputs_entrypoint: str | None = None

    def __post_init__(self) -> None:
        for name, each in (*self.inputs.items(), *self.outputs.items()):
            if unknown := [
                axis for axis in map(str, each.shape or ()) if axis not in self.axes and not axis.isdecimal()
            ]:
                raise ValueError(f"The shape of {name} names {unknown[0]!r}, which is not among its `axes`")


class Given(Struct, omit_defaults=True):
    """Where an input's values come from."""

    type: Literal["random", "scalar", "safetensors", "custom"]
    value: bool | int | float | None = None
    path: str = ""
    tensor_key: str = ""

    def __post_init__(self) -> None:
        if self.type == "scalar" and self.value is None:
            raise ValueError("Add the key `value`")
        if self.type == "safetensors" and not (self.path and self.tensor_key):
            raise ValueError("Add the keys `path` and `tensor_key`")


class Tolerance(Struct, omit_defaults=True):
    max_atol: float = 1e-2
    max_rtol: float = 1e-2
    required_matched_ratio: float = 0.99
    max_error_cap: float | None = None
    allow_negative_inf: bool = False


class Case(Struct, omit_defaults=True):
    axes: dict[str, int]
    inputs: dict[str, Given] = {}
    tolerance: Tolerance | None = None


class _Trace(Struct):
    definition: str
    workload: Case | None = None


def read_sol_execbench(file: Path, within: Path | None = None) -> Task:
    definition, listing = _definition(file), file.with_name("workload.jsonl")
    cases = [documents.parse_foreign(line, msgspec.json.decode, Case, what) for what, line in _lines(listing)]
    require_some(cases, str(listing))
    return _task("sol-execbench", definition, cases, list(file.absolute().parents), within)


def read_flashinfer_bench(file: Path, within: Path | None = None) -> Task:
    definition, root = _definition(file), data_root(file)
    assert root
    cases = []
    for listing in sorted((root / "workloads").rglob("*.jsonl")):
        for what, line in (each for each in _lines(listing) if definition.name in each[1]):
            trace = documents.parse_foreign(line, msgspec.json.decode, _Trace, what)
            cases += [trace.workload] if trace.workload and trace.definition == definition.name else []
    require_some(cases, f"For {definition.name}, {root / 'workloads'}")
    return _task("flashinfer-bench", definition, cases, [root], within)


def data_root(file: Path) -> Path | None:
    return next((each.parent for each in file.absolute().parents if each.name == "definitions"), None)


def _definition(file: Path) -> Definition:
    return documents.parse_foreign(
        read_text(file, "definition"), msgspec.json.decode, Definition, f"The definition {file}"
    )


def _lines(file: Path) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(read_text(file, "list of workloads", MAX_WORKLOADS_BYTES).split("\n"), 1):
        if line.strip() and not line.startswith(("```", "#", "//")):
            yield f"Line {number} of {file}", line


def _task(format: str, definition: Definition, cases: list[Case], roots: list[Path], within: Path | None) -> Task:
    constants = {name: each.value for name, each in definition.axes.items() if each.type == "const" and each.value}
    workloads = []
    for number, case in enumerate(cases, 1):
        what = f"Workload {number} of {definition.name}"
        varying = [name for name, each in definition.axes.items() if each.type == "var"]
        if unbound := [name for name in varying if name not in case.axes]:
            raise InputError(f"{what} gives no value for the axis {unbound[0]}. Add it to its `axes`.")
        if unknown := [name for name in case.inputs if name not in definition.inputs]:
            raise InputError(f"{what} gives the input {unknown[0]!r}. Its inputs are: {', '.join(definition.inputs)}.")
        stored = [each for each in case.inputs.values() if each.type == "safetensors"]
        for each in stored:
            each.path = str(_stored_file(each.path, roots, within, what))
        # Stored indices fit the stated sizes and no others.
        sizes = () if stored else tuple((name, case.axes[name]) for name in varying if case.axes[name] > 0)
        name = name_of({name: case.axes[name] for name in varying}) or f"number {number}"
        workloads.append(Listed(name, sizes, () if stored else tuple(constants.items()), as_facts(case)))
    facts = as_facts(replace(definition, reference=""))
    getter = definition.custom_inputs_entrypoint or "get_inputs"
    return Task(
        definition.name,
        definition.reference,
        format=format,
        getter=getter,
        range="own",
        workloads=tuple(workloads),
        facts=facts,
    )


def _stored_file(path: str, roots: list[Path], within: Path | None, what: str) -> Path:
    """The path may begin with folders that the root ends in."""
    parts = Path(path).parts
    files = (root.joinpath(*parts[start:]) for root in roots for start in range(len(parts)))
    found = next((each for each in files if os.path.isfile(each)), None)
    if not found or (within and not found.resolve().is_relative_to(within.resolve())):
        raise InputError(f"{what} has an input stored in {path!r:.200}, and no such file is under {roots[0]}.")
    with found.open("rb") as opened:
        if opened.read(len(_POINTER)) == _POINTER:
            raise InputError(f"{found} is only a pointer of Git LFS. Fetch it with `git lfs pull`.")
    return found
