"""`ladder`."""

import contextlib
from pathlib import Path
from typing import Annotated, Literal

import typer

from kernelgauge.base.errors import InputError, NoAnswerError
from kernelgauge.cli.options import Jobs, Json, RunFolder
from kernelgauge.devices.choice import DeviceName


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
    """Measure how many survivors a model's inputs kill.

    They are the faults that a checker misses. At each rung, the model is told more.
    """
    from kernelgauge.base.endpoint import Endpoint, Patience
    from kernelgauge.base.files import clean
    from kernelgauge.cli import output
    from kernelgauge.cli.progress import TerminalProgress
    from kernelgauge.cli.tables.ladder import print_ladder
    from kernelgauge.ladder.asking import ByEndpoint, ByFiles
    from kernelgauge.ladder.pipeline import Options, run_ladder
    from kernelgauge.process.machine import usable_cores
    from kernelgauge.trials.protocols import find_protocol

    if endpoint is not None and (prompts or not model):
        raise InputError("--endpoint needs --model, and doesn't go with --prompts.")
    chosen = None if protocol is None else find_protocol(protocol)
    model = model and clean(model)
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
        print_ladder(result)
    if result.waiting:
        way = "Repeat the command with its --endpoint or --prompts"
        if prompts:
            way = f"Save the answer to each {prompts}/rung-*/NAME.prompt.md as NAME.answer.txt, and repeat the command"
        total = len(result.waiting) + len(result.problems)
        raise NoAnswerError(f"Answers are lacking for {len(result.waiting)} of {total} problems. {way}.")
