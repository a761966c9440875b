"""A function as a user names it: `FILE.py:NAME`, or `package.module:NAME`."""

import importlib.util
import os
import re
import sys
from pathlib import Path

from kernelgauge.base.errors import InputError
from kernelgauge.base.files import read_text, unfenced
from kernelgauge.formats.readers.carrying import stamped
from kernelgauge.task.code import Code, Solution
from kernelgauge.task.importing import locate_module
from kernelgauge.task.task import Task

_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


def names_function(given: object) -> bool:
    where, _, entry = str(given).rpartition(":")
    is_place = where.endswith(".py") or _NAME.fullmatch(where) or os.path.isfile(where)
    return bool(is_place and _NAME.fullmatch(entry)) and "\n" not in where and not os.path.exists(str(given))


def function_task(reference: object, inputs: object | None) -> Task:
    code = _code_of(reference, "reference")
    if inputs is not None and not names_function(inputs):
        raise InputError(f"--inputs is {str(inputs)!r}. Name the function too, as in inputs.py:get_inputs.")
    getter = _with_source(code if inputs is None else _code_of(inputs, "file of inputs"))
    name = f"{code.module or Path(code.path).stem}.{code.entry}".encode(errors="replace").decode()
    # In the file of its inputs, it follows their sizes.
    if inputs is None or (code.path and code.path == getter.path):
        code = Code("", code.entry, getter.path)
    entry = "get_inputs" if inputs is None else getter.entry
    stamp = stamped(getter).stamp
    return Task(
        name, getter.source, format="function", path=getter.path, getter=entry, reference=stamped(code), stamp=stamp
    )


def function_solution(given: object) -> Solution:
    code = _code_of(given, "solution")
    return stamped(Solution(code.source, code.entry, code.path, code.module))


def _code_of(given: object, role: str) -> Code:
    where, _, entry = str(given).rpartition(":")
    if where.endswith(".py") or os.path.isfile(where):
        return Code(unfenced(read_text(Path(where), role)), entry, os.path.abspath(where))
    if file := locate_module(where, [os.getcwd()]):
        return Code("", entry, str(file), where)
    if importlib.util.find_spec(where.partition(".")[0]) is None:
        raise InputError(f"There is no module {where} for the {role}: none is installed, or in this folder.")
    return Code("", entry, module=where)


def _with_source(code: Code) -> Code:
    """Other sizes are made by rewriting the constants in the source."""
    if not code.module:
        return code
    top = code.module.partition(".")[0]
    spec = None if code.path else importlib.util.find_spec(top)
    roots = [str(Path(each).parent) for each in (spec.submodule_search_locations if spec else None) or []]
    file = Path(code.path) if code.path else locate_module(code.module, [*roots, *sys.path])
    if not file or file.suffix != ".py":
        raise InputError(
            f"The module {code.module} has no Python file to take inputs from. Add --inputs FILE:FUNCTION."
        )
    return Code(read_text(file, "module"), code.entry, str(file))
