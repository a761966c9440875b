"""Give a kernel's loops a deadline, so that a mutant that never ends can't hold a GPU."""

import ast
from typing import Any

import triton.language as tl

# For one program, which takes milliseconds. The clock also runs while other processes have the GPU.
DEADLINE_NS = 10 * 10**9

_LANGUAGE, _START = "_kernelgauge_language", "_kernelgauge_start"
_ASSEMBLY = (
    f"{_LANGUAGE}.inline_asm_elementwise({{!r}}, {{!r}}, [{{}}], dtype={_LANGUAGE}.int64, is_pure=False, pack=1)"
)
_NOW = "mov.u64 $0, %globaltimer;"
# `exit` would leave other warps waiting on this one's copies, and the next program would start the same loop.
_TRAP = f"{{ .reg .pred p; .reg .u64 t; mov.u64 t, %globaltimer; sub.u64 t, t, $1; setp.gt.u64 p, t, {DEADLINE_NS}; "
_TRAP += "@p trap; mov.u64 $0, t; }"


def with_deadlines(tree: ast.Module, scope: dict[str, Any]) -> ast.Module:
    """Lines keep their numbers. A loop that the compiler unrolls needs none."""
    (function,) = tree.body
    loops = [node for node in ast.walk(function) if isinstance(node, (ast.For, ast.While)) and not _is_unrolled(node)]
    if loops and isinstance(function, ast.FunctionDef):
        scope[_LANGUAGE] = tl
        _open_with(function, f"{_START} = {_ASSEMBLY.format(_NOW, '=l', '')}")
        for loop in loops:
            _open_with(loop, _ASSEMBLY.format(_TRAP, "=l,l", _START))
    return tree


def _is_unrolled(loop: ast.For | ast.While) -> bool:
    is_call = isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call)
    return isinstance(loop, ast.For) and (not is_call or "static_range(" in ast.unparse(loop.iter))


def _open_with(block: ast.FunctionDef | ast.For | ast.While, code: str) -> None:
    (statement,) = ast.parse(code).body
    for node in ast.walk(statement):
        ast.copy_location(node, block)
    block.body.insert(0, statement)
