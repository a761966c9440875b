"""One function of a Triton solution: what its names stand for, and where its values go. No name is taken as a hint."""

import ast
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from kernelgauge.mutate.spans import span_finder
from kernelgauge.task.source import parse_python

ATOMICS = tuple(f"atomic_{each}" for each in ("add", "max", "min", "and", "or", "xor", "xchg"))
CASTS = (".to", ".cast")
WRITES = ("store", *ATOMICS)
REDUCTIONS = ("sum", "max", "min", "argmax", "argmin", "cumsum", "cumprod", "reduce", "associative_scan", "dot")
_MAKES_FLOATS = {"load", "dot", "exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sigmoid", "erf", "tanh", "float"}


class File:
    def __init__(self, source: str) -> None:
        self.tree = parse_python(source, "solution")
        self.span = span_finder(source)
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self.imports: dict[str, str] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                self.imports |= {each.asname: each.name for each in node.names if each.asname}
            elif isinstance(node, ast.ImportFrom):
                self.imports |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
        # How this file spells the language's module.
        self.tl = next((name for name, full in self.imports.items() if full == "triton.language"), "triton.language")
        self.functions = [node for node in ast.walk(self.tree) if isinstance(node, ast.FunctionDef)]
        self.kernels = [each for each in self.functions if any(map(self._is_jit, each.decorator_list))]

    def full_name(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self.full_name(node.value)}.{node.attr}"
        return self.imports.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _is_jit(self, decorator: ast.expr) -> bool:
        name = self.full_name(decorator.func if isinstance(decorator, ast.Call) else decorator)
        return name.startswith("triton.") and name.endswith(".jit")


class Scope:
    def __init__(self, file: File, function: ast.FunctionDef) -> None:
        self.file, self.tl = file, file.tl
        self.is_kernel = function in file.kernels
        self.parameters = [each.arg for each in function.args.args]
        self.nodes = [node for statement in function.body for node in ast.walk(statement)]
        self._definitions: dict[str, list[ast.AST]] = {}
        for node in self.nodes:
            for name, value in _definitions(node):
                self._definitions.setdefault(name, []).append(value)

    def called(self, node: ast.AST | None) -> str:
        """The last part of the name of a function of Triton's, or a builtin's name; a method's has a dot before it."""
        if not isinstance(node, ast.Call):
            return ""
        name = self.file.full_name(node.func)
        if name.startswith("triton.") or name in ("float", "range", "min", "max"):
            return name.rpartition(".")[2]
        return f".{node.func.attr}" if isinstance(node.func, ast.Attribute) else ""

    def calls(self, *names: str) -> list[ast.Call]:
        return [node for node in self.nodes if isinstance(node, ast.Call) and self.called(node) in names]

    def sources(self, roots: Iterable[ast.AST | None], *, through_loads: bool = False) -> set[ast.AST]:
        """All that these are computed from."""
        found: set[ast.AST] = set()
        pending = [root for root in roots if root]
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                if isinstance(node, ast.Name):
                    pending += self._definitions.get(node.id, [])
                elif through_loads or self.called(node) != "load":
                    pending += ast.iter_child_nodes(node)
        return found

    def origin(self, node: ast.AST) -> ast.AST:
        """The expression behind any names, casts and new axes. A name stands for what it was last set to."""
        while True:
            match node:
                case ast.Subscript(value=inner):
                    node = inner
                case ast.Call(func=ast.Attribute(value=inner)) if self.called(node) in CASTS:
                    node = inner
                case ast.Name(id=name) if earlier := [
                    each for each in self._definitions.get(name, []) if _end(each) < _end(node)
                ]:
                    node = max(earlier, key=_end)
                case _:
                    return node

    @functools.cached_property
    def addresses(self) -> set[ast.AST]:
        return self.sources(argument(call, 0, "pointer") for call in self.calls("load", *WRITES))

    @functools.cached_property
    def bounds(self) -> set[ast.AST]:
        """What goes into the masks of loads and stores, and into other conditions on indices."""
        masks = [self.mask_of(call) for call in self.calls("load", *WRITES)]
        masks += [argument(call, 0, "condition") for call in self.calls("where")]
        masks += [node.test for node in self.nodes if isinstance(node, ast.If)]
        return {node for node in self.sources(masks) if not self.is_float(node) and self.varies(node)}

    @functools.cached_property
    def reduced(self) -> set[ast.AST]:
        """The values that reach other lanes."""
        return self.sources(self.calls(*REDUCTIONS, *(f".{each}" for each in REDUCTIONS)))

    @functools.cached_property
    def launches(self) -> list[ast.Call]:
        names = {each.name for each in self.file.kernels} | self.file.imports.keys()  # a library may keep them apart
        calls = [node for node in self.nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript)]
        return [each for each in calls if ast.unparse(each.func).partition("[")[0].rpartition(".")[2] in names]

    @functools.cached_property
    def grids(self) -> set[ast.AST]:
        return self.sources(each.func for each in self.launches)

    def mask_of(self, call: ast.Call) -> ast.expr | None:
        mask = argument(call, 1 if self.called(call) == "load" else 2, "mask")
        return None if isinstance(mask, ast.Constant) else mask

    def is_float(self, node: ast.AST) -> bool:
        """Loaded data counts as float, unless it goes into an address."""
        return node not in self.addresses and any(map(self._makes_float, self.sources([node])))

    def _makes_float(self, node: ast.AST) -> bool:
        return (
            self.called(node) in _MAKES_FLOATS
            or isinstance(node, ast.Div)
            or (isinstance(node, ast.Constant) and isinstance(node.value, float))
            or (isinstance(node, ast.Attribute) and "float" in node.attr)
        ) and node not in self.addresses

    def varies(self, node: ast.AST) -> bool:
        """From one program, lane or trip to another."""
        changing = ("program_id", "arange", "range", "static_range", "load")
        return any(self.called(each) in changing for each in self.sources([node]))

    def in_loop(self, node: ast.AST) -> bool:
        while node in self.file.parents and not isinstance(node, ast.FunctionDef):
            if isinstance(node := self.file.parents[node], (ast.For, ast.While)):
                return True
        return False


def argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    named = next((each.value for each in call.keywords if each.arg == name), None)
    return named or (call.args[position] if position < len(call.args) else None)


def _end(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def _definitions(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(node, ast.FunctionDef):
        yield from ((node.name, each) for each in node.body)
    elif isinstance(node, ast.For):
        yield from _bound(node.target, node.iter)
    elif isinstance(node, ast.AugAssign):
        yield from _bound(node.target, node)
    elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
        yield from _bound(node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value)


def _bound(target: ast.expr, value: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple):
        values = value.elts if isinstance(value, ast.Tuple) else itertools.repeat(value)
        for pair in zip(target.elts, values, strict=False):
            yield from _bound(*pair)
