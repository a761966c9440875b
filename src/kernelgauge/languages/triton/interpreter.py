"""One launch through Triton's interpreter: its programs one after another, in a forced order."""

import functools
import itertools
import math
import random
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy
from triton.language.semantic import TritonSemantic

from kernelgauge.base.errors import UnsupportedError, summarise
from kernelgauge.compat.triton_language import interpreted_language
from kernelgauge.devices.facts import REVERSE_ORDER
from kernelgauge.languages.triton.arguments import in_kernel
from kernelgauge.languages.triton.calls import Halt, Tally
from kernelgauge.languages.triton.memory import Memory
from kernelgauge.languages.triton.operations import Operations, what_is_lacking
from kernelgauge.languages.triton.python import Meaning
from kernelgauge.languages.triton.watching import WatchedOperations

Grid = tuple[int, int, int]

_FORESIGHT = 4  # the first program may be this much longer than the others


class _CutShort(Exception):
    pass


def interpret(kernel: Any, compiled: Any, grid: Grid, arguments: dict[str, Any], tally: Tally) -> None:
    """It has compiled, so whatever it raises here is the interpreter's failing."""
    if lacking := what_is_lacking(compiled.asm["ttir"]):
        raise tally.lacks(lacking)
    memory = Memory(tally, reduces=any(name in compiled.asm["ttir"] for name in ("tt.reduce", "tt.scan")))
    found = tally.sightings
    operations = Operations(memory) if found is None else WatchedOperations(memory, kernel.__name__, arguments, found)
    operations.set_grid_dim(*grid)
    semantic = TritonSemantic(operations)
    meaning = Meaning(semantic, tally.step)

    def run(program: Grid) -> None:
        operations.set_grid_idx(*program)
        meaning.step()
        meaning.function(kernel)(**values)

    try:
        with interpreted_language(semantic, meaning.function), warnings.catch_warnings(), numpy.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            kinds = compiled.src.signature
            values = {name: in_kernel(each, kinds[name], memory, semantic) for name, each in arguments.items()}
            if memory.dry_run:
                _run_corners(run, grid, meaning, tally)
            else:
                _run_all(run, grid, tally)
    except Halt:
        pass  # as on a GPU, the launch itself raises nothing
    except (UnsupportedError, MemoryError):
        raise
    except Exception as error:
        raise tally.lacks(f"{kernel.__name__} compiles, but raises {summarise(error, 150)}") from None


def _run_all(run: Callable[[Grid], None], grid: Grid, tally: Tally) -> None:
    before, count, order = tally.steps, math.prod(grid), tally.conditions.order
    tally.expect(before + count)
    programs = [(x, y, z) for z in range(grid[2]) for y in range(grid[1]) for x in range(grid[0])]
    if order == REVERSE_ORDER:
        programs.reverse()
    elif order > REVERSE_ORDER:
        random.Random(order).shuffle(programs)
    run(programs[0])
    tally.expect(before + (tally.steps - before) * count / _FORESIGHT)
    for program in programs[1:]:
        run(program)


def _run_corners(run: Callable[[Grid], None], grid: Grid, meaning: Meaning, tally: Tally) -> None:
    """With no data, to see where the addresses of the true sizes lead."""

    def step(trips: Iterator[int]) -> None:
        if next(trips) > tally.dry_run_trips:
            raise _CutShort

    for x, y, z in itertools.product(*({0, size - 1} for size in grid)):
        meaning.step = functools.partial(step, itertools.count())
        try:
            run((x, y, z))
        except _CutShort:
            tally.cut_short = True
