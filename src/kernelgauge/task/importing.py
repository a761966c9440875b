"""Run a user's Python with the modules beside it, apart from those of every other task and solution."""

import contextlib
import importlib.machinery
import linecache
import operator
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kernelgauge.compat.patching import patch_item
from kernelgauge.task.code import Code
from kernelgauge.task.replacing import ReplacingFinder

REFERENCE = "problem_reference"
RUN_FROM_SOURCE = {"problem", REFERENCE, "solution"}


class Imports:
    """Two folders may each hold a `utils.py`, and a file may be edited between two checks. So none is kept for all."""

    def __init__(self, *codes: Code) -> None:
        self._folders = list(dict.fromkeys(folder for each in codes for folder in folders_of(each)))
        self._replaced = dict(pair for each in codes for pair in each.replaced)
        self.packages = {name.partition(".")[0] for name in self._replaced}  # also kept apart, wherever they are
        self._modules: dict[str, types.ModuleType] = {}
        self._is_active = False

    def holds(self, module: str) -> bool:
        top = module.partition(".")[0]
        return top in self.packages or top in self._modules or self._is_beside(sys.modules.get(top))

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        if self._is_active:
            yield
            return
        others = {name: sys.modules.pop(name) for name in self._shadowed()}
        sys.modules.update(self._modules)
        sys.path[:0], self._is_active = self._folders, True
        sys.meta_path.insert(0, finder := ReplacingFinder(self._replaced))
        before = sys.modules.copy()
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            for file in finder.files:
                linecache.cache.pop(file, None)
            for folder in self._folders:
                with contextlib.suppress(ValueError):
                    sys.path.remove(folder)
            self._is_active = False
            new = sys.modules.keys() - before - RUN_FROM_SOURCE if self._folders or self.packages else ()
            self._modules |= {name: sys.modules[name] for name in new if self.holds(name)}
            for name in self._modules:
                sys.modules.pop(name, None)
            sys.modules.update(others)

    def _shadowed(self) -> list[str]:
        if any(each in sys.modules for each in self.packages):
            return [name for name in sys.modules if name.partition(".")[0] in self.packages]
        return [name for name in self._modules if name in sys.modules]

    def _is_beside(self, module: object) -> bool:
        facts = getattr(module, "__dict__", {})
        places = list(facts.get("__path__") or []) or [facts.get("__file__") or ""]
        return any(str(Path(each).parent) in self._folders for each in places)


def new_module(name: str, path: str, filename: str, source: str) -> types.ModuleType:
    """To run `source` in. Within a package, its relative imports work."""
    patch_item(sys.modules, name, module := types.ModuleType(name))
    module.__file__ = path or filename
    module.__package__ = ".".join(each.name for each in reversed(_packages_above(Path(path)))) if path else None
    show_source(filename, source)
    return module


def show_source(filename: str, source: str) -> None:
    """To `inspect`, through which Triton reads a kernel."""
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)


def find_entry(module: object, name: str) -> Any:
    """None unless it is there, and can be called."""
    with contextlib.suppress(AttributeError):
        return found if callable(found := operator.attrgetter(name)(module)) else None
    return None


def functions_in(module: object) -> list[str]:
    """Those that it defines itself, to offer in place of a name that it lacks."""
    own = [(name, each) for name, each in vars(module).items() if isinstance(each, types.FunctionType)]
    return [name for name, each in own if each.__module__ == getattr(module, "__name__", "") and name[0] != "_"]


def locate_module(name: str, search_path: Iterable[str]) -> Path | None:
    """Its file, with nothing imported."""
    path, spec = list(search_path), None
    for part in name.split("."):
        if not (spec := importlib.machinery.PathFinder.find_spec(part, path)):
            return None
        path = list(spec.submodule_search_locations or [])
    return Path(spec.origin) if spec and spec.origin else None


def line_of(error: BaseException, filename: str) -> int | None:
    """The last line of that file which the error passed through."""
    line = error.lineno if isinstance(error, SyntaxError) and error.filename == filename else None
    frame = error.__traceback__
    while frame:
        line = frame.tb_lineno if frame.tb_frame.f_code.co_filename == filename else line
        frame = frame.tb_next
    return line


def folders_of(code: Code) -> list[str]:
    if not code.path:
        return []
    file = Path(code.path)
    if code.module:
        return [str(file.parents[code.module.count(".") + (file.stem == "__init__")])]
    return [str(file.parent), *(str(each.parent) for each in _packages_above(file)[-1:])]


def _packages_above(file: Path) -> list[Path]:
    found = []
    for folder in file.parents:
        if not (folder / "__init__.py").is_file():
            break
        found.append(folder)
    return found
