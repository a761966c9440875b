"""The routes that check solutions."""

import uuid
from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct

from kernelgauge import bundled
from kernelgauge.base.files import MAX_SOURCE_BYTES, clean
from kernelgauge.checking.result import DEFAULT_TIMEOUT_S, Precision, Result, Terms
from kernelgauge.formats.files import read_problem
from kernelgauge.formats.lookup import is_text, problem_from_text
from kernelgauge.gym.assignments import Seconds, Share
from kernelgauge.server.dispatcher import Dispatcher
from kernelgauge.server.guard import read
from kernelgauge.server.refusal import Refusal, respond
from kernelgauge.server.store import Job
from kernelgauge.service.checker import Language, Submission
from kernelgauge.task.task import Task
from kernelgauge.trials.trial import Contract

MOST_IN_A_BATCH = 1000

Text = Annotated[str, Meta(max_length=MAX_SOURCE_BYTES)]
JobId = Annotated[str, Meta(min_length=1, max_length=100)]


class _Check(Struct, forbid_unknown_fields=True):
    problem: Text
    solution: Text
    id: JobId | None = None
    language: Language | None = None
    contract: Contract = "fixed"
    precision: Precision = "fp32"
    timeout: Seconds = DEFAULT_TIMEOUT_S
    min_own_share: Share = 0.0
    seed: Annotated[int, Meta(ge=0, lt=2**53)] | None = None

    def job(self) -> tuple[str, Submission]:
        terms = Terms(self.contract, self.precision, self.timeout, self.min_own_share)
        submission = Submission(problem_of(self.problem), clean(self.solution), terms, self.language, self.seed)
        return self.id or uuid.uuid4().hex, submission


class _Batch(Struct, forbid_unknown_fields=True):
    checks: Annotated[list[_Check], Meta(min_length=1, max_length=MOST_IN_A_BATCH)]


def problem_of(text: str) -> Task:
    """Source text, or a bundled problem's name. Never a path: a client must not read the server's files."""
    if text.isidentifier() and (named := [each for each in bundled.problems() if each.stem == text]):
        return read_problem(named[0])
    if not is_text(text):
        raise Refusal(422, "The `problem` must be a problem file's text, or a bundled problem's name.")
    return problem_from_text(text)


def result_of(job: Job) -> Result:
    assert job.outcome
    if job.outcome.broken_problem:
        raise Refusal(422, f"The `problem` is broken. {job.outcome.result.reason}")
    return job.outcome.result


def routes(dispatcher: Dispatcher) -> APIRouter:
    router = APIRouter()

    def describe(job_id: str) -> dict[str, object]:
        job, status = dispatcher.look_up(job_id)
        return {"id": job_id, "status": status, "result": job.outcome and job.outcome.result}

    @router.post("/check")
    async def check(request: Request) -> Response:
        (job,) = await dispatcher.finish(dict([(await read(request, _Check)).job()]))
        return respond(result_of(job))

    @router.post("/batch")
    async def batch(request: Request) -> Response:
        checks = (await read(request, _Batch)).checks
        submissions = dict(each.job() for each in checks)
        if len(submissions) < len(checks):
            raise Refusal(422, "Two of the `checks` have the same `id`.")
        return respond(
            {"results": [job.outcome and job.outcome.result for job in await dispatcher.finish(submissions)]}
        )

    @router.post("/jobs")
    async def submit(request: Request) -> Response:
        job_id, submission = (await read(request, _Check)).job()
        dispatcher.submit({job_id: submission})
        return respond(describe(job_id), 202)

    @router.get("/jobs/{job_id:path}")
    async def look_up(job_id: str) -> Response:
        return respond(describe(job_id))

    @router.delete("/jobs/{job_id:path}")
    async def cancel(job_id: str) -> Response:
        dispatcher.cancel(job_id)
        return respond({"id": job_id, "status": "cancelled", "result": None})

    return router
