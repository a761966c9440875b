"""A run on disk: one SQLite file in a folder. Each fact is committed as it comes, so a kill loses none."""

import contextlib
import fcntl
import os
import shlex
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from kernelgauge.base.errors import InputError, UnsupportedError, refuse_newer
from kernelgauge.run.packed import SHIPPED_NAMES, find_packed
from kernelgauge.run.records import Attempts, Audited, Cells, Matrix, Mutant, Plan, Run, Setting, Stream
from kernelgauge.trials.trial import Baseline, Cell

Unneeded = Callable[[Plan], list[int]]

FORMAT_VERSION = 1
FILENAME = "run.sqlite"
_APPLICATION_ID = 0x6B677275
_SCHEMA = f"""
BEGIN;
CREATE TABLE setting (facts TEXT NOT NULL);
CREATE TABLE subjects (problem TEXT PRIMARY KEY, facts TEXT NOT NULL);
CREATE TABLE baselines (problem TEXT, trial INTEGER, facts TEXT NOT NULL, PRIMARY KEY (problem, trial));
CREATE TABLE mutants (problem TEXT, id TEXT, facts TEXT NOT NULL, PRIMARY KEY (problem, id));
CREATE TABLE cells (problem TEXT, mutant TEXT, trial INTEGER, facts TEXT NOT NULL, PRIMARY KEY (problem, mutant, trial))
    WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# One row a mutant, which spares Python a step for every cell. },{ parts two attempts.
_CELLS_BY_MUTANT = """
SELECT mutant, CAST('[[' || group_concat(trial) || '],[' || group_concat(facts) || ']]' AS BLOB)
FROM cells WHERE problem = ? AND (trial NOT IN (SELECT value FROM json_each(?)) OR facts GLOB '*},{*')
GROUP BY mutant
"""
_CELLS = msgspec.json.Decoder(tuple[list[int], list[Attempts]])
_BASELINE, _MUTANT = msgspec.json.Decoder(Baseline), msgspec.json.Decoder(Mutant)


def load_run(folder: Path, unneeded: Unneeded | None = None) -> Run:
    return stream_folder(folder, unneeded).whole()


def stream_folder(folder: Path, unneeded: Unneeded | None = None, prefixes: tuple[str, ...] = ("",)) -> Stream:
    """The problems whose names start so. Works on a run that is still being written, and changes nothing.

    Of a plan's `unneeded` trials, it reads only what was tried twice, and so may be a witness.
    """
    _refuse_packed(folder)
    if not (folder / FILENAME).is_file():
        problem = "holds no run" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Name a folder that `kernelgauge audit --out` wrote.")
    with _reading(folder) as database:
        setting = _setting(database) if _has_schema(database, folder) else None
        if setting is None:
            raise InputError(f"The run in {folder} is empty. Repeat the audit command to fill it.")
        rows = database.execute("SELECT problem, facts FROM subjects ORDER BY problem")
        subjects = [msgspec.json.decode(facts, type=Audited) for name, facts in rows if name.startswith(prefixes)]

    def read(names: list[str]) -> Iterator[Matrix]:
        with _reading(folder) as database:
            for name in names:
                database.execute("BEGIN")  # a snapshot for each, so that a slow reader keeps no audit waiting
                matrix = _matrix(database, name, unneeded)
                database.execute("COMMIT")
                yield from [matrix] if matrix else []

    return Stream(setting, subjects, read)


class RunWriter:
    """Safe to share between threads. Only one process at a time may hold a run."""

    def __init__(self, folder: Path) -> None:
        if folder.is_file() or str(folder) in SHIPPED_NAMES:
            _refuse_packed(folder)
        self._folder = folder
        self._lock = threading.Lock()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._held = os.open(folder, os.O_RDONLY)
            fcntl.flock(self._held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._held)
            raise InputError(f"Another audit is writing to {folder}. Wait for it, or choose another --out.") from None
        except OSError as error:
            raise InputError(
                f"The folder {folder} can't be used for a run: {error.strerror}. Choose another."
            ) from None
        try:
            self._database = self._open()
        except BaseException:
            os.close(self._held)
            raise

    def _open(self) -> sqlite3.Connection:
        with _refusing_damage(self._folder):
            database = sqlite3.connect(self._folder / FILENAME, isolation_level=None, check_same_thread=False)
            if not _has_schema(database, self._folder):
                database.executescript(_SCHEMA)
            if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("its integrity check failed")
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            return database

    def close(self) -> None:
        with self._lock:
            # Back to one file, which can be copied, or read from a folder that can't be written.
            with contextlib.suppress(sqlite3.Error):
                self._database.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;")
            self._database.close()
            os.close(self._held)

    def settle(self, setting: Setting) -> None:
        """Emulated and GPU facts are never pooled, nor those of two kinds of GPU."""
        with self._lock, _refusing_damage(self._folder):
            stored = _setting(self._database)
        if stored is None:
            self._put("setting", [(setting,)])
        elif stored.device != setting.device:
            raise InputError(
                f"The run in {self._folder} was made on {stored.device}, and this is {setting.device}. "
                "Choose another --out, or the same --device."
            )

    def require_kind(self, *, of_tests: bool) -> None:
        """No protocol scores both a project's own tests and problems."""
        with self._lock, _refusing_damage(self._folder):
            first = self._database.execute("SELECT facts FROM subjects").fetchone()
            is_other = first and bool(msgspec.json.decode(first[0], type=Audited).tested) != of_tests
        if is_other:
            maker = "audit" if of_tests else "audit-tests"
            raise InputError(f"The run in {self._folder} was made by `kernelgauge {maker}`. Choose another --out.")

    def matrix(self, problem: str) -> Matrix | None:
        with self._lock, _refusing_damage(self._folder):
            return _matrix(self._database, problem)

    def put_subject(self, audited: Audited) -> None:
        self._put("subjects", [(audited.subject.problem.name, audited)])

    def put_baseline(self, problem: str, trial: int, baseline: Baseline) -> None:
        self._put("baselines", [(problem, trial, baseline)])

    def put_mutants(self, problem: str, mutants: list[Mutant]) -> None:
        self._put("mutants", [(problem, mutant.id, mutant) for mutant in mutants])

    def put_cells(self, problem: str, mutant: str, trial: int, attempts: list[Cell]) -> None:
        self._put("cells", [(problem, mutant, trial, attempts)])

    def put_judged(self, problem: str, mutant: Mutant, cells: Cells) -> None:
        """In one step."""
        with self._transaction():
            self._insert("mutants", [(problem, mutant.id, mutant)])
            self._insert("cells", [(problem, mutant.id, *each) for each in cells.items()])

    def put_matrix(self, matrix: Matrix) -> None:
        """In place of all that the run held of its problem, in one step."""
        name = matrix.name
        with self._transaction():
            self._delete(name)
            self._insert("subjects", [(name, matrix.audited)])
            self._insert("baselines", [(name, *each) for each in matrix.baselines.items()])
            self._insert("mutants", [(name, each.id, each) for each in matrix.mutants])
            for mutant, cells in matrix.cells.items():
                self._insert("cells", [(name, mutant, *each) for each in cells.items()])

    def forget(self, problem: str) -> None:
        with self._transaction():
            self._delete(problem)

    def _put(self, table: str, rows: list[tuple[Any, ...]]) -> None:
        with self._transaction():
            self._insert(table, rows)

    def _delete(self, problem: str) -> None:
        for table in ("subjects", "baselines", "mutants", "cells"):
            self._database.execute(f"DELETE FROM {table} WHERE problem = ?", (problem,))

    def _insert(self, table: str, rows: list[tuple[Any, ...]]) -> None:
        for *keys, facts in rows:
            row = (*keys, msgspec.json.encode(facts).decode())
            self._database.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._lock, self._database:
                self._database.execute("BEGIN")
                yield
        except sqlite3.Error as error:
            raise UnsupportedError(
                f"The run in {self._folder} can't be written: {error}. Mend that, and repeat the command to resume."
            ) from None


def _refuse_packed(path: Path) -> None:
    if find_packed(path):
        raise InputError(
            f"{path} is a packed run, which is read-only and holds no problem's source. Make a folder of it first: "
            f"kernelgauge unpack {shlex.quote(str(path))} --problems FOLDER --out RUN"
        )


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[sqlite3.Connection]:
    address = f"{(folder / FILENAME).absolute().as_uri()}?mode=ro"
    with (
        _refusing_damage(folder),
        contextlib.closing(sqlite3.connect(address, uri=True, isolation_level=None)) as found,
    ):
        yield found


@contextlib.contextmanager
def _refusing_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, msgspec.DecodeError, ValueError) as error:
        raise InputError(f"The run in {folder} can't be opened ({error}). Restore it, or use another folder.") from None


def _has_schema(database: sqlite3.Connection, folder: Path) -> bool:
    if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return False
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database")
    refuse_newer(f"The run in {folder}", database.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION)
    return True


def _setting(database: sqlite3.Connection) -> Setting | None:
    row = database.execute("SELECT facts FROM setting").fetchone()
    return msgspec.json.decode(row[0], type=Setting) if row else None


def _matrix(database: sqlite3.Connection, problem: str, unneeded: Unneeded | None = None) -> Matrix | None:
    def rows(columns: str, table: str) -> sqlite3.Cursor:
        return database.execute(f"SELECT {columns} FROM {table} WHERE problem = ?", (problem,))

    subject = rows("facts", "subjects").fetchone()
    if not subject:
        return None
    mutants = [_MUTANT.decode(facts) for (facts,) in rows("facts", "mutants")]
    matrix = Matrix(msgspec.json.decode(subject[0], type=Audited), {}, sorted(mutants, key=Mutant.place), {})
    matrix.baselines = {trial: _BASELINE.decode(facts) for trial, facts in rows("trial, facts", "baselines")}
    found = database.execute(_CELLS_BY_MUTANT, (problem, str(unneeded(matrix.plan) if unneeded else [])))
    matrix.cells = {mutant: dict(zip(*_CELLS.decode(facts), strict=True)) for mutant, facts in found}
    matrix.verify()
    return matrix
