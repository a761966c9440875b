"""A solution file, imported onto a device."""

import contextlib
import dis
import importlib.util
import linecache
import os
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch

from kernelgauge.base.causes import Location
from kernelgauge.base.errors import BuildError, KernelgaugeError, UnsupportedError, summarise
from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.build.builder import build
from kernelgauge.devices.base import Device
from kernelgauge.devices.cudart import LoadedImage
from kernelgauge.devices.facts import Conditions, Observation
from kernelgauge.devices.module import Module
from kernelgauge.languages.catalogue import UNBUILT, imported_packages
from kernelgauge.languages.load_inline import LoadInline
from kernelgauge.languages.triton.calls import Tally, TritonTerms
from kernelgauge.task import weights
from kernelgauge.task.dropout import without_dropout
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.source import locate_line, parse_python
from kernelgauge.task.workload import Workload, line_of, weights_seed

if TYPE_CHECKING:
    from kernelgauge.languages.triton.launches import Launches

FILENAME = "solution.py"


class LoadedSolution:
    def __init__(
        self,
        source: str,
        device: Device,
        load_inline: LoadInline | None = None,
        workload: Workload | None = None,
        terms: TritonTerms | None = None,
    ) -> None:
        self.source = source
        self._device = device
        self.load_inline = load_inline or LoadInline(device, lambda extension: build(extension, device.target))
        module = sys.modules["solution"] = types.ModuleType("solution")
        module.__file__ = FILENAME
        self.namespace = vars(module)
        inherited = workload.shared_names() if workload else {}
        self.namespace.update(inherited)
        imported = imported_packages(source)
        _require_languages(imported, device)
        self.terms = terms or TritonTerms()
        self.triton = _triton_launches(source, device, self.terms) if "triton" in imported else None
        with self._blamed("can't be imported"):
            tree = parse_python(source, FILENAME)
            code = compile(tree, FILENAME, "exec")
            assigned = Counter(each.argval for each in dis.get_instructions(code) if each.opname == "STORE_NAME")
            exec(code, self.namespace)
        # A solution that opens with its problem's whole text, as a grafted one does, follows that text's sizes too.
        copied = bool(workload and source.startswith(workload.task.source.rstrip()))
        self._inherited = {name for name, each in inherited.items() if assigned[name] <= (copied and type(each) is int)}
        if not callable(getattr(module, "ModelNew", None)):
            raise BuildError("The solution does not define ModelNew.", cause="does_not_load")
        self._model_class = module.ModelNew

    def install(self) -> None:
        """Of the solutions in this process, make this the one whose builds and launches come next."""
        self.load_inline.install()
        linecache.cache[FILENAME] = (len(self.source), None, self.source.splitlines(keepends=True), FILENAME)
        if self.triton:
            self.triton.install()

    def counted(self, call: Callable[..., Any], tally: Tally) -> Callable[..., Any]:
        """`call`, with what its Triton kernels do kept in `tally`."""
        return self.triton.counted(tally)(call) if self.triton else call

    def observe(
        self,
        model: Callable[..., Any],
        inputs: list[Any],
        conditions: Conditions,
        baseline_effort: float | None = None,
        images: Sequence[LoadedImage] = (),
    ) -> tuple[Any, Observation]:
        """As the device's, with what its Triton kernels did."""
        tally = Tally(conditions, baseline_effort)
        result, seen = self._device.observe(self.counted(model, tally), inputs, conditions, baseline_effort, images)
        tally.add_to(seen)
        return result, seen

    def model(self, workload: Workload, recipe: Recipe, constants: list[weights.ConstantParameter]) -> torch.nn.Module:
        """With the weights that the problem's model has under this recipe. `constants` are that model's."""
        self.inherit_from(workload)
        with self._blamed("can't be constructed from the problem's get_init_inputs()"):
            model = workload.construct(self._model_class, weights_seed(recipe))
            if recipe.other_weights:
                weights.redraw(model, constants, weights_seed(recipe))
            return without_dropout(model).to(self._device.torch_device)

    def inherit_from(self, workload: Workload) -> None:
        """The problem's constants, which differ at other sizes."""
        self.namespace.update({name: each for name, each in workload.shared_names().items() if name in self._inherited})

    def swapped(self, extension: Extension, built: Built) -> contextlib.AbstractContextManager[None]:
        """Inside, `built` runs in place of one of the solution's extensions."""
        return self.module_of(extension).kg_swapped(built)

    def module_of(self, extension: Extension) -> Module:
        (module,) = (each.module for each in self.load_inline.loaded if each.extension == extension and each.module)
        return module

    def explain(self, error: BuildError) -> str:
        """A compiler's message, at the line of the solution's own file."""
        line = locate_line(self.source, *error.where) if error.where else None
        return f"{f'line {line}: ' if line else ''}{error}"

    def does_not_compile(self, error: BuildError) -> BuildError:
        line = locate_line(self.source, *error.where) if error.where else None
        return BuildError(f"The solution does not compile: {self.explain(error)}", location=Location(line=line))

    @contextlib.contextmanager
    def _blamed(self, failure: str) -> Iterator[None]:
        self.install()
        try:
            # On a GPU nothing need be disguised, and a graph that is captured now must not hold our guards.
            with (
                self._device.solution_scope() if self._device.can.guards_every_call else contextlib.nullcontext(),
                self.triton.counted(Tally()) if self.triton else contextlib.nullcontext(),
            ):
                yield
        except BuildError as error:
            raise self.does_not_compile(error) from None
        except KernelgaugeError:
            raise
        except (Exception, SystemExit) as error:
            if self.load_inline.gap:
                raise self.load_inline.gap from None
            line = line_of(error, FILENAME)
            message = f"The solution {failure}: {f'line {line}: ' if line else ''}{summarise(error)}"
            raise BuildError(message, cause="does_not_load", location=Location(line=line)) from None
        if self.load_inline.gap:
            raise self.load_inline.gap


def _require_languages(imported: set[str], device: Device) -> None:
    for name in sorted(imported & {"triton", *UNBUILT}):
        if not device.can.runs_machine_code and name in UNBUILT:
            raise UnsupportedError(f"the emulator does not support {UNBUILT[name]}, so this solution needs a GPU")
        if importlib.util.find_spec(name) is None:
            package = f"'kernelgauge[{name.replace('_', '-')}]'" if name in ("triton", "tvm_ffi") else name
            raise UnsupportedError(f"the solution uses {name}, which is not installed: pip install {package}")


def _triton_launches(source: str, device: Device, terms: TritonTerms) -> "Launches":
    os.environ.pop("TRITON_INTERPRET", None)  # read as Triton is imported, after which nothing could be compiled
    try:
        from kernelgauge.languages.triton.launches import Launches
    except (ImportError, AttributeError) as error:
        raise UnsupportedError(
            f"this version of Triton is not supported ({summarise(error)}): pip install 'kernelgauge[triton]'"
        ) from None
    return Launches(source, device, terms)
