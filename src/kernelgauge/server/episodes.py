"""The routes that play episodes. They are stored as the gym stores them, so `replay` reads them."""

import contextlib
import re
import uuid
from pathlib import Path
from typing import Annotated

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct

from kernelgauge.checking.result import Result
from kernelgauge.gym import blame, episodes
from kernelgauge.gym.assignments import Assignment, EpisodeTerms
from kernelgauge.gym.replies import code_of
from kernelgauge.server.checks import Named, Text, problem_of, result_of
from kernelgauge.server.dispatcher import Dispatcher
from kernelgauge.server.guard import read
from kernelgauge.server.refusal import Refusal, respond
from kernelgauge.server.store import MOST_KEPT, digest_of
from kernelgauge.service.checker import Submission
from kernelgauge.task.task import Task


class _Opening(EpisodeTerms, frozen=True, kw_only=True):
    problem: Text | Task
    files: Named = msgspec.field(default_factory=dict)


class _Reply(Struct, forbid_unknown_fields=True):
    reply: Text
    round: Annotated[int, Meta(ge=1)] | None = None  # with it, asking twice plays once


def prune(folder: Path, before: float) -> None:
    ages = []
    for path in folder.glob(f"*{episodes.SUFFIX}"):
        with contextlib.suppress(OSError):
            ages.append((path.stat().st_mtime, path))
    for rank, (changed_at, path) in enumerate(sorted(ages, reverse=True)):
        if changed_at <= before or rank >= MOST_KEPT:
            path.unlink(missing_ok=True)


def routes(dispatcher: Dispatcher, folder: Path) -> APIRouter:
    router = APIRouter()

    def path_of(episode_id: str) -> Path:
        return folder / f"{episode_id}{episodes.SUFFIX}"

    def load(episode_id: str) -> episodes.Episode:
        if not re.fullmatch("[0-9a-f]{32}", episode_id) or not path_of(episode_id).exists():
            raise Refusal(404, f"There is no episode {episode_id[:100]!r}. It may have expired.")
        return episodes.load(path_of(episode_id))

    async def check(name: str, submission: Submission) -> Result:
        (job,) = await dispatcher.finish({f"{name}/{digest_of(submission)}": submission})
        return result_of(job)

    async def judge(name: str, submission: Submission) -> Result:
        """As `blame.judge`, through the queue."""
        result = await check(name, submission)
        if blame.is_in_doubt(result) and (await check(name, blame.control_for(submission))).score is not None:
            return blame.charged(await check(f"{name}/again", submission))
        return result

    @router.post("/episodes")
    async def begin(request: Request) -> Response:
        fields = msgspec.structs.asdict(await read(request, _Opening))
        problem = problem_of(fields.pop("problem"), fields.pop("files"))
        episode_id, episode = uuid.uuid4().hex, episodes.begin(Assignment(problem, EpisodeTerms(**fields)))
        episodes.save(episode, path_of(episode_id))
        return respond({"id": episode_id, "observation": episode.prompt}, 201)

    @router.post("/episodes/{episode_id}/rounds")
    async def play(episode_id: str, request: Request) -> Response:
        asked, episode = await read(request, _Reply), load(episode_id)
        number, solution = asked.round or len(episode.rounds) + 1, code_of(asked.reply)
        if number > len(episode.rounds):
            if episode.state != "open" or number > len(episode.rounds) + 1:
                raise Refusal(409, f"There is no `round` {number}: after {len(episode.rounds)}, it is {episode.state}.")
            result = await judge(f"{episode_id}/{number}", episode.task.submission(solution))
            episode = load(episode_id)  # another request may have played this round meanwhile
            if number > len(episode.rounds):
                episode.add(asked.reply, solution, result)
                episodes.save(episode, path_of(episode_id))
        del episode.rounds[number:]
        if episode.rounds[-1].solution != solution:
            raise Refusal(409, f"`round` {number} was played with another reply.")
        return respond(episode.last_step()._asdict())

    @router.get("/episodes/{episode_id}")
    async def look_up(episode_id: str) -> Response:
        episode = load(episode_id)
        observations = [episode.prompt, *(each.feedback for each in episode.rounds)]
        facts = {"state": episode.state, "score": episode.score, "passed": episode.passed}
        return respond({"id": episode_id, **facts, "observations": observations})

    return router
