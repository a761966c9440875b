"""Write a grafted problem as one file that needs only torch."""

import ast
import builtins
import functools
import inspect
import sys
import textwrap
from collections.abc import Iterable

from kernelgauge.library import interception
from kernelgauge.library.catalogue import kernel_source
from kernelgauge.library.export import quoted
from kernelgauge.library.runtime import Entry
from kernelgauge.task.source import parse_python

_SOLUTION = '''{problem}


# Above is the problem. Below, CUDA kernels take the place of its model's operators.

_SOURCES = {{}}
{sources}
# A site's name: the call, its step, its kernel, and the kernel's compile-time constants.
_SITES = {{
{sites}}}


def _library():
    """A scope of its own, so that no name here meets one of the problem's."""
{library}

    return Runtime(_SOURCES, _SITES), run_grafted


_RUNTIME, _run_grafted = _library()
REPLACED = {{}}  # a site's name: the loaded extension that runs at that site alone
ONLY = set()  # if it holds any site's name, launches at other sites are skipped


class ModelNew(Model):
    def forward(self, *args, **kwargs):
        _RUNTIME.replaced, _RUNTIME.only = REPLACED, ONLY
        return _run_grafted(_RUNTIME, self, lambda: Model.forward(self, *args, **kwargs))
'''


def write_solution(problem: str, modules: Iterable[str], entries: dict[str, Entry]) -> str:
    pasted: dict[str, str] = {}
    for module in (interception.__name__, *sorted(modules)):
        _paste(module, pasted)
    hidden = sorted(defined_names(problem) & set(vars(builtins)))
    parts = [*(f"from builtins import {name}" for name in hidden), *pasted.values()]
    kernels = dict.fromkeys(entry.kernel for entry in entries.values())
    return _SOLUTION.format(
        problem=problem.rstrip(),
        sources="".join(f"\n_SOURCES[{kernel!r}] = {quoted(kernel_source(kernel))}\n" for kernel in kernels),
        sites="".join(f"    {name!r}: {tuple(entry)!r},\n" for name, entry in entries.items()),
        library=textwrap.indent("\n\n".join(parts), "    "),
    )


def is_graft_of(problem: str, solution: str) -> bool:
    """As this release or an earlier one wrote it, and with no fault added."""
    return solution.startswith(problem.rstrip()) and solution.endswith(_SOLUTION[_SOLUTION.index("class ModelNew") :])


def defined_names(source: str) -> set[str]:
    """At the top of a file, imports aside."""
    names = set()
    for node in parse_python(source, "source").body:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            names.add(node.name)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            names |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store}
    return names


def _paste(module: str, pasted: dict[str, str]) -> None:
    """After the modules of ours that it imports from."""
    if module not in pasted:
        needs, text = _without_our_imports(module)
        for each in needs:
            _paste(each, pasted)
        pasted[module] = text


@functools.cache
def _without_our_imports(module: str) -> tuple[list[str], str]:
    source = inspect.getsource(sys.modules[module])
    lines, needs = source.splitlines(), list[str]()
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("kernelgauge."):
            needs.insert(0, node.module)
            del lines[node.lineno - 1 : node.end_lineno]
    return needs, "\n".join(lines)
