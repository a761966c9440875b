"""`reproduce`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kernelgauge.cli.options import AnyRun, Device, Json, ProblemPaths, Witness
from kernelgauge.cli.reading import open_for_good

if TYPE_CHECKING:
    from kernelgauge.reproduction.witnessing import Reproduced

_STYLES = {"-": "red", "+": "green"}


def reproduce(
    run: AnyRun,
    mutant_id: Annotated[str, typer.Argument(help="An id that `mutants` lists.")],
    problems: ProblemPaths = None,
    witness: Witness = "measured",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Run one mutant on its witness, and show the difference."""
    from kernelgauge.cli import output
    from kernelgauge.reproduction import witnessing

    with output.waiting("Building and running the correct kernel, and then the mutant."):
        shown = witnessing.reproduce(open_for_good(run, None), mutant_id, problems or (), witness, device)
    (output.print_json if json else _print)(shown)


def _print(shown: "Reproduced") -> None:
    from kernelgauge.cli.output import print_figures, say

    say(f"{shown.id}  {shown.problem}  {shown.rule}\n", "bold")
    for sign, number, text in shown.lines:
        say(f"{number or '':>5} {sign} {text}".rstrip(), _STYLES.get(sign, "dim"))
    stand_in = " (in place of its witness, which needs a GPU)" * (not shown.is_the_witness)
    say(f"\nRun on {'the emulator' if shown.emulated else shown.device}. Input: {shown.input}{stand_in}.")
    say(f"The correct kernel passes. The mutant fails: {shown.failure.rstrip('.')}.", "bold")
    if shown.difference:
        say(f"{shown.difference[0].upper()}{shown.difference[1:]}.")
    if shown.elements:
        print_figures(["furthest off", "should be", "is"], [(e.index, e.expected, e.found) for e in shown.elements])
