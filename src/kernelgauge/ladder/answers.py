"""Recipes out of whatever a model wrote. Nothing in it is ever run, and a flaw costs as little as it can."""

import json
import re

from kernelgauge.ladder.records import Answer, Complaint
from kernelgauge.ladder.space import Space

_KEYED = re.compile(r'"recipes"\s*:\s*\[')
_BARE = re.compile(r"\[(?=\s*\{)")
_GAP = re.compile(r"\s*,?\s*")
_MOST_READ = 1000


def read_answer(text: str, space: Space, budget: int) -> Answer:
    """The first `budget` entries count, whether they are sound or not: no rung gets more tries than another."""
    entries, complaints = _entries(text.rpartition("</think>")[2].strip())
    answer = Answer([], complaints, text)
    for number, entry in enumerate(entries, 1):
        found = space.admit(entry) if number <= budget else Complaint("over_budget", f"only {budget} were asked for")
        if found in answer.recipes:
            found = Complaint("repeated", "it is the same as an earlier one")
        if isinstance(found, Complaint):
            answer.complaints.append(Complaint(found.flaw, f"recipe {number}: {found.detail}"))
        else:
            answer.recipes.append(found)
    return answer


def _entries(text: str) -> tuple[list[object], list[Complaint]]:
    """From the last list of recipes, since a model may quote the example or think aloud first."""
    opening = [*_KEYED.finditer(text)][-1:] or [each for each in [_BARE.search(text)] if each]
    if not opening:
        return [], [Complaint("no_recipes", "it holds no list of recipes")]
    entries: list[object] = []
    place, decoder = opening[0].end(), json.JSONDecoder()
    while len(entries) < _MOST_READ:
        place = gap.end() if (gap := _GAP.match(text, place)) else place
        if text.startswith("]", place):
            break
        try:
            entry, place = decoder.raw_decode(text, place)
        except (ValueError, RecursionError):
            return entries, [Complaint("broken_json", f"it is cut short or isn't JSON at recipe {len(entries) + 1}")]
        entries.append(entry)
    if not entries:
        return [], [Complaint("no_recipes", "its list is empty")]
    is_alone = text[0] in "{[" and text[-1] in "}]"
    return entries, [] if is_alone else [Complaint("wrapped", "its JSON stood in prose or a fence, and was read")]
