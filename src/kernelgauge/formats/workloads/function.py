"""A plain function as the reference, with its inputs from another: `get_inputs`, unless one is named."""

import contextlib
import importlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch

from kernelgauge.base.errors import EntryError, InputError
from kernelgauge.compat.cpp_extension import stand_in_for_cpp_extension
from kernelgauge.compat.imports import when_imported
from kernelgauge.compat.patching import undone_afterwards
from kernelgauge.task.code import Code, Solution
from kernelgauge.task.copying import copy_model
from kernelgauge.task.importing import REFERENCE, RUN_FROM_SOURCE, find_entry, functions_in, new_module
from kernelgauge.task.inputs import Tree
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe, Sizes
from kernelgauge.task.source import parse_python
from kernelgauge.task.task import Task
from kernelgauge.task.unpacking import on_disk
from kernelgauge.task.workload import WEIGHTS_SEED, Scripted, Workload, seed_everything, tree_for


class AsModel(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.__wrapped__ = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __deepcopy__(self, memo: object) -> "AsModel":
        return self


class FunctionWorkload(Workload):
    def __init__(self, task: Task, sizes: Sizes, home: torch.device) -> None:
        assert task.reference
        self._home, self.entry = home, task.reference.entry
        with self._kernels_left_unbuilt():
            super().__init__(task, sizes, home)
            with self.blamed("while its reference was imported"), Placement(home):
                module = self._import_reference(task.reference)
        self._function = require_entry(module, task.reference.entry, task.reference.label)
        hint = " Define it to return the arguments, or name another with --inputs FILE:FUNCTION."
        self._getter = require_entry(self._module, task.getter, self.code.label, hint)

    def _import(self) -> types.ModuleType:
        seed_everything(WEIGHTS_SEED)  # as for a solution, so that a random table at the top of both is the same
        return super()._import()

    @contextlib.contextmanager
    def _kernels_left_unbuilt(self) -> Iterator[None]:
        """A reference often shares its file or its package with the kernel, which only the solution may build."""

        def leave_unbuilt(*_: object, **__: object) -> _Unbuilt:
            self.imports.packages.add(sys._getframe(1).f_globals["__name__"].partition(".")[0])
            self.imports.packages -= RUN_FROM_SOURCE
            return _Unbuilt()

        def let_triton_be_asked() -> None:
            from kernelgauge.compat.triton_runtime import NoGpu, use_driver

            if not torch.cuda.is_available():
                use_driver(NoGpu())

        with undone_afterwards(), when_imported("triton", let_triton_be_asked):
            stand_in_for_cpp_extension(load=leave_unbuilt, load_inline=leave_unbuilt)
            yield

    def _import_reference(self, code: Code) -> types.ModuleType:
        code = on_disk(code)
        if code.module:
            return importlib.import_module(code.module)
        if not code.source:
            return self._module
        module = new_module(REFERENCE, code.path, code.path, code.source)
        seed_everything(WEIGHTS_SEED)
        exec(compile(parse_python(code.source, code.path), code.path, "exec"), vars(module))
        return module

    def shared_names(self, solution: Code) -> dict[str, Any]:
        """A solution in the task's own file follows its sizes."""
        same_file = solution.path and solution.path == self.code.path
        return {name: each for name, each in self._namespace.items() if same_file and type(each) is int}

    def _draw(self, recipe: Recipe) -> Tree:
        tree = tree_for(takes_arguments(self._function), *_as_arguments(self._getter(), self._function))
        if complaint := misfit(self._function, tree):
            raise InputError(f"The reference {self.entry} can't take what {self.task.getter}() returns: {complaint}.")
        return tree

    def model(self, device: torch.device, seed: int = WEIGHTS_SEED, *, drawn_there: bool = False) -> torch.nn.Module:
        with self.blamed(f"while {self.entry} was constructed"):
            return self.construct(self._function, seed).to(device)

    def construct(self, entry: Callable[..., Any], seed: int) -> torch.nn.Module:
        if isinstance(entry, type) and issubclass(entry, torch.nn.Module):
            seed_everything(seed)
            return entry(*self._namespace.get("get_init_inputs", list)())
        return copy_model(entry) if isinstance(entry, torch.nn.Module) else AsModel(entry)

    def in_a_script(self, solution: Solution, seed: int) -> Scripted:
        entries = (self.entry, "reference"), (solution.entry or self.entry, "solution")
        reference, candidate = (f"build(attrgetter({entry!r})({module}))" for entry, module in entries)
        return Scripted(reference, candidate, self._namespace.get("get_init_inputs", list)())


def takes_arguments(function: Any) -> Any:
    """What gets the arguments."""
    if isinstance(function, type) and issubclass(function, torch.nn.Module):
        return types.MethodType(function.forward, function)
    if isinstance(function, AsModel):
        return takes_arguments(function.__wrapped__)
    return function.forward if isinstance(function, torch.nn.Module) else function


def misfit(function: Callable[..., Any], tree: Tree) -> str | None:
    """Why it can't be called with these arguments, if its signature shows that."""
    try:
        signature = inspect.signature(takes_arguments(function), follow_wrapped=False)
    except (ValueError, TypeError):
        return None
    try:
        signature.bind(*tree.args, **tree.kwargs)
    except TypeError as error:
        given = ", ".join([*tree.names, *(f"{name}=" for name in tree.kwargs)])
        return f"it takes ({', '.join(signature.parameters)}), and is given ({given}): {error}"
    return None


def require_entry(module: object, name: str, label: str, hint: str = "") -> Callable[..., Any]:
    if found := find_entry(module, name):
        return found  # type: ignore[no-any-return]
    others = f" It defines: {', '.join(names[:12])}." if (names := functions_in(module)) else ""
    raise EntryError(f"{label} has no function {name}.{others}{hint}")


def _as_arguments(drawn: Any, function: Callable[..., Any]) -> tuple[list[Any], dict[str, Any]]:
    """A list is passed by position, a dict by keyword, and a pair of them as both. So is one tensor, alone."""

    def are_keywords(value: Any, args: Any) -> bool:
        named = isinstance(value, dict) and all(isinstance(key, str) for key in value)
        return named and not misfit(function, tree_for(takes_arguments(function), args, value))

    if are_keywords(drawn, []):
        return [], drawn
    if not isinstance(drawn, (list, tuple)):
        return ([], drawn) if isinstance(drawn, dict) and misfit(function, Tree([drawn], {}, [""])) else ([drawn], {})
    if len(drawn) == 2 and isinstance(drawn[0], (list, tuple)) and are_keywords(drawn[1], drawn[0]):
        return list(drawn[0]), drawn[1]
    return list(drawn), {}


class _Unbuilt:
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        def refuse(*_: object, **__: object) -> NoReturn:
            raise RuntimeError("a reference must be plain PyTorch, so that it can be run in float64")

        if name.startswith("__"):
            raise AttributeError(name)
        return refuse
