"""Hold a solution to its task's language: by what it imports before it runs, and by what it built afterwards."""

import ast

from kernelgauge.build.hip import is_hip
from kernelgauge.checking.result import Result
from kernelgauge.languages.catalogue import UNBUILT
from kernelgauge.service.checker import Language
from kernelgauge.task.source import parse_python

NAMES = {"cuda": "CUDA", "hip": "HIP", "triton": "Triton"}

_KERNEL_PACKAGES = {"triton", *UNBUILT} - {"tvm_ffi"}
_IMPORTERS = {"__import__", "import_module"}


def foreign_source(solution: str, language: Language) -> str | None:
    """Why the source shows another language, if it does."""
    packages, has_hip = _survey(solution)
    if others := sorted(packages - {language}):
        return _complaint(f"It imports {others[0]}", language)
    return _complaint("Its C++ is HIP", language) if has_hip and language != "hip" else None


def foreign_build(solution: str, language: Language, result: Result) -> str | None:
    """Why a solution that passed every other gate is not in the language, if it isn't."""
    packages, has_hip = _survey(solution)
    built = result.fast_build is not None
    if language == "triton" and built:
        return _complaint("It builds C++ with load_inline", language)
    if not result.own_share or not ("triton" in packages if language == "triton" else built):
        return _complaint(f"It runs no {NAMES[language]} kernel of its own", language)
    if language == "hip" and not has_hip:
        return _complaint("It does not include <hip/hip_runtime.h>", language)
    return None


def _survey(solution: str) -> tuple[set[str], bool]:
    """The kernel packages that it imports, and whether its C++ is HIP."""
    try:
        nodes = list(ast.walk(parse_python(solution, "solution.py")))
    except SyntaxError:  # the check reports it, with its line
        return set(), False
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    for node in nodes:
        if isinstance(node, ast.Call) and {getattr(node.func, key, "") for key in ("id", "attr")} & _IMPORTERS:
            names += [str(each.value) for each in node.args[:1] if isinstance(each, ast.Constant)]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    has_hip = any(is_hip(text) for text in texts if "#include" in text or "__global__" in text)
    return {".".join(name.split(".")[:count]) for name in names for count in (1, 2)} & _KERNEL_PACKAGES, has_hip


def _complaint(fact: str, language: Language) -> str:
    return f"{fact}, and the task is in {NAMES[language]}. Write every kernel in {NAMES[language]}."
