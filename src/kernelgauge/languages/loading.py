"""A solution, imported onto a device."""

import contextlib
import dis
import importlib
import importlib.util
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch

from kernelgauge.base.causes import Location
from kernelgauge.base.errors import (
    BuildError,
    EntryError,
    KernelgaugeError,
    OutOfMemoryError,
    UnsupportedError,
    summarise,
)
from kernelgauge.build import files
from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.build.builder import build
from kernelgauge.compat.dropout import dropout_kept
from kernelgauge.compat.imports import when_imported
from kernelgauge.compat.tvm_ffi_builds import tvm_ffi_builds_through
from kernelgauge.devices.base import Device
from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.facts import Observation
from kernelgauge.devices.module import Module
from kernelgauge.formats.workloads.function import misfit, require_entry
from kernelgauge.languages.catalogue import UNBUILT, imported_packages, own_kernels
from kernelgauge.languages.load_inline import LoadInline
from kernelgauge.languages.sources import KernelSource
from kernelgauge.languages.triton.calls import Tally, TritonTerms
from kernelgauge.task import weights
from kernelgauge.task.code import Solution, as_solution
from kernelgauge.task.importing import Imports, find_entry, line_of, new_module, show_source
from kernelgauge.task.inputs import Tree
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.source import locate_line, parse_python
from kernelgauge.task.state import Snapshot
from kernelgauge.task.unpacking import on_disk, unpacked
from kernelgauge.task.workload import META, WEIGHTS_SEED, Workload, seed_everything

if TYPE_CHECKING:
    from kernelgauge.languages.triton.launches import Launches

FILENAME = "solution.py"
# Benchmarks install these for their solutions. To lack one is this machine's fault, unlike a made-up module.
_OFTEN_USED = {"einops", "flashinfer", "flash_attn", "fla", "cudnn", "nvmath", "deep_gemm", "vllm", "sgl_kernel"}


class LoadedSolution:
    def __init__(
        self,
        given: str | Solution,
        device: Device,
        load_inline: LoadInline | None = None,
        workload: Workload | None = None,
        terms: TritonTerms | None = None,
    ) -> None:
        self.code = code = on_disk(given := as_solution(given))
        self._file = "" if given.files else code.path
        self._carried = str(unpacked(given.files)) if given.files else ""
        self.raised_at: Location | None = None  # in the last call that was watched
        self._device = device
        self.load_inline = load_inline or LoadInline(device, lambda extension: build(extension, device.target))
        self.imports = Imports(*(workload.around(code) if workload else [code]))
        self._keeps_dropout = bool(workload and workload.keeps_dropout)
        self.terms = terms or TritonTerms()
        self.triton: Launches | None = None
        sources = [code.source, *(text for name, text in given.files if name.endswith(".py"))]
        self._text, self._imported = given.text, (imported := set().union(*map(imported_packages, sources)))
        _require_languages(imported, device)
        self._names_triton = "triton" in imported
        os.environ.pop("TRITON_INTERPRET", None)  # read as Triton is imported, after which nothing could be compiled
        if self._names_triton:
            self._use_triton()
        with self._blamed("can't be imported"):
            module = self._import(workload)
        self.namespace = vars(module)
        self.entry = code.entry or (workload.entry if workload else "ModelNew")
        self._is_named = bool(code.entry) and not (workload and workload.task.workloads)  # by its user, that is
        if self._is_named:
            self.called = require_entry(module, code.entry, code.label)
        elif not (found := workload.entry_in(module, code) if workload else find_entry(module, self.entry)):
            wanted = code.entry or (workload.entry if workload else self.entry)
            raise BuildError(f"The solution does not define {wanted}.", cause="does_not_load")
        else:
            self.called = found
        self._as_imported = Snapshot(self.called)

    def _import(self, workload: Workload | None) -> object:
        code, self._inherited = self.code, set[str]()
        for name in sorted(self._imported & UNBUILT.keys()):
            try:
                importlib.import_module(name)
            except Exception as error:
                raise UnsupportedError(
                    f"{UNBUILT[name].name} does not work on this machine: {summarise(error)}"
                ) from None
        seed_everything(WEIGHTS_SEED)
        if code.module:
            return importlib.import_module(code.module)
        module = new_module("solution", code.path, FILENAME, code.source)
        inherited = workload.shared_names(code) if workload else {}
        vars(module).update(inherited)
        compiled = compile(parse_python(code.source, FILENAME), FILENAME, "exec")
        assigned = Counter(each.argval for each in dis.get_instructions(compiled) if each.opname == "STORE_NAME")
        exec(compiled, vars(module))
        # A solution that opens with its problem's whole text, as a grafted one does, follows that text's sizes too.
        task = workload.task if workload else None
        copied = bool(
            task
            and (
                code.source.startswith(task.source.rstrip())
                or (code.path and workload and code.path == workload.code.path)
            )
        )
        self._inherited = {name for name, each in inherited.items() if assigned[name] <= (copied and type(each) is int)}
        return module

    @property
    def uses_triton(self) -> bool:
        return self._names_triton or bool(self.triton and self.triton.launched)

    def own_kernels(self) -> Callable[[str], bool]:
        """A library's that it merely calls are not its own, unless it was named as that library's."""
        text = "\n".join([self._text, *(each.extension.cuda for each in self.load_inline.loaded)])
        launched = self.triton.launched if self.triton else {}
        return own_kernels(text, self._imported, {name for module, name in launched if self._is_own(module)})

    def kernel_sources(self) -> list[KernelSource]:
        """Those that it has used so far, but for its own file."""
        found = [KernelSource.of(each.extension) for each in self.load_inline.loaded if each.module]
        return found + (self.triton.imported_sources() if self.triton else [])

    def install(self) -> None:
        """Of the solutions in this process, make this the one whose builds and launches come next."""
        self.load_inline.install()
        show_source(FILENAME, self.code.source)
        if self.triton:
            self.triton.install()

    @contextlib.contextmanager
    def running(self, tally: Tally) -> Iterator[None]:
        """All of its code runs inside this. What its Triton kernels do is kept in `tally`."""
        with self.imports.active(), dropout_kept(self._keeps_dropout), contextlib.ExitStack() as stack:

            def count_triton() -> None:
                stack.enter_context(self._use_triton().counted(tally))

            stack.enter_context(when_imported("triton", count_triton))  # a package may import it at any time
            stack.enter_context(tvm_ffi_builds_through(self.load_inline.build_for_tvm_ffi))
            before, built = sys.modules.copy(), len(self.load_inline.loaded)
            stack.callback(self._keep_builders_apart, before, built)
            yield

    def watch(
        self, work: Callable[[], Any], tally: Tally, images: Sequence[LoadedImage] = (), *, scoped: bool = False
    ) -> tuple[Any, Observation]:
        """As the device's, with what its Triton kernels did. If `scoped`, all of `work` is the solution's."""

        def run() -> Any:
            with self.running(tally), self._device.solution_scope() if scoped else contextlib.nullcontext():
                try:
                    return work()
                except (Exception, SystemExit) as error:  # the device keeps none of its frames
                    self.raised_at = self._raised_in(error)
                    raise

        self.raised_at = None
        result, seen = self._device.watch(run, tally.conditions, tally.baseline_steps, images)
        tally.add_to(seen)
        return result, seen

    def model(self, workload: Workload, recipe: Recipe, constants: list[weights.ConstantParameter]) -> torch.nn.Module:
        """With the weights that the problem's model has under this recipe. `constants` are that model's."""
        self.inherit_from(workload)
        with self._blamed("can't be constructed as the problem's model is"):
            return workload.solution_model(self.called, self._device.torch_device, recipe, constants)

    def forget_calls(self) -> None:
        """A function keeps its state in its globals, where a new model would still find it."""
        self._as_imported.restore()

    def require_fit(self, model: torch.nn.Module, tree: Tree) -> None:
        """A function that its user named wrongly is bad input, and no verdict."""
        if self._is_named and (complaint := misfit(model, tree)):
            raise EntryError(f"{self.entry} can't take the reference's arguments: {complaint}. Give both the same.")

    def inherit_from(self, workload: Workload) -> None:
        """The problem's constants, which differ at other sizes."""
        shared = workload.shared_names(self.code)
        self.namespace.update({name: each for name, each in shared.items() if name in self._inherited})

    def swapped(self, extension: Extension, built: Built) -> contextlib.AbstractContextManager[None]:
        """Inside, `built` runs in place of one of the solution's extensions."""
        return self.module_of(extension).kg_swapped(built)

    def module_of(self, extension: Extension) -> Module:
        (module,) = (each.module for each in self.load_inline.loaded if each.extension == extension and each.module)
        return module

    def explain(self, error: BuildError) -> str:
        """A compiler's messages, each at its line of the solution's own file."""
        errors = [(str(error), error.where), *error.further]
        lines = [where and locate_line(self.code.source, *where) for _, where in errors]
        return "\n".join(
            f"{f'line {line}: ' if line else ''}{text}" for (text, _), line in zip(errors, lines, strict=True)
        )

    def does_not_compile(self, error: BuildError) -> BuildError:
        location = self.place_in_cuda(*error.where) if error.where else Location()
        return BuildError(f"The solution does not compile: {self.explain(error)}", location=location)

    def place(self, file: str | None, line: int | None) -> Location:
        """`file` is as Python's frames have it. One that the solution carried keeps the name that it came by."""
        if not line or file in (None, FILENAME):
            return self._at(line)
        is_carried = self._carried and os.path.commonpath([self._carried, os.path.abspath(file or "")]) == self._carried
        return Location(os.path.relpath(file or "", self._carried) if is_carried else file, line)

    def place_in_cuda(self, source: str, line: int | None) -> Location:
        if line and (origin := files.origin(source, line)):
            return Location(origin.rpartition(":")[0], int(origin.rpartition(":")[2]))
        return self._at(line and locate_line(self.code.source, source, line))

    def _raised_in(self, error: BaseException) -> Location:
        """The innermost of its own lines that the error passed through."""
        frames = traceback.walk_tb(error.__traceback__)
        own = [(e.f_code.co_filename, line) for e, line in frames if self._is_own(str(e.f_globals.get("__name__")))]
        return self.place(*own[-1]) if own else Location()

    def _at(self, line: int | None) -> Location:
        return Location(self._file or None, line) if line else Location()

    def _is_own(self, module: str) -> bool:
        package = self.code.module.partition(".")[0]
        return module == "solution" or module.partition(".")[0] == package or self.imports.holds(module)

    def _use_triton(self) -> "Launches":
        if not self.triton:
            try:
                from kernelgauge.languages.triton.launches import Launches
            except (ImportError, AttributeError) as error:
                raise UnsupportedError(
                    f"this version of Triton is not supported ({summarise(error)}): pip install 'kernelgauge[triton]'"
                ) from None
            self.triton = Launches(self.code.source, self._device, self.terms, self._is_own)
            self.triton.install()
        return self.triton

    def _keep_builders_apart(self, modules_before: Iterable[str], built: int) -> None:
        """A package that has built an extension holds it, and must build it again for the next solution or device."""
        if len(self.load_inline.loaded) > built:
            for name in sys.modules.keys() - modules_before - {"solution"}:
                held = getattr(sys.modules[name], "__dict__", {}).values()
                if any(type(each) is Module or each is self.load_inline for each in held):
                    self.imports.packages.add(name.partition(".")[0])
        self.imports.packages.discard("torch")

    @contextlib.contextmanager
    def _blamed(self, failure: str) -> Iterator[None]:
        self.install()
        try:
            # On a GPU nothing need be disguised, and a graph that is captured now must not hold our guards.
            scope = self._device.solution_scope() if self._device.can.guards_every_call else contextlib.nullcontext()
            # With no data, running the launches that warm it up would take minutes and show nothing.
            with scope, self.running(Tally(compile_only=self._device.torch_device == META)):
                yield
        except BuildError as error:
            raise self.does_not_compile(error) from None
        except KernelgaugeError:
            raise
        except (Exception, SystemExit) as error:
            if self.load_inline.gap:
                raise self.load_inline.gap from None
            if isinstance(error, torch.OutOfMemoryError):
                raise OutOfMemoryError(
                    f"the GPU ran out of memory, which the judge shares: {summarise(error, 120)}"
                ) from None
            if (
                isinstance(error, ModuleNotFoundError)
                and error.name
                and f"{self.code.module}.".startswith(f"{error.name}.")
            ):
                raise EntryError(f"There is no module {error.name}. Check the solution's name.") from None
            if (
                isinstance(error, ModuleNotFoundError)
                and (lacking := (error.name or "").partition(".")[0]) in _OFTEN_USED
            ):
                raise UnsupportedError(f"the solution uses {lacking}, which is not installed here") from None
            line = line_of(error, FILENAME)
            message = f"The solution {failure}: {f'line {line}: ' if line else ''}{summarise(error)}"
            raise BuildError(message, cause="does_not_load", location=self._at(line)) from None
        if self.load_inline.gap:
            raise self.load_inline.gap


def _require_languages(imported: set[str], device: Device) -> None:
    for name in sorted(imported & {"triton", *UNBUILT}):
        if not device.can.runs_machine_code and name in UNBUILT:
            raise UnsupportedError(f"the emulator does not support {UNBUILT[name].name}, so this solution needs a GPU")
        if importlib.util.find_spec(name.partition(".")[0]) is None or importlib.util.find_spec(name) is None:
            package = "'kernelgauge[triton]'" if name == "triton" else UNBUILT[name].package
            raise UnsupportedError(f"the solution uses {name}, which is not installed: pip install {package}")
