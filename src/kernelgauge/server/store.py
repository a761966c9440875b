"""Accepted jobs, in one SQLite file. Each change is committed at once, so a kill loses none.

`PRAGMA user_version` is its format. A stored struct may gain a field with a default; other changes need a new format.
"""

import sqlite3
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from kernelgauge.base.cache import digest
from kernelgauge.base.errors import InputError, refuse_newer
from kernelgauge.checking.result import Result
from kernelgauge.service.checker import Submission

FORMAT_VERSION = 1
_LATER_TERMS = ("cautions", "script")
FILENAME = "jobs.sqlite"
MOST_KEPT = 100_000

_APPLICATION_ID = 0x6B676A62
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, digest TEXT NOT NULL, accepted_at REAL NOT NULL, starts INTEGER NOT NULL DEFAULT 0,
    finished_at REAL, outcome TEXT, submission TEXT
);
CREATE INDEX by_age ON jobs (finished_at);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Outcome(Struct):
    result: Result
    broken_problem: bool = False  # then the result is `inconclusive`, and its reason says what is broken


class Job(Struct):
    id: str
    digest: str  # of its submission, which is dropped when it finishes
    accepted_at: float
    finished_at: float | None
    outcome: Outcome | None


def digest_of(submission: Submission) -> str:
    """Terms that came after format 1 count only where they are used, so that a stored job keeps its digest."""
    fields = msgspec.to_builtins(submission)
    fields["terms"] = {name: each for name, each in fields["terms"].items() if each or name not in _LATER_TERMS}
    return digest(msgspec.json.encode(fields))


class JobStore:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        path, self._lock = folder / FILENAME, threading.Lock()
        try:
            path.touch(0o600)
            self._database = sqlite3.connect(path, check_same_thread=False)
            if not self._run("SELECT name FROM sqlite_master"):
                self._database.executescript(_SCHEMA)
            if self._run("PRAGMA application_id") != [(_APPLICATION_ID,)]:
                raise sqlite3.DatabaseError("it is another program's")
            refuse_newer(path, self._run("PRAGMA user_version")[0][0], FORMAT_VERSION)
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"{path} can't be used for jobs: {error}. Delete it, or choose another --state.") from None

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def add(self, submissions: Mapping[str, Submission]) -> None:
        """All or none. A finished job of the same id is replaced."""
        now = time.time()
        rows = [(name, digest_of(each), now, msgspec.json.encode(each).decode()) for name, each in submissions.items()]
        with self._lock, self._database:
            self._database.executemany("REPLACE INTO jobs (id, digest, accepted_at, submission) VALUES (?,?,?,?)", rows)

    def find(self, job_id: str) -> Job | None:
        rows = self._run("SELECT digest, accepted_at, finished_at, outcome FROM jobs WHERE id = ?", job_id)
        if not rows:
            return None
        mark, accepted_at, finished_at, outcome = rows[0]
        return Job(job_id, mark, accepted_at, finished_at, outcome and msgspec.json.decode(outcome, type=Outcome))

    def unfinished(self) -> list[str]:
        return [name for (name,) in self._run("SELECT id FROM jobs WHERE finished_at IS NULL ORDER BY rowid")]

    def start(self, job_id: str) -> tuple[Submission, int]:
        """Its submission, and how many servers have died while they ran it."""
        ((submission, deaths),) = self._run("SELECT submission, starts FROM jobs WHERE id = ?", job_id)
        self._run("UPDATE jobs SET starts = starts + 1 WHERE id = ?", job_id)
        return msgspec.json.decode(submission, type=Submission), deaths

    def forget_starts(self) -> None:
        self._run("UPDATE jobs SET starts = 0 WHERE finished_at IS NULL")

    def finish(self, job_id: str, outcome: Outcome) -> None:
        statement = "UPDATE jobs SET finished_at = ?, outcome = ?, submission = NULL WHERE id = ?"
        self._run(statement, time.time(), msgspec.json.encode(outcome).decode(), job_id)

    def delete(self, job_id: str) -> None:
        self._run("DELETE FROM jobs WHERE id = ?", job_id)

    def prune(self, before: float) -> None:
        """Finished jobs only. SQLite uses their room again."""
        oldest = self._run("SELECT finished_at FROM jobs ORDER BY finished_at DESC LIMIT 1 OFFSET ?", MOST_KEPT)
        self._run("DELETE FROM jobs WHERE finished_at <= ?", max(before, oldest[0][0] or 0) if oldest else before)

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._database:
            return self._database.execute(statement, values).fetchall()
