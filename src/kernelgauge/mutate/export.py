"""A mutant as a standalone solution file, and as a diff."""

import ast
import difflib
import inspect

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.library.export import quoted
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.mutate.spans import span_finder
from kernelgauge.task import replacing
from kernelgauge.task.source import locate_line, parse_python

_SWAP = '''
def _with_fault(load):
    """Builds the faulty source below in place of the one that this file puts together."""

    def load_with_fault(name, cpp_sources, cuda_sources=None, *args, **kwargs):
        given = cuda_sources if isinstance(cuda_sources, str) else "\\n".join(cuda_sources or [])
        return load(name, cpp_sources, _FAULTY if _is_meant(given) else cuda_sources, *args, **kwargs)

    return load_with_fault


def _is_meant(given):
    """The sources below hold the text of the solution's own headers, in place of the lines that include them."""
    lines = {{line for line in given.splitlines() if line.strip() and not line.lstrip().startswith("#")}}
    return given == _CORRECT or ('include "' in given or _FROM_FILES) and set() < lines <= set(_CORRECT.splitlines())


_FROM_FILES = {from_files}

_CORRECT = {correct}

_FAULTY = {faulty}
'''
_SWAP_EVERYWHERE = """
import torch.utils.cpp_extension

torch.utils.cpp_extension.load_inline = _with_fault(torch.utils.cpp_extension.load_inline)  # for the modules below
"""
_SWAP_FILES = """

def _load_with_fault(name, sources, *args, load=torch.utils.cpp_extension.load, **kwargs):
    import pathlib, tempfile

    files = [pathlib.Path(each) for each in ([sources] if isinstance(sources, str) else sources)]
    if _is_meant("\\n".join(each.read_text() for each in files if each.suffix == ".cu")):
        (faulty := pathlib.Path(tempfile.mkdtemp(), "faulty.cu")).write_text(_FAULTY)
        files = [faulty, *(each for each in files if each.suffix != ".cu")]
    return load(name, list(map(str, files)), *args, **kwargs)


torch.utils.cpp_extension.load = _load_with_fault
"""
_REPLACE = """{finder}

import sys

_FAULTY = {source}

for _name in [each for each in sys.modules if each.partition(".")[0] == {package!r}]:
    del sys.modules[_name]
sys.meta_path.insert(0, ReplacingFinder({{{module!r}: _FAULTY}}))
"""


def export_solution(solution: str, sources: list[str], index: int, edits: tuple[Edit, ...]) -> str:
    """`sources` are the CUDA sources of all the solution's extensions. `edits` change the one at `index`."""
    if sources[index] == solution:  # Triton's kernels are the file's own code
        return mutated_source(solution, edits)
    tree, span = parse_python(solution, "solution"), span_finder(solution)
    if found := _literal_that_holds(tree, sources, index, edits):
        literal, new_value = found
        changes = [Edit(*span(literal), quoted(new_value))]
    else:  # the source is computed, so it is swapped as it is passed
        calls = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        aliases = {each.asname for each in ast.walk(tree) if isinstance(each, ast.alias) and each.name == "load_inline"}
        loads = [each for each in calls if ast.unparse(each).rpartition(".")[2] in {"load_inline", *aliases}]
        changes = [Edit(*span(each), f"_with_fault({ast.unparse(each)})") for each in loads]
        faulty = quoted(mutated_source(sources[index], edits))
        swap = _SWAP.format(correct=quoted(sources[index]), faulty=faulty, from_files=not loads)
        changes.append(_opening(solution, swap if loads else swap + _SWAP_EVERYWHERE + _SWAP_FILES))
    return syntax.apply(solution.encode(), changes).decode()


def with_module_replaced(solution: str, module: str, source: str) -> str:
    """The same solution, which imports that source in place of the module's file."""
    finder = inspect.getsource(replacing).partition("\n\n")[2]
    opening = _REPLACE.format(finder=finder, module=module, package=module.partition(".")[0], source=quoted(source))
    return syntax.apply(solution.encode(), [_opening(solution, opening)]).decode()


def _opening(solution: str, code: str) -> Edit:
    tree = parse_python(solution, "solution")
    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    return syntax.insert(span_finder(solution)(futures[-1])[1] if futures else 0, f"\n{code}\n")


def _literal_that_holds(
    tree: ast.Module, sources: list[str], index: int, edits: tuple[Edit, ...]
) -> tuple[ast.Constant, str] | None:
    """The one string literal that the changed code comes from, and its new value."""
    formatted = {part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
    first, last = min(edit.start for edit in edits), max(edit.end for edit in edits)
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in formatted:
            value = node.value.encode(errors="replace")
            start = sources[index].encode(errors="replace").find(value)
            used_once = "\n" in node.value and sum(source.count(node.value) for source in sources) == 1
            if used_once and 0 <= start <= first and last <= start + len(value):
                shifted = tuple(Edit(edit.start - start, edit.end - start, edit.text) for edit in edits)
                found.append((node, mutated_source(node.value, shifted)))
    return found[0] if len(found) == 1 else None


def describe_change(solution: str, source: str, edits: tuple[Edit, ...]) -> tuple[int | None, str]:
    """The first changed line of the solution's file, if it can be found there, and the changed lines."""
    first = source.encode(errors="replace").count(b"\n", 0, min(edit.start for edit in edits)) + 1
    lines = difflib.unified_diff(source.split("\n"), mutated_source(source, edits).split("\n"), n=0, lineterm="")
    changed = [f"{line[0]} {line[1:].strip()}" for line in list(lines)[2:] if line[0] in "+-" and line[1:].strip()]
    return first if source == solution else locate_line(solution, source, first), "\n".join(changed)
