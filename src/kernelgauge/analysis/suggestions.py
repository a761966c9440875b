"""What would make a project's tests catch their survivors: a tighter tolerance, or a few more tests."""

import ast
import math
from typing import Any

from msgspec import Struct

from kernelgauge.analysis import choosing
from kernelgauge.base.cache import digest
from kernelgauge.devices.facts import NATURAL_ORDER
from kernelgauge.run.records import Matrix, Mutant
from kernelgauge.run.tested import VALUES, Resize, Tested, Variation

MOST_TESTS = 5  # suggested for one file
# A suggested tolerance leaves the original this much room: other seeds, and a GPU's faster functions, err more.
_ROOM = 4
_LEAST_TOLERANCE = 2e-6

HELPERS = {
    "_draw_otherwise": '''\
def _draw_otherwise(monkeypatch, change, lengths={}):
    """Random tensors get other lengths, and pass through `change`."""

    def resized(size):
        return type(size)(map(resized, size)) if isinstance(size, (tuple, list)) else lengths.get(size, size)

    for name in ("rand", "randn", "rand_like", "randn_like"):

        def draw(*args, real=getattr(torch, name), requires_grad=False, **kwargs):
            return change(real(*resized(args), **kwargs)).requires_grad_(requires_grad)

        monkeypatch.setattr(torch, name, draw)
''',
    "_make_ones_uneven": '''\
def _make_ones_uneven(monkeypatch):
    """Floats that would be all ones lie between 0.5 and 1.5."""
    for name in ("ones", "ones_like"):

        def make(*args, real=getattr(torch, name), requires_grad=False, **kwargs):
            x = real(*args, **kwargs)
            if x.is_floating_point():
                x += torch.arange(x.numel(), device=x.device).sin().view(x.shape) / 2
            return x.requires_grad_(requires_grad)

        monkeypatch.setattr(torch, name, make)
''',
}


class SuggestedTest(Struct):
    name: str
    file: str  # to paste it in
    input: str  # in words
    catches: list[str]  # survivors, by id
    code: str


def setup_lines(variation: Variation) -> list[str]:
    lines, resize = ["torch.manual_seed(0)"], variation.resize
    if variation.values == "uneven":
        lines.append("_make_ones_uneven(monkeypatch)")
    elif variation.values != "own":
        lines.append(f"_draw_otherwise(monkeypatch, lambda x: {VALUES[variation.values][1]})")
    elif resize and not resize.parameter:
        lines.append(f"_draw_otherwise(monkeypatch, lambda x: x, {{{resize.old}: {resize.new}}})")
    return lines


def resized(value: Any, resize: Resize) -> Any:
    if resize.place is None:
        return resize.new
    return type(value)(resize.new if place == resize.place else each for place, each in enumerate(value))


def tighter_tolerance(tested: Tested, mutant: Mutant) -> tuple[str, float] | None:
    """A comparison, and an atol = rtol for it that the original passes in every test and this mutant fails."""
    found = []
    for comparison, needed in mutant.needs.items():
        least = max(_LEAST_TOLERANCE, _ROOM * max(test.needs.get(comparison, 0) for test in tested.tests))
        power = 10.0 ** math.floor(math.log10(least))
        tolerance = float(f"{next(each * power for each in (1, 2, 5, 10) if each * power >= least):.0e}")
        if needed > tolerance * (1 + tolerance):  # whichever side the tolerance is relative to
            found.append((needed / tolerance, comparison, tolerance))
    return max(found)[1:] if found else None


def suggest_tests(matrix: Matrix, survivors: list[Mutant], most: int = MOST_TESTS) -> list[SuggestedTest]:
    """The few variations that the most survivors fail. Each has passed the original."""
    tested, sets = matrix.tested, {}
    for trial, variation in enumerate(tested.variations, len(tested.tests)):
        if tested.tests[variation.test].call and variation.order == NATURAL_ORDER:
            cells = (matrix.cells[each.id].get(trial) for each in survivors)
            sets[trial] = sum(bool(attempts and not attempts[0].native) << bit for bit, attempts in enumerate(cells))
    trials, bits = [None, *sets], [0, *sets.values()]  # the choice starts from an anchor, here an empty one
    suggested = []
    for place in choosing.exact(bits, [0], most + 1)[0]:
        if (chosen := trials[place]) is not None:
            caught = [each.id for bit, each in enumerate(survivors) if bits[place] >> bit & 1]
            suggested.append(_written(tested, chosen, caught))
    return suggested


def as_python(tests: list[SuggestedTest]) -> dict[str, str]:
    """By test file, what to paste at its end."""
    pasted = {}
    for file in dict.fromkeys(each.file for each in tests):
        codes = list(dict.fromkeys(each.code for each in tests if each.file == file))
        pasted[file] = "\n\n".join([text for name, text in HELPERS.items() if name in "".join(codes)] + codes)
    return pasted


def _written(tested: Tested, trial: int, caught: list[str]) -> SuggestedTest:
    test, variation = tested.input_of(trial)
    assert test.call and variation
    arguments, lines = dict(test.call.arguments), setup_lines(variation)
    if (resize := variation.resize) and resize.parameter:
        arguments[resize.parameter] = repr(resized(ast.literal_eval(arguments[resize.parameter] or ""), resize))
    fixtures = dict.fromkeys(["monkeypatch"] * (len(lines) > 1) + [name for name, e in arguments.items() if e is None])
    lines.append(f"{test.call.function}({', '.join(f'{name}={each or name}' for name, each in arguments.items())})")
    varied = f"{resize.parameter or 'length'}_{resize.new}" if resize else f"{variation.values}_values"
    name = f"{test.call.function.rpartition('.')[2]}_with_{varied}"
    name += f"_{digest(repr(lines).encode())[:4]}"  # or a second of that name would hide it
    code = "\n    ".join([f"def {name}({', '.join(fixtures)}):", *lines]) + "\n"
    return SuggestedTest(name, test.file, tested.describe(trial), caught, code)
