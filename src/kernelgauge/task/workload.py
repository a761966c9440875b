"""A problem, executed at one set of sizes."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy.random  # by name, or each worker would import it again
import torch

from kernelgauge.base.errors import InputError, KernelgaugeError, OutOfMemoryError, summarise
from kernelgauge.compat.torch_errors import is_out_of_memory
from kernelgauge.task.constants import rewrite_constants
from kernelgauge.task.draws import Draws
from kernelgauge.task.dropout import dropping_layers, drops_out_in_attention, without_dropout
from kernelgauge.task.placement import Placement
from kernelgauge.task.recipe import Recipe, Sizes, describe_sizes
from kernelgauge.task.source import parse_python
from kernelgauge.task.task import Task

CPU = torch.device("cpu")
META = torch.device("meta")
WEIGHTS_SEED = 42  # KernelBench's


def seed_everything(seed: int) -> None:
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    # Not torch.manual_seed, which takes a millisecond to leave word for every device that is not in use.
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.default_generators[0].manual_seed(seed)


def weights_seed(recipe: Recipe) -> int:
    if recipe.weights_seed is not None:
        return recipe.weights_seed
    return recipe.seed if recipe.other_weights else WEIGHTS_SEED


class Workload:
    def __init__(self, task: Task, sizes: Sizes | None = None) -> None:
        self.task = task
        self._sizes = sizes or {}
        self.drops_out = False  # as the problem is written; known once a model is made
        self._filename = f"<{task.name}>"
        self._namespace: dict[str, Any] = {"__name__": "problem"}
        with self.blamed("while it was imported"), Placement(CPU):
            tree = rewrite_constants(parse_python(task.source, self._filename), self._sizes)
            exec(compile(tree, self._filename, "exec"), self._namespace)
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if not callable(self._namespace.get(name)):
                hint = "It defines ModelNew: is it a solution? " if "ModelNew" in self._namespace else ""
                raise InputError(
                    f"The problem {task.name} does not define {name}. {hint}"
                    "A problem needs Model, get_inputs() and get_init_inputs()."
                )

    def shared_names(self) -> dict[str, Any]:
        """KernelBench runs a solution in its problem's namespace, and some lean on its imports and sizes."""
        return {name: each for name, each in self._namespace.items() if name not in ("__name__", "ModelNew")}

    @contextlib.contextmanager
    def blamed(self, doing: str) -> Iterator[None]:
        """Report what goes wrong inside as the problem's fault, at its own line."""
        try:
            yield
        except KernelgaugeError:
            raise
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error):
                raise OutOfMemoryError(
                    f"The problem {self.task.name} is too large for this machine: it ran out of memory {doing}. "
                    "Stop whatever else holds that memory, lower its sizes, or use a device with more."
                ) from None
            line = line_of(error, self._filename)
            place = f", at line {line}" if line else ""
            message = f"The problem {self.task.name} raised {doing}{place}: {summarise(error)}"
            if self._sizes:
                resized = f"That was at {describe_sizes(self._sizes)}, not at its stated sizes"
                message = f"{message.rstrip('.')}. {resized}. If it can't be resized so, use a GPU."
            raise InputError(message) from None

    def init_inputs(self, seed: int = WEIGHTS_SEED) -> list[Any]:
        with self.blamed("in get_init_inputs()"), Placement(CPU):
            seed_everything(seed)
            return list(self._namespace["get_init_inputs"]())

    def construct(self, model_class: Callable[..., torch.nn.Module], seed: int) -> torch.nn.Module:
        """As KernelBench does: on the CPU and from a fixed seed, so that both models draw the same weights."""
        rates, arguments = self._dropout_rates, self.init_inputs(seed)
        for place in rates:  # a kernel with dropout of its own has no layer for us to switch off
            arguments[place] = 0.0
        seed_everything(seed)
        with torch.no_grad():
            model = model_class(*arguments)
        return model.to(getattr(torch, self.task.cast_to)) if self.task.cast_to else model

    @functools.cached_property
    def _dropout_rates(self) -> list[int]:
        """The places of those among the constructor's arguments."""
        arguments = self.init_inputs()

        def dropping(given: list[Any]) -> int:
            with META, Placement(META):
                return dropping_layers(self._namespace["Model"](*given))

        places = []
        for place in (i for i, each in enumerate(arguments) if isinstance(each, float) and 0 < each < 1):
            with contextlib.suppress(Exception):
                if dropping([*arguments[:place], 0.0, *arguments[place + 1 :]]) < dropping(arguments):
                    places.append(place)
        return places

    def model(self, device: torch.device, seed: int = WEIGHTS_SEED, *, drawn_there: bool = False) -> torch.nn.Module:
        """Drawn on a GPU, large weights come a hundred times sooner, but are not the ones that a solution draws."""
        home = device if drawn_there or device == META else CPU
        with self.blamed("while Model was constructed"):
            with home, Placement(home):
                model = self.construct(self._namespace["Model"], seed)
            in_attention = drops_out_in_attention(self.task.source)
            self.drops_out = bool(dropping_layers(model) or in_attention or self._dropout_rates)
            return without_dropout(model).to(device)

    def inputs(self, recipe: Recipe, device: torch.device) -> list[Any]:
        with self.blamed("in get_inputs()"), device, Draws(recipe, device):
            seed_everything(recipe.seed)
            drawn = self._namespace["get_inputs"]()
            if not isinstance(drawn, (list, tuple)):
                raise TypeError(f"it must return a list of arguments, not {type(drawn).__name__}")
            return [self._cast(each.detach().to(device)) if isinstance(each, torch.Tensor) else each for each in drawn]

    def _cast(self, tensor: torch.Tensor) -> torch.Tensor:
        cast_to = self.task.cast_to
        return tensor.to(getattr(torch, cast_to)) if cast_to and tensor.is_floating_point() else tensor


def line_of(error: BaseException, filename: str) -> int | None:
    """The last line of that file which the error passed through."""
    line = error.lineno if isinstance(error, SyntaxError) and error.filename == filename else None
    frame = error.__traceback__
    while frame:
        line = frame.tb_lineno if frame.tb_frame.f_code.co_filename == filename else line
        frame = frame.tb_next
    return line
