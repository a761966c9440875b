"""`rollout` and `replay`."""

import contextlib
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kernelgauge.base.errors import InputError, NoAnswerError
from kernelgauge.base.warning import warn_once
from kernelgauge.cli.options import AllowRead, Device, Jobs, Json, RequireConfinement
from kernelgauge.devices.choice import DeviceName

if TYPE_CHECKING:
    from kernelgauge.gym.rollout import Entry
    from kernelgauge.service.checker import Checker

_Server = Annotated[
    str | None, typer.Option(metavar="URL", help="Check on a `kernelgauge serve`. Its token goes in KERNELGAUGE_TOKEN.")
]


def rollout(
    endpoint: Annotated[
        str, typer.Option(metavar="URL", help="An OpenAI-compatible API. Its key goes in KERNELGAUGE_API_KEY.")
    ],
    model: Annotated[str, typer.Option(help="The model to ask.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where episodes are kept. Repeat a command to resume.")],
    problems: Annotated[
        list[Path] | None, typer.Argument(help="Problem files, folders or bundled names.  [default: the bundled ones]")
    ] = None,
    language: Annotated[Literal["cuda", "hip", "triton"], typer.Option(help="Of the kernels.")] = "cuda",
    contract: Annotated[Literal["fixed", "general"], typer.Option(help="As for check.")] = "fixed",
    precision: Annotated[Literal["fp32", "tf32"], typer.Option(help="As for check.")] = "fp32",
    rounds: Annotated[int, typer.Option(min=1, max=100, help="The most that an episode may take.")] = 4,
    episodes: Annotated[int, typer.Option(min=1, max=1000, help="How many for each problem.")] = 1,
    min_own_share: Annotated[float, typer.Option(help="Of device time, in the solution's own kernels.")] = 0.5,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="All the time that one solution may take.")] = 180,
    requests: Annotated[int, typer.Option(min=1, max=512, help="How many episodes to play at once.")] = 4,
    reply_timeout: Annotated[int, typer.Option(min=1, max=86_400, help="Seconds to wait for one reply.")] = 600,
    retries: Annotated[int, typer.Option(min=0, max=100, help="For a request that fails or is told to wait.")] = 5,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Of a reply.  [default: the endpoint's]")] = None,
    temperature: Annotated[float | None, typer.Option(min=0, max=100, help="[default: the endpoint's]")] = None,
    cautions: Annotated[
        bool, typer.Option("--cautions", help="Seek them, and tell the model. No score changes.")
    ] = False,
    allow_read: AllowRead = None,
    require_confinement: RequireConfinement = False,
    server: _Server = None,
    device: Device = "auto",
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Let a model write kernels in rounds, and measure how it does."""
    from kernelgauge.base.endpoint import Endpoint, Patience
    from kernelgauge.base.files import clean, holding
    from kernelgauge.cli import output
    from kernelgauge.cli.tables.calibration import print_calibration
    from kernelgauge.formats.lookup import find_problems
    from kernelgauge.gym.assignments import Assignment, make_rules
    from kernelgauge.gym.calibration import calibrate
    from kernelgauge.gym.rollout import plan, roll_out
    from kernelgauge.process.confinement.terms import make_access

    if allow_read and server:
        raise InputError("What may be read is the server's to say. Give --allow-read to `kernelgauge serve`.")
    access = make_access(allow_read, require_confinement)
    terms = {"contract": contract, "precision": precision, "min_own_share": min_own_share, "timeout": timeout}
    rules, model = (
        make_rules(language=language, rounds=rounds, **terms, **{"cautions": True} if cautions else {}),
        clean(model),
    )
    tasks = [Assignment(problem, rules) for problem in find_problems(problems or [])]
    if temperature is not None and math.isnan(temperature):
        raise InputError("--temperature is not a number. Give one from 0 up, such as 0.7.")
    asked = {"max_tokens": max_tokens, "temperature": temperature}
    sampling = {name: value for name, value in asked.items() if value is not None}
    with (
        contextlib.closing(Endpoint(endpoint, model, Patience(reply_timeout, retries), sampling)) as client,
        holding(out),
        contextlib.closing(_open_checker(server, device, jobs)) as checker,
    ):
        entries = plan(tasks, episodes, model, checker.device, out, sampling)
        roll_out(entries, client, checker, requests, _tell, access)
    found = calibrate([each.episode for each in entries], checker.device, checker.emulated)
    warnings = {text for entry in entries for each in entry.episode.rounds for text in each.result.warnings}
    for text in warnings:
        warn_once(text)
    (output.print_json if json else print_calibration)(found)
    if found.unfinished:
        why = next(each.failure for each in entries if each.failure)
        raise NoAnswerError(
            f"{found.unfinished} of {len(entries)} episodes are unfinished, since the endpoint failed: {why}. "
            "Every finished round is kept. Repeat the command to go on."
        )
    if not found.finished:
        raise NoAnswerError(f"No episode could be judged. {entries[0].episode.rounds[-1].result.reason}")


def replay(
    episodes: Annotated[Path, typer.Argument(help="An episode's file, or a folder of them.")],
    server: _Server = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Judge stored rounds again, on the same inputs. Exits with 1 if a verdict differs."""
    from kernelgauge.cli import output
    from kernelgauge.gym import episodes as stored

    paths = sorted(episodes.glob(f"*{stored.SUFFIX}")) if episodes.is_dir() else [episodes]
    loaded = {path: stored.load(path) for path in paths}
    if not any(each.rounds for each in loaded.values()):
        raise InputError(f"{episodes} holds no round. Name an episode's file, or the --out of a rollout.")
    with contextlib.closing(_open_checker(server, device, 1)) as checker:
        rows = [
            {"episode": path.name, "round": number, "stored": then.result.verdict, "replayed": now.verdict}
            for path, episode in loaded.items()
            for number, (then, now) in enumerate(zip(episode.rounds, stored.replay(episode, checker), strict=True), 1)
        ]
    (output.print_json if json else output.print_rows)(rows)
    raise typer.Exit(any(row["stored"] != row["replayed"] for row in rows))


def _open_checker(server: str | None, device: DeviceName, jobs: int | None) -> "Checker":
    from kernelgauge.service.local import whole_machine
    from kernelgauge.service.remote import RemoteChecker

    return whole_machine(device, jobs) if server is None else RemoteChecker(server, device)


def _tell(entry: "Entry") -> None:
    from kernelgauge.cli.output import aside

    name, rounds = entry.episode.task.problem.name, entry.episode.rounds
    if entry.failure:
        text = f"{name}: no reply: {entry.failure}"
    else:
        text = f"{name}, round {len(rounds)}: {rounds[-1].result.verdict}. {rounds[-1].result.reason[:160]}"
    aside(" ".join(text.split()))
