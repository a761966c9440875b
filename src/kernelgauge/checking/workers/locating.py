"""Make a rejected call again on the emulator, with every access watched, and say which one went wrong."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from msgspec.structs import replace as with_fields

from kernelgauge.base.causes import Location
from kernelgauge.build import syntax
from kernelgauge.build.artifacts import Built, Extension, Target
from kernelgauge.build.unit import Unit
from kernelgauge.checking.messages import Clue
from kernelgauge.devices.base import Device
from kernelgauge.devices.sightings import Access, Sighting, emulators_sightings
from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.languages.triton.calls import Tally

_SHARED = re.compile(r"__shared__[^;(]*?;")


@contextlib.contextmanager
def watching(
    solution: LoadedSolution,
    device: Device,
    build: Callable[[Extension, Target], Built],
    tally: Tally,
    clues: list[Clue],
) -> Iterator[None]:
    """Around the call. Afterwards `clues` holds what was seen."""
    target, tally.sightings = with_fields(device.target, supervised=False, watched=True), {}
    builds = {each.extension: build(each.extension, target) for each in solution.load_inline.loaded if each.module}
    with contextlib.ExitStack() as stack:
        for extension, built in builds.items():
            stack.enter_context(solution.swapped(extension, built))
        yield
        sources: dict[str, str] = {}  # by kernel

        def name_of(stub: str, parameter: int) -> tuple[str, str | None]:
            extension, built = next(each for each in builds.items() if stub in each[1].host.kernels)
            kernel = built.host.kernels[stub].rpartition("&")[2].partition("<")[0].rpartition("::")[2].rstrip(")")
            sources[kernel] = extension.cuda
            return kernel, _parameter(extension.cuda, kernel, parameter)

        for each in emulators_sightings(device.runtime, name_of):
            clues.append(_clue(_in_solution(each, sources[each.kernel], solution)))
    for each in tally.sightings.values():
        clues.append(_clue(_moved(each, lambda access: solution.place(access.file, access.line))))


def _parameter(source: str, kernel: str, place: int) -> str | None:
    function = next((each for each in Unit(source).functions if each.is_kernel and each.name == kernel), None)
    listed = next((e for e in syntax.walk(function.node) if e.type == "parameter_list"), None) if function else None
    parameters = [each for each in listed.named_children if each.type != "comment"] if listed else []
    if not 0 <= place < len(parameters):
        return None
    return syntax.text(syntax.declared_name(parameters[place].child_by_field_name("declarator"))) or None


def _in_solution(sighting: Sighting, source: str, solution: LoadedSolution) -> Sighting:
    if sighting.shared:  # its name is known if the lines at fault have just one such array in common
        names, lines = set(re.findall(r"(\w+)\s*[\[;,]", " ".join(_SHARED.findall(source)))), source.split("\n")
        for access in filter(None, (sighting.access, sighting.earlier)):
            names &= set(re.findall(r"\w+", lines[access.line - 1] if access.line else ""))
        sighting = replace(sighting, buffer=names.pop() if len(names) == 1 else None)
    return _moved(sighting, lambda access: solution.place_in_cuda(source, access.line))


def _moved(sighting: Sighting, place_of: Callable[[Access], Location]) -> Sighting:
    def move(access: Access) -> Access:
        place = place_of(access)
        return replace(access, line=place.line, file=place.file)

    return replace(sighting, access=move(sighting.access), earlier=sighting.earlier and move(sighting.earlier))


def _clue(seen: Sighting) -> Clue:
    access, size = seen.access, seen.item_bytes
    buffer = seen.buffer or ("a shared array" if seen.shared else "a buffer")
    if seen.buffer_bytes is None:
        what = "an address that is far from every buffer"
    elif seen.kind == "misaligned":
        what = f"{size} bytes at byte {seen.offset_bytes:,} of {buffer}, which is no multiple of {size}"
    else:
        is_whole = not seen.offset_bytes % size and not seen.buffer_bytes % size and size <= 8
        unit, step = ("element", size) if is_whole else ("byte", 1)
        what = f"{f'{size} bytes at ' * (not is_whole)}{unit} {seen.offset_bytes // step:,} of {buffer}"
        what += f", which has {seen.buffer_bytes // step:,}" * (not seen.earlier)
    words = f"In {seen.kernel}, {_doing(access, what)}"
    if seen.earlier:
        words += f", after {_doing(seen.earlier, 'it')}, and nothing orders the two"
    return Clue(seen.kind, f"{words}.", Location(access.file, access.line, seen.kernel, seen.buffer))


def _doing(access: Access, what: str) -> str:
    return (
        f"{access.who}{f' at line {access.line}' * bool(access.line)} {'writes' if access.writes else 'reads'} {what}"
    )
