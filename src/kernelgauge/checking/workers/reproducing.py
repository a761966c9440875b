"""Write one trial down, as a script that needs only PyTorch, with its tensors in a file beside it."""

import ast
import inspect
import pprint
import string
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec
import torch

from kernelgauge.base.errors import InputError, summarise
from kernelgauge.formats.readers.carrying import carried, carried_task
from kernelgauge.oracle.case import Case
from kernelgauge.oracle.reference import FORWARD_SEED, Reference
from kernelgauge.task import results
from kernelgauge.task.call import upstream_name
from kernelgauge.task.code import Code, Solution
from kernelgauge.task.constants import rewrite_constants
from kernelgauge.task.numbers import facts_of
from kernelgauge.task.source import parse_python
from kernelgauge.task.workload import Scripted, weights_seed

_MOST_BYTES = 4 * 2**30


def write_script(
    path: Path, reference: Reference, case: Case, solution: Solution, reason: str, tf32: bool
) -> str | None:
    """Returns why not, if it can't."""
    workload, recipe, call = reference.workload, case.recipe, case.call
    held = [
        *case.exact,
        *reference.weights,
        *(each for inputs in (call.inputs, *call.earlier) for each in inputs.memories),
    ]
    if sum(each.nbytes for each in held) > _MOST_BYTES:
        return f"its tensors take over {_MOST_BYTES >> 30} GiB. With --device cpu, the problem is shrunk"
    try:
        task, scripted = carried_task(workload.task), workload.in_a_script(solution, weights_seed(recipe))
        problem = task.code
        if recipe.sizes and not task.workloads:
            resized = rewrite_constants(parse_python(task.source, task.name), recipe.sizes, task.getter)
            problem = msgspec.structs.replace(problem, source=ast.unparse(resized))
        settings = {
            "reason": reason,
            "weights_seed": weights_seed(recipe),
            "forward_seed": FORWARD_SEED,
            "tf32": tf32,
            "dropout": workload.keeps_dropout,
            "cast_to": task.cast_to,
            "any_type": call.any_type,
            "shares_names": scripted.shares_names,
            "shares_weights": scripted.shares_weights or recipe.other_weights,
        }
        codes = {"problem": problem, "reference": task.reference, "solution": carried(solution)}
        text = string.Template(Path(__file__).with_name("reproduce.py.in").read_text(encoding="utf-8")).substitute(
            settings=pprint.pformat(settings, width=120, sort_dicts=False),
            reference=scripted.reference,
            candidate=scripted.candidate,
            naming="\n\n".join([inspect.getsource(results.returned_by_name), inspect.getsource(results._items)]),
            code=pprint.pformat(
                {name: _plain(each) for name, each in codes.items() if each}, width=120, sort_dicts=False
            ),
        )
        with workload.imports.active(), mock.patch.dict(sys.modules, problem=workload._module):  # for its classes
            torch.save(_tensors(reference, case, scripted), path.with_suffix(".pt"))
        path.write_text(text, encoding="utf-8")
    except (OSError, RuntimeError, InputError, AttributeError) as error:
        return summarise(error).rstrip(".")
    return None


def _plain(code: Code) -> dict[str, Any]:
    return {"source": code.source, "module": code.module, "path": code.path, "files": dict(code.files)}


def _tensors(reference: Reference, case: Case, scripted: Scripted) -> dict[str, Any]:
    call, answers = case.call, []
    for index, (part, bound) in enumerate(zip(case.parts, case.bounds, strict=True)):
        unit = facts_of(case.pytorch[index].dtype).unit
        judged = case.expected[index].to(torch.float64, copy=True)
        answers.append(
            {
                "kind": part.kind,
                "name": part.name,
                "label": part.describe(),
                "exact": case.with_specials(index, judged),
                "unjudged": judged.isnan(),
                "rms": case.rms[index],
                "allowed": bound.error_ulp * unit,
                "allowed_relative": bound.relative_ulp and bound.relative_ulp * unit,
            }
        )
    return {
        "calls": [each.tree()[:2] for each in (*call.earlier, call.inputs)],
        "tensors": call.inputs.tensors,
        "unchanged": [each.name for each in call.arguments if each.role == "read"],
        "upstream": {name: call.inputs.tensors[upstream_name(name)] for name in call.differentiated},
        "weights": reference.model.state_dict(),
        "init_inputs": list(scripted.init_inputs),
        "constants": dict(scripted.constants),
        "answers": answers,
    }
