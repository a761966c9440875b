"""The inputs that the witness search tries, in order."""

from msgspec.structs import replace

from kernelgauge.analysis.protocols import PROTOCOLS
from kernelgauge.devices.facts import FORWARD_ORDER, REVERSE_ORDER, Conditions
from kernelgauge.problem.recipe import Recipe, Sizes
from kernelgauge.run.records import Trial

_SHUFFLED = REVERSE_ORDER + 1

# Each reaches faults that values between 0 and 1 can't.
_TARGETED = [
    Recipe("normal", scale=8),  # past an activation's thresholds
    Recipe(scale=-1, offset=-1),  # all negative: a maximum that starts from 0
    Recipe("normal", scale=1e-3),  # near an epsilon
    Recipe("normal", offset=100),  # exp() overflows without its maximum
    Recipe("normal", structure="spikes"),  # one element outweighs the rest of its sum
    Recipe("normal", structure="ties"),
    Recipe("normal", structure="sparse"),
]


def plan_trials(stated: Sizes, small: Sizes, edges: list[Sizes], *, has_weights: bool) -> list[Trial]:
    """Where `small` is not `stated`, a targeted input runs small first, and at full size only where that paid."""

    def strict(recipe: Recipe, sizes: Sizes, order: int, *, required: bool = False, scout: int | None = None) -> Trial:
        return Trial(replace(recipe, sizes=sizes), Conditions(poison=True, order=order), required, scout)

    draws = [Trial(Recipe(sizes=stated, seed=seed)) for seed in range(max(each.draws for each in PROTOCOLS))]
    # Trials of one recipe stand together, so that its answer is computed once.
    trials = [replace(draws[0], required=True), strict(Recipe(), stated, FORWARD_ORDER, required=True)]
    trials.append(strict(Recipe("normal"), stated, _SHUFFLED, required=True))
    trials.append(strict(Recipe("normal", structure="needles"), stated, FORWARD_ORDER))  # sharp, however long the sum
    recipes = _TARGETED + [Recipe("normal", other_weights=True, seed=1)] * has_weights
    targeted = [(Recipe(), order) for order in (REVERSE_ORDER, _SHUFFLED + 1)]
    targeted += [(recipe, _SHUFFLED + 2 + i) for i, recipe in enumerate(recipes)]
    first_scout = len(trials)
    trials += [strict(recipe, small, order, required=recipe == Recipe()) for recipe, order in targeted]
    if small != stated:
        trials += [strict(each, stated, order, scout=first_scout + i) for i, (each, order) in enumerate(targeted)]
    for sizes in edges:
        trials.append(strict(Recipe(), sizes, FORWARD_ORDER))
        trials.append(strict(Recipe("normal"), sizes, REVERSE_ORDER))
        trials.append(strict(_TARGETED[1], sizes, _SHUFFLED))
    return trials + draws[1:]  # last, since only a mutant with a witness is scored


def screening_trial(sizes: Sizes) -> Trial:
    return Trial(Recipe(sizes=sizes), Conditions(poison=True, order=FORWARD_ORDER))
