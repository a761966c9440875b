"""The routes that check solutions."""

import contextlib
import posixpath
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct
from msgspec.structs import replace

from kernelgauge import bundled
from kernelgauge.base import cache
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import MAX_SOURCE_BYTES, clean
from kernelgauge.checking.result import DEFAULT_TIMEOUT_S, BaselineKind, Precision, Result, Terms
from kernelgauge.formats.catalogue import NAMED, format_of
from kernelgauge.formats.lookup import Reading, find_problem, find_solution, is_text
from kernelgauge.formats.readers.carrying import MOST_FILES, carried_task
from kernelgauge.gym.assignments import Seconds, Share
from kernelgauge.server.dispatcher import Dispatcher
from kernelgauge.server.guard import read
from kernelgauge.server.refusal import Refusal, respond
from kernelgauge.server.store import Job
from kernelgauge.service.checker import Language, Submission
from kernelgauge.task.code import Code, Solution
from kernelgauge.task.recipe import Range
from kernelgauge.task.task import Task
from kernelgauge.task.unpacking import require_inside, unpacked
from kernelgauge.trials.trial import Contract

MOST_IN_A_BATCH = 1000

Text = Annotated[str, Meta(max_length=MAX_SOURCE_BYTES)]
JobId = Annotated[str, Meta(min_length=1, max_length=100)]


Named = Annotated[dict[Annotated[str, Meta(max_length=200)], Text], Meta(max_length=MOST_FILES)]


class _Check(Struct, forbid_unknown_fields=True):
    problem: Text | Task
    solution: Text | Solution
    files: Named = {}  # with these, the problem and the solution may be names among them, as `check` takes them
    inputs: str | None = None
    arguments: str | None = None
    range: Range | None = None
    backward: bool = False
    id: JobId | None = None
    language: Language | None = None
    contract: Contract | None = None
    precision: Precision = "fp32"
    timeout: Seconds = DEFAULT_TIMEOUT_S
    min_own_share: Share = 0.0
    cautions: bool = False
    baseline: BaselineKind = "eager"
    seed: Annotated[int, Meta(ge=0, lt=2**53)] | None = None

    def job(self) -> tuple[str, Submission]:
        task = problem_of(
            self.problem, self.files, Reading(self.inputs, self.arguments, self.backward, None, self.range)
        )
        terms = Terms(self.contract or format_of(task).contract, self.precision, self.timeout, self.min_own_share)
        terms = replace(terms, cautions=self.cautions, baseline=self.baseline)
        submission = Submission(task, _solution_of(self.solution, self.files, task), terms, self.language, self.seed)
        return self.id or uuid.uuid4().hex, submission.carried()


class _Batch(Struct, forbid_unknown_fields=True):
    checks: Annotated[list[_Check], Meta(min_length=1, max_length=MOST_IN_A_BATCH)]


def problem_of(given: str | Task, files: dict[str, str], reading: Reading | None = None) -> Task:
    """Never a path of the server's: a client must not read its files."""
    reading = reading or Reading()
    with _refused():
        if isinstance(given, Task):
            if given.format not in NAMED:
                raise InputError(f"There is no format {given.format!r:.60}.")
            _require_carried(given.code, *filter(None, [given.reference]))
            return given
        inputs, arguments = (each and _among(files, each) for each in (reading.inputs, reading.arguments))
        reading = reading._replace(inputs=inputs, arguments=arguments, within=_folder_of(files) if files else None)
        if is_text(given):
            return find_problem(given, reading)
        if not files and (named := [each for each in bundled.problems() if each.stem == given]):
            return find_problem(named[0], reading)
        if not files:
            raise InputError("The `problem` must be a problem file's text, a bundled name, or a name among `files`.")
        task = carried_task(find_problem(_among(files, given), reading))
        return replace(task, name=task.name.removeprefix(f"{_folder_of(files).name}/"))


def _solution_of(given: str | Solution, files: dict[str, str], task: Task) -> str | Solution:
    with _refused():
        if isinstance(given, Solution):
            _require_carried(given)
            return given
        is_named = given.partition(":")[0] in files
        return find_solution(_among(files, given), task) if is_named else clean(given)


def _among(files: dict[str, str], name: object) -> str:
    path = posixpath.normpath(require_inside(str(name)).partition(":")[0])
    if not any(each == path or each.startswith(f"{path}/") for each in files):
        raise InputError(f"{name!r:.80} is not among the `files`.")
    return f"{_folder_of(files)}/{name}"


def _folder_of(files: dict[str, str]) -> Path:
    return unpacked(tuple(files.items()))


def _require_carried(*codes: Code) -> None:
    for code in (each for each in codes if each.path and each.path not in dict(each.files)):
        raise InputError(f"The `path` {code.path!r:.80} is not among its `files`.")


@contextlib.contextmanager
def _refused() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refusal(422, re.sub(rf"{re.escape(str(cache.root()))}/files/\w+/", "", str(error))) from None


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
