"""Other inputs for a project's tests: the search for a witness, and for a test that would catch what they miss."""

from collections.abc import Iterator

from msgspec.structs import replace

from kernelgauge.devices.facts import FORWARD_ORDER, REVERSE_ORDER, Conditions
from kernelgauge.run.tested import VALUES, Resize, Test, Tested, Values, Variation
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.trial import Trial

_MOST_VARIED = 8  # tests of one file
_MOST_LENGTHS = 3  # of one test
_FEW_STEPS = 4  # a test with fewer is likely to have one row
_LONG = 2053  # past the usual limits on a block, and prime
_MOST_ELEMENTS = 2**27  # that a test may grow to, over all its launches. Its tensors are often drawn on the CPU.
_LARGER: tuple[Values, ...] = ("large", "huge")


def plan_variations(tests: list[Test]) -> list[Variation]:
    """Of a few tests that together reach all that any does. Those in full precision show most."""
    variations: list[Variation] = []
    wide = _covering(tests, [place for place, each in enumerate(tests) if not each.narrow])
    known = set[object]().union(*(_reach(tests[place]) for place in wide))
    for place in wide + _covering(tests, [place for place, each in enumerate(tests) if each.narrow]):
        if place in wide or not _reach(tests[place]) <= known:
            variations += _variations_of(place, tests[place])
        elif tests[place].drawn:  # a half type adds its own ways to overflow
            variations += [Variation(place, values) for values in _LARGER]
    return variations


def trials_of(tested: Tested) -> list[Trial]:
    """What the analyses know a column by."""
    trials = [Trial(Recipe(), Conditions(poison=True), required=True)] * len(tested.tests)
    for each in tested.variations:
        sizes = {each.resize.parameter or "length": each.resize.new} if each.resize else {}
        trials.append(Trial(replace(VALUES[each.values][2], sizes=sizes), Conditions(True, each.order)))
    return trials


def _reach(test: Test) -> set[object]:
    return {(key, one) for reach in (test.lines, test.kernels) for key, each in reach.items() for one in each}


def _covering(tests: list[Test], places: list[int]) -> list[int]:
    chosen: list[int] = []
    left = set[object]().union(*(_reach(tests[place]) for place in places))

    def worth(place: int) -> tuple[int, bool, bool, bool, int]:
        test = tests[place]
        return len(_reach(test) & left), bool(test.call), bool(test.drawn), not 0 < test.effort < _FEW_STEPS, -place

    while left and len(chosen) < _MOST_VARIED // 2:
        chosen.append(max(places, key=worth))
        left -= _reach(tests[chosen[-1]])
    return chosen


def _variations_of(place: int, test: Test) -> Iterator[Variation]:
    for values in VALUES:
        if values != "own" and (test.makes_ones if values == "uneven" else test.drawn):
            yield Variation(place, values)
    for parameter, axis, old in _lengths(test)[:_MOST_LENGTHS]:
        # One that leaves lanes of its block empty; one that needs a second block; one that is longer than any.
        for new in dict.fromkeys([old - 3 if old >= 16 else old + 3, 2 * old + 5, max(_LONG, 2 * old + 5)]):
            if test.elements * new <= _MOST_ELEMENTS * old or new < old:
                yield Variation(place, resize=Resize(parameter, axis, old, new))
    yield from (Variation(place, order=order) for order in (FORWARD_ORDER, REVERSE_ORDER))


def _lengths(test: Test) -> list[tuple[str | None, int | None, int]]:
    """The test's parameters if they hold any, those that are lengths of its random tensors first."""
    found: list[tuple[str | None, int | None, int]] = []
    for name, value in test.call.sizes.items() if test.call else ():
        found += [(name, None, value)] if isinstance(value, int) else [(name, *each) for each in enumerate(value)]
    found = [each for each in found if each[2] > 0]
    found.sort(key=lambda each: test.drawn.index(each[2]) if each[2] in test.drawn else len(test.drawn))
    named = {old for _, _, old in found}
    return found + [(None, None, each) for each in test.drawn if each > 0 and each not in named]
