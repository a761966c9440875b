"""The inputs of one check, all drawn from its one secret seed."""

import random
from collections.abc import Sequence

from msgspec.structs import replace

from kernelgauge.task.recipe import Recipe, Shapes, Sizes
from kernelgauge.trials.protocols import find_protocol

# The file that `audit` scores `check` by. The calls in a forced order, or with no poison, are Attempt's own.
_INPUTS = find_protocol("kernelgauge").inputs
_USUAL = [each for each in _INPUTS if (each.contract, each.order, each.prefill) == ("any", "natural", None)]
_KINDS = [each.kind for each in _USUAL for _ in range(each.trials)]
_GENERAL = [each for each in _INPUTS if each.contract == "general"]
_MOST_ALTERED = 2


def stated_recipes(
    random_source: random.Random,
    sizes: Sizes,
    float_inputs: int,
    kinds: list[Recipe] | None = None,
    besides: Sequence[Recipe] = (),
) -> list[Recipe]:
    """All but the first call's, which is on the problem's own values. `kinds` replace ours; `besides` join them."""
    kinds = _KINDS if kinds is None else [Recipe(), Recipe(), *(each for each in kinds if not has_own_values(each))]
    for kind in (replace(each, seed=0) for each in besides):
        kinds = kinds + [kind] * (kind not in kinds)
    groups = [[replace(kind, sizes=sizes, seed=fresh_seed(random_source))] for kind in kinds]
    # Each of these differs from the call before it in a few elements of one input, which no replay survives.
    for group in groups[:2]:
        group += [replace(group[0], altered_draws=count + 1) for count in range(min(float_inputs, _MOST_ALTERED))]
    random_source.shuffle(groups)
    return [recipe for group in groups for recipe in group]


def general_recipes(random_source: random.Random, sizes: Sizes, shapes: Shapes) -> list[Recipe]:
    """A shape at a time, and its other weights last, so that each model is made once."""
    other = {"other_weights": True, "weights_seed": fresh_seed(random_source)}
    small = [each for each in shapes.reduced[:1] if each and not sizes]  # or all calls so far were at a small one
    places = [(sizes, "stated"), *((each, "small") for each in small), *((each, "edges") for each in shapes.edges)]
    recipes = [
        replace(each.kind, sizes=at, **(other if each.redraws(shapes.has_weights) else {}))
        for at, place in places
        for each in _GENERAL
        if each.shapes == place and each.applies(shapes.has_weights)
    ]
    return [replace(recipe, seed=fresh_seed(random_source)) for recipe in recipes]


def last_resorts(sizes: Sizes) -> list[Recipe]:
    """Sharp where a layer's bias fills a long sum with like terms, which only a far larger value outweighs."""
    return [Recipe("normal", scale=scale, structure="needles", sizes=sizes) for scale in (2**10, 2**20)]


def sharpening_recipes(sizes: Sizes) -> list[Recipe]:
    return [replace(kind, sizes=sizes) for kind in _KINDS[1:]] + last_resorts(sizes)


def has_own_values(recipe: Recipe) -> bool:
    return replace(recipe, sizes={}, seed=0, altered_draws=0) == Recipe()


def fresh_seed(random_source: random.Random) -> int:
    return random_source.getrandbits(62)
