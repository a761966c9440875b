"""Mutants with the same machine code in the same place are one fault."""

from collections.abc import Iterable

from kernelgauge.run.records import Mutant


def mark_twins(mutants: Iterable[Mutant]) -> list[Mutant]:
    """The first of each kind stands, unless it is a duplicate already. Returns those that are now its duplicates."""
    first: dict[tuple[int | None, int, str], str] = {}
    marked = []
    for mutant in mutants:
        code = mutant.site, mutant.extension, mutant.digest
        if code in first:
            mutant.stage, mutant.detail = "duplicate", f"the same machine code as {first[code]}"
            mutant.finished, mutant.unsafe_on = False, []
            marked.append(mutant)
        elif mutant.digest and mutant.stage != "duplicate":
            first[code] = mutant.id
    return marked
