"""The bounded queue, and the threads that take its jobs to the checker."""

import asyncio
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future

from msgspec.structs import replace

from kernelgauge.base.errors import InputError, summarise
from kernelgauge.checking.result import no_answer
from kernelgauge.server.metrics import Metrics
from kernelgauge.server.refusal import Refusal
from kernelgauge.server.store import Job, JobStore, Outcome, digest_of
from kernelgauge.service.checker import Checker, CheckerLost, Submission
from kernelgauge.service.seeds import SharedSeeds

_MOST_DEATHS = 3  # then the job may be what kills the server
_LONGEST_RETRY_S = 60
_log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, store: JobStore, checker: Checker, capacity: int) -> None:
        self.store, self.checker, self.capacity = store, checker, capacity
        self.metrics, self.started_at = Metrics(), time.time()
        self._completed = 0
        self._changed = threading.Condition()
        self._waiting = dict.fromkeys(store.unfinished())  # in order
        self._futures = {name: _future() for name in self._waiting}  # of all that are waiting or running
        self._seeds, self._seed_of = SharedSeeds(), dict[str, int]()  # drawn as a job arrives, and not as it starts
        self._typical_s = 1.0
        self._stopped = False
        self.metrics.waiting.set_function(lambda: self.load()["pending"])
        self.metrics.running.set_function(lambda: self.load()["processing"])
        for _ in range(checker.slots):
            threading.Thread(target=self._work, daemon=True).start()

    def submit(self, submissions: Mapping[str, Submission], afresh: Collection[str] = ()) -> list[Future[Job]]:
        """All or none. An id that is known joins its job, unless that has finished and is in `afresh`."""
        with self._changed:
            if self._stopped:
                raise _stopping()
            known = {name: job for name in submissions if (job := self.store.find(name))}
            known = {name: job for name, job in known.items() if name not in afresh or not job.outcome}
            for name, job in known.items():
                if job.digest != digest_of(submissions[name]):
                    raise Refusal(409, f"The `id` {name!r} belongs to another submission. Choose another.")
            new = {name: each for name, each in submissions.items() if name not in known}
            self._require_room(len(new))
            self.store.add(new)
            self._waiting |= dict.fromkeys(new)
            self._seed_of |= {name: self._seeds.draw(each) for name, each in new.items() if each.seed is None}
            self._futures |= {name: _future() for name in new}
            self._changed.notify(len(new))
            return [self._futures.get(name) or _future(known[name]) for name in submissions]

    async def finish(self, submissions: Mapping[str, Submission], afresh: Collection[str] = ()) -> list[Job]:
        return [await asyncio.wrap_future(each) for each in self.submit(submissions, afresh)]

    def look_up(self, job_id: str) -> tuple[Job, str]:
        """With its status: pending, processing or completed."""
        with self._changed:
            if not (job := self.store.find(job_id)):
                raise Refusal(404, f"There is no job {job_id[:100]!r}. It may have expired.")
            return job, "completed" if job.outcome else "pending" if job_id in self._waiting else "processing"

    def cancel(self, job_id: str) -> None:
        with self._changed:
            if self.look_up(job_id)[1] != "pending":
                raise Refusal(409, "The job has started, and can't be cancelled.")
            self.store.delete(job_id)
            self._seeds.close(self._seed_of.pop(job_id, None))
            del self._waiting[job_id]
            self._futures.pop(job_id).set_exception(Refusal(410, "The job was cancelled."))

    def load(self) -> dict[str, int]:
        with self._changed:
            waiting, done = len(self._waiting), self._completed
            return {"pending": waiting, "processing": len(self._futures) - waiting, "completed": done}

    def stop(self) -> None:
        """Unfinished jobs stay in the store, for the next server."""
        with self._changed:
            self._stopped = True
            while self._futures:
                self._futures.popitem()[1].set_exception(_stopping())
            self._waiting.clear()
            self._changed.notify_all()
            self.store.forget_starts()

    def _require_room(self, count: int) -> None:
        if count > self.capacity:
            raise Refusal(413, f"The batch has {count} checks, and the queue holds {self.capacity}. Split it.")
        if count and (excess := len(self._waiting) + count - self.capacity) > 0:
            self.metrics.turned_away.inc()
            wait_s = min(math.ceil(excess * self._typical_s / self.checker.slots), _LONGEST_RETRY_S)
            raise Refusal(429, "The queue is full. Try again later.", {"Retry-After": str(wait_s)})

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopped)
                if self._stopped:
                    return
                job_id = next(iter(self._waiting))
                del self._waiting[job_id]
            try:
                self._run(job_id)
            except sqlite3.Error as error:  # such as a full disk, which may pass
                if not self._stopped:
                    _log.error("The job store failed, so a job will be run again: %s", error)
                    time.sleep(5)
                    with self._changed:
                        self._waiting[job_id] = None

    def _run(self, job_id: str) -> None:
        started = time.monotonic()
        submission, deaths = self.store.start(job_id)
        outcome = self._judge(replace(submission, seed=self._seed_of.get(job_id, submission.seed)), deaths)
        seconds = time.monotonic() - started
        with self._changed:
            if self._stopped:
                return
            self._seeds.close(self._seed_of.pop(job_id, None))
            self.store.finish(job_id, outcome)
            job = self.look_up(job_id)[0]
            self._typical_s += (seconds - self._typical_s) / 10
            self._completed += 1
            self.metrics.verdicts.labels(outcome.result.verdict).inc()
            self.metrics.seconds.observe(seconds)
            self._futures.pop(job_id).set_result(job)

    def _judge(self, submission: Submission, deaths: int) -> Outcome:
        if deaths >= _MOST_DEATHS:
            return Outcome(no_answer(self.checker, f"The server failed {deaths} times while it checked this."))
        try:
            return Outcome(self.checker.check(submission))
        except InputError as error:
            return Outcome(no_answer(self.checker, str(error), cause="broken_problem"), broken_problem=True)
        except CheckerLost as lost:
            return Outcome(no_answer(self.checker, str(lost)))
        except Exception as error:  # a defect of ours costs one job, and not a thread
            if not self._stopped:
                _log.exception("A check failed.")
            return Outcome(no_answer(self.checker, f"The checker failed: {summarise(error)}."))


def _future(job: Job | None = None) -> Future[Job]:
    future: Future[Job] = Future()
    future.set_running_or_notify_cancel()  # so that no waiter who leaves can cancel it for the others
    if job:
        future.set_result(job)
    return future


def _stopping() -> Refusal:
    return Refusal(
        503, "The server is stopping. Accepted jobs are kept: ask again when it is back.", {"Retry-After": "5"}
    )
