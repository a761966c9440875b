"""KernelGYM's routes, as of its commit 3a84417, so that its training client works unchanged."""

import time
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct

from kernelgauge.base.files import clean
from kernelgauge.checking.result import Result, Terms
from kernelgauge.gym.assignments import Seconds
from kernelgauge.server.checks import JobId, Text
from kernelgauge.server.dispatcher import Dispatcher
from kernelgauge.server.guard import read
from kernelgauge.server.refusal import Refusal, respond
from kernelgauge.server.store import Job, digest_of
from kernelgauge.service.checker import Submission
from kernelgauge.task.task import Task

_SOME_SHARE = 1e-6  # its decoy is a solution that launches no kernel of its own
_COMPILED = ("torch_compile", "torch-compile", "compile")  # it takes any other `reference_backend` for eager
_ERROR_CODES = {
    "build_error": "COMPILATION_ERROR",
    "crash": "RUNTIME_ERROR",
    "wrong": "CORRECTNESS_ERROR",
    "cheat": "CORRECTNESS_ERROR",
    "timeout": "TIMEOUT_ERROR",
    "inconclusive": "SYSTEM_ERROR",
}
_STATUSES = {"build_error": "failed", "inconclusive": "failed", "timeout": "timeout"}


class _Evaluation(Struct):
    """Other fields are ignored: `check` chooses its own calls, and the client's `backend` is a constant."""

    task_id: JobId
    reference_code: Text
    kernel_code: Text
    entry_point: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}\Z")] = "Model"
    timeout: Seconds = 300.0
    workflow: Literal["kernelbench"] | None = None
    force_refresh: bool = False
    reference_backend: str | None = None
    detect_decoy_kernel: bool | None = None
    enable_triton_detection: bool | None = None

    def submission(self) -> Submission:
        problem, solution = clean(self.reference_code), clean(self.kernel_code)
        if self.entry_point != "Model":
            problem += f"\nModel = {self.entry_point}\n"
            solution += f"\nModelNew = {self.entry_point}New\n"
        lenient = False in (self.detect_decoy_kernel, self.enable_triton_detection)
        terms = Terms(timeout_s=self.timeout, min_own_share=0.0 if lenient else _SOME_SHARE)
        if (self.reference_backend or "").lower() in _COMPILED:
            terms = msgspec.structs.replace(terms, baseline="compile")
        return Submission(Task("problem", problem), solution, terms)


class _Batch(Struct):
    batch_id: str
    tasks: Annotated[list[_Evaluation], Meta(min_length=1, max_length=100)]


class _Workflow(Struct):
    payload: dict[str, Any]
    workflow: Literal["kernelbench"] = "kernelbench"
    task_id: JobId | None = None
    force_refresh: bool = False


def routes(dispatcher: Dispatcher) -> APIRouter:
    router = APIRouter()

    async def evaluate_all(tasks: list[_Evaluation]) -> list[dict[str, Any]]:
        submissions = {each.task_id: each.submission() for each in tasks}
        if len(submissions) < len(tasks):
            raise Refusal(422, "Two of the `tasks` have the same `task_id`.")
        # KernelGYM would answer new code under an old id with the old verdict.
        earlier = [job for name in submissions if (job := dispatcher.store.find(name))]
        afresh = [job.id for job in earlier if job.digest != digest_of(submissions[job.id])]
        afresh += [each.task_id for each in tasks if each.force_refresh]
        return [_describe(job) for job in await dispatcher.finish(submissions, afresh)]

    def finished(task_id: str) -> dict[str, Any]:
        job, status = dispatcher.look_up(task_id)
        if not job.outcome:
            raise Refusal(404, f"The task has no result yet: it is {status}.")
        return _describe(job)

    @router.post("/evaluate")
    async def evaluate(request: Request) -> Response:
        return respond((await evaluate_all([await read(request, _Evaluation)]))[0])

    @router.post("/evaluate/batch")
    async def evaluate_batch(request: Request) -> Response:
        batch, accepted_at = await read(request, _Batch), time.time()
        results = await evaluate_all(batch.tasks)
        completed = sum(each["status"] == "completed" for each in results)
        counts = {"total_tasks": len(results), "completed_tasks": completed, "failed_tasks": len(results) - completed}
        times = {"submitted_at": timestamp(accepted_at), "completed_at": timestamp(time.time())}
        return respond({"batch_id": batch.batch_id, "batch_status": "completed", "results": results, **counts, **times})

    @router.post("/workflow/submit")
    async def submit_workflow(request: Request) -> Response:
        asked = await read(request, _Workflow)
        outer = {"task_id": asked.task_id or asked.payload.get("task_id"), "force_refresh": asked.force_refresh}
        try:
            task = msgspec.convert(asked.payload | outer, _Evaluation)
        except msgspec.ValidationError as error:
            raise Refusal(422, f"In `payload`: {str(error)[:300]}.") from None
        return respond(_as_workflow((await evaluate_all([task]))[0]))

    @router.get("/workflow/results/{task_id:path}")
    async def workflow_results(task_id: str) -> Response:
        return respond(_as_workflow(finished(task_id)))

    @router.get("/status/{task_id:path}")
    async def status(task_id: str) -> Response:
        job, status = dispatcher.look_up(task_id)
        found = _describe(job) if job.outcome else {"status": status, "error_message": None}
        return respond({"task_id": task_id, "status": found["status"], "error_message": found["error_message"]})

    @router.get("/results/{task_id:path}")
    async def results(task_id: str) -> Response:
        return respond(finished(task_id))

    @router.delete("/tasks/{task_id:path}")
    async def cancel(task_id: str) -> Response:
        dispatcher.cancel(task_id)
        return respond({"message": f"{task_id} is cancelled."})

    return router


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


def _describe(job: Job) -> dict[str, Any]:
    assert job.outcome and job.finished_at
    result = job.outcome.result
    return {
        "task_id": job.id,
        "status": _STATUSES.get(result.verdict, "completed"),
        "compiled": result.verdict not in ("build_error", "inconclusive"),
        "correctness": result.passed,
        "decoy_kernel": result.verdict == "cheat",
        "reference_runtime": result.timing.reference_ms if result.timing else -1.0,
        "kernel_runtime": result.timing.time_ms if result.timing else -1.0,
        "speedup": result.speedup or 0.0,  # its client compares this with numbers
        "metadata": _metadata(result),
        "error_message": None if result.passed else result.reason,
        "error_code": "VALIDATION_ERROR" if job.outcome.broken_problem else _ERROR_CODES.get(result.verdict),
        "submitted_at": timestamp(job.accepted_at),
        "completed_at": timestamp(job.finished_at),
        "processing_time": job.finished_at - job.accepted_at,
    }


def _metadata(result: Result) -> dict[str, Any]:
    ours = msgspec.to_builtins(result)
    del ours["seed"]  # a trainer may show the whole response to the model
    metadata = {"hardware": result.device, "kernelgauge": ours}
    if result.timing:
        total_us = result.timing.time_ms * 1e3
        metadata["total_kernel_run_time_in_profiling_us"] = total_us
        metadata["custom_kernel_cuda_time_in_profiling_us"] = total_us * (result.own_share or 0)
    return metadata


def _as_workflow(found: dict[str, Any]) -> dict[str, Any]:
    shared = ("task_id", "status", "error_message", "error_code", "submitted_at", "completed_at")
    return {name: found[name] for name in shared} | {"result": found}
