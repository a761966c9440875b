"""`ladder`, and its table."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kernelgauge.cli.options import Jobs, Json, RunFolder
from kernelgauge.devices.choice import DeviceName
from kernelgauge.errors import InputError, NoAnswerError

if TYPE_CHECKING:
    from kernelgauge.ladder.results import Kills, LadderResult


def ladder(
    run: RunFolder,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible API. Its key goes in KERNELGAUGE_API_KEY.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="The model to ask; with --prompts, the one that answered.")] = None,
    prompts: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the prompts here, and read the answers beside them.")
    ] = None,
    protocol: Annotated[
        str | None, typer.Option(metavar="NAME_OR_FILE", help="Whose survivors to kill.  [default: kernelbench-v0.1]")
    ] = None,
    problems: Annotated[int | None, typer.Option(min=1, help="Take this many of the problems with survivors.")] = None,
    inputs: Annotated[
        int | None, typer.Option(min=1, max=50, help="Each rung's budget for a problem.  [default: 5]")
    ] = None,
    witness: Annotated[
        Literal["measured", "paper"] | None, typer.Option(help="What proves a fault.  [default: paper]")
    ] = None,
    contract: Annotated[
        Literal["general", "fixed"] | None,
        typer.Option(help="fixed allows no other shapes or weights.  [default: general]"),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Keeps a second ladder in the same run.")] = None,
    requests: Annotated[int, typer.Option(min=1, max=64, help="How many requests to send at once.")] = 4,
    timeout: Annotated[int, typer.Option(min=1, max=86_400, help="Seconds to wait for one reply.")] = 300,
    device: Annotated[DeviceName, typer.Option(help="auto is the run's own.")] = "auto",
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Measure how many of a checker's survivors a model's inputs kill, as the model is told more."""
    from kernelgauge.analysis.protocols import find_protocol
    from kernelgauge.cli import output
    from kernelgauge.cli.progress import TerminalProgress
    from kernelgauge.endpoint import Endpoint, Patience
    from kernelgauge.ladder.asking import ByEndpoint, ByFiles
    from kernelgauge.ladder.pipeline import Options, run_ladder
    from kernelgauge.worker.machine import usable_cores

    if endpoint is not None and (prompts or not model):
        raise InputError("--endpoint needs --model, and doesn't go with --prompts.")
    chosen = None if protocol is None else find_protocol(protocol)
    model = model and model.encode(errors="replace").decode()
    options = Options(chosen, witness, contract, inputs, model, problems, name, device, jobs or usable_cores())
    with contextlib.ExitStack() as stack:
        asker: ByEndpoint | ByFiles | None = ByFiles(prompts) if prompts else None
        if endpoint is not None and model:
            client = Endpoint(endpoint, model, Patience(timeout))
            asker = ByEndpoint(stack.enter_context(contextlib.closing(client)), requests)
        result = run_ladder(run, asker, options, stack.enter_context(TerminalProgress(1)))
    if json:
        output.print_json(result)
    elif result.problems:
        _print_ladder(result)
    if result.waiting:
        way = "Repeat the command with its --endpoint or --prompts"
        if prompts:
            way = f"Save the answer to each {prompts}/rung-*/NAME.prompt.md as NAME.answer.txt, and repeat the command"
        total = len(result.waiting) + len(result.problems)
        raise NoAnswerError(f"Answers are lacking for {len(result.waiting)} of {total} problems. {way}.")


def _print_ladder(result: "LadderResult") -> None:
    from kernelgauge.cli.output import console, plain, say, table

    def share(kills: "Kills") -> str:
        return "-" if kills.rate is None else f"{kills.killed} {kills.rate:>6.1%}"

    where, count = "the emulator (not GPU figures)" if result.emulated else result.device, len(result.problems)
    first = result.rungs[0]
    say(
        f"\n{first.survivors} survivors of {result.protocol} in {count} problem{'s' * (count > 1)}, on {where}.", "bold"
    )
    say(f"Witness: {result.witness}. Contract: {result.contract}. Each rung has {result.inputs} inputs a problem.")
    say(f"Rungs 1 to 3 are model-written, by {result.model or 'a model that --model has not named'}.\n")
    listing = table("rung", "killed", "95% interval", f"of {first.not_shown.survivors} not shown", "valid inputs")
    for column in listing.columns[1:]:
        column.justify = "right"
    for each in result.rungs:
        span = f"{each.interval[0]:.1%} to {each.interval[1]:.1%}" if each.interval else "-"
        valid = f"{each.valid_inputs} of {result.inputs * count}"
        listing.add_row(*map(plain, (f"{each.rung} {each.knowledge}", share(each), span, share(each.not_shown), valid)))
    console().print(listing)
    say()
    for each in result.rungs:
        counts = {"false rejects": each.false_rejects, "invalid inputs": each.invalid_inputs}
        counts |= {flaw.replace("_", " "): number for flaw, number in each.flaws.items()}
        counts |= {"undecided survivors": each.undecided}
        if any(counts.values()):
            say(f"Rung {each.rung}: " + ", ".join(f"{name} {n}" for name, n in counts.items() if n) + ".")
    if any(each.rejections for each in result.rungs):
        say("--json gives the reason for each.")
    if any("request_failed" in each.flaws for each in result.rungs):
        say("A failed request kills nothing. Repeat the command to ask again.")
