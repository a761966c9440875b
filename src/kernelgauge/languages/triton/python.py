"""A kernel as a Python function that means what Triton's compiler takes it to mean.

Run as plain Python, `a and b` would drop a mask, `min` would compare whole blocks, and a loop's counter would round
its quotients down and never overflow.
"""

import ast
import functools
import operator
import os
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

import triton.language as tl
from triton.language.extra import libdevice as libdevice_stubs
from triton.language.extra.cuda import libdevice

from kernelgauge.compat.triton_kernels import first_line

_SELF = "_kernelgauge"


class Meaning:
    """What the rewritten kernels of one launch call."""

    def __init__(self, semantic: Any, step: Callable[[], None]) -> None:
        self._semantic = semantic
        self.step = step
        self._functions: dict[int, Callable[..., Any]] = {}

    def function(self, kernel: Any) -> Callable[..., Any]:
        if id(kernel) not in self._functions:
            scope = {**kernel.get_capture_scope(), _SELF: self}
            code = _code(kernel.src, kernel.fn.__code__.co_filename, first_line(kernel))
            self._functions[id(kernel)] = types.FunctionType(code, scope, None, kernel.fn.__defaults__)
        return self._functions[id(kernel)]

    def assigned(self, value: Any) -> Any:
        return self._semantic.to_tensor(value, False)

    def unpacked(self, values: Any) -> list[Any]:
        return [self.assigned(each) for each in values]

    def callee(self, function: Any) -> Any:
        if function is min or function is max:
            return functools.partial(_extreme, function)
        if getattr(function, "__module__", None) == libdevice_stubs.__name__:
            function = getattr(libdevice, function.__name__)
        return functools.partial(function, _semantic=self._semantic) if tl.core.is_builtin(function) else function

    def logical(self, is_and: bool, *operands: Callable[[], Any]) -> Any:
        tensors = []
        for operand in operands:
            value = operand()
            if isinstance(value, tl.tensor):
                tensors.append(value)
            elif bool(value) != is_and:
                return value
        join = self._semantic.logical_and if is_and else self._semantic.logical_or
        return functools.reduce(join, tensors) if tensors else value

    def truth(self, value: Any) -> bool:
        """Refuses a block, which a combining function gets here where a GPU gives it one element."""
        return bool(value.handle.data.item() if isinstance(value, tl.tensor) else value)

    def negated(self, value: Any) -> Any:
        return self._semantic.not_(value) if isinstance(value, tl.tensor) else not value

    def trips(self, static: bool, arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any) -> Iterator[Any]:
        bounds = [0, arg1] if arg2 is None else [arg1, arg2]
        bounds.append(1 if step is None else step)
        place, end, stride = map(operator.index, bounds)
        wide = any(self.assigned(each).dtype.primitive_bitwidth == 64 for each in bounds)
        while place < end if stride >= 0 else place > end:
            self.step()
            yield place if static else self._semantic.scalar_constant(place, tl.int64 if wide else tl.int32)
            place += stride


def current_place() -> str | None:
    """In the innermost kernel that is being interpreted, outside Triton's own functions."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if _SELF in frame.f_globals and not frame.f_globals.get("__name__", "").startswith("triton."):
            file = frame.f_code.co_filename.removeprefix(os.getcwd() + os.sep)
            return f"{file}:{line}, in {frame.f_code.co_name}"
    return None


def _extreme(builtin: Any, *values: Any) -> Any:
    if not any(isinstance(each, tl.tensor) for each in values):
        return builtin(*values)
    return functools.reduce(tl.minimum if builtin is min else tl.maximum, values)


@functools.lru_cache(maxsize=256)
def _code(source: str, file: str, line: int) -> types.CodeType:
    """At its own file's lines, so that a tracer sees which of them run."""
    tree = ast.increment_lineno(ast.parse(source), line - 1)
    module = compile(ast.fix_missing_locations(_Rewriter().visit(tree)), file, "exec")
    return [each for each in module.co_consts if isinstance(each, types.CodeType)][-1]


def _ours(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(_SELF, ast.Load()), method, ast.Load()), list(arguments), [])


class _Rewriter(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = _ours("unpacked" if isinstance(node.targets[0], ast.Tuple) else "assigned", self.visit(node.value))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value:
            value = self.visit(node.value)
            node.value = value if "constexpr" in ast.unparse(node.annotation) else _ours("assigned", value)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.Pass()  # compiled only for debugging

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _ours("callee", node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        nothing = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        operands = [ast.Lambda(nothing, self.visit(each)) for each in node.values]
        return _ours("logical", ast.Constant(isinstance(node.op, ast.And)), *operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _ours("negated", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        node.test = ast.copy_location(_ours("truth", node.test), node.test)  # or it would span the branches' lines
        return node

    visit_IfExp = visit_If

    def visit_For(self, node: ast.For) -> ast.AST:
        static = isinstance(node.iter, ast.Call) and ast.unparse(node.iter.func).endswith("static_range")
        self.generic_visit(node)
        if isinstance(node.iter, ast.Call):
            node.iter.func = _ours("trips").func
            node.iter.args.insert(0, ast.Constant(static))
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(_ours("step")), node.test))
        return node
