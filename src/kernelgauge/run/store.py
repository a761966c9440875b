"""A run on disk: one SQLite file in a folder. Each fact is committed as it comes, so a kill loses none."""

import contextlib
import fcntl
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from kernelgauge.errors import InputError, UnsupportedError
from kernelgauge.run.records import Audited, Baseline, Cell, Cells, Matrix, Mutant, Plan, Run, Setting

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
# As one JSON object a mutant, which spares Python a step for every cell. },{ parts two attempts.
_CELLS_BY_MUTANT = """
SELECT mutant, CAST('{' || group_concat('"' || trial || '":' || facts) || '}' AS BLOB)
FROM cells WHERE problem = ? AND (trial NOT IN (SELECT value FROM json_each(?)) OR instr(facts, '},{'))
GROUP BY mutant
"""
_CELLS = msgspec.json.Decoder(Cells)


def load_run(folder: Path, unneeded: Callable[[Plan], list[int]] | None = None) -> Run:
    """Works on a run that is still being written, and changes nothing.

    Of a plan's `unneeded` trials, only the cells that were tried twice, and so may be witnesses, are read.
    """
    if not (folder / FILENAME).is_file():
        problem = "holds no run" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Name a folder that `kernelgauge audit --out` wrote.")
    with _refusing_damage(folder), contextlib.closing(_open_to_read(folder)) as database:
        database.execute("BEGIN")  # one snapshot
        setting = _setting(database) if _has_schema(database, folder) else None
        if setting is None:
            raise InputError(f"The run in {folder} is empty. Repeat the audit command to fill it.")
        names = [name for (name,) in database.execute("SELECT problem FROM subjects ORDER BY problem")]
        return Run(setting, [matrix for name in names if (matrix := _matrix(database, name, unneeded))])


class RunWriter:
    """Safe to share between threads. Only one process at a time may hold a run."""

    def __init__(self, folder: Path) -> None:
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


def _open_to_read(folder: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{(folder / FILENAME).absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)


@contextlib.contextmanager
def _refusing_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise InputError(f"The run in {folder} can't be opened ({error}). Restore it, or use another folder.") from None


def _has_schema(database: sqlite3.Connection, folder: Path) -> bool:
    if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return False
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(
            f"The run in {folder} has format {version}, and this kernelgauge reads up to {FORMAT_VERSION}. Upgrade it."
        )
    return True


def _setting(database: sqlite3.Connection) -> Setting | None:
    row = database.execute("SELECT facts FROM setting").fetchone()
    return msgspec.json.decode(row[0], type=Setting) if row else None


def _matrix(
    database: sqlite3.Connection, problem: str, unneeded: Callable[[Plan], list[int]] | None = None
) -> Matrix | None:
    def rows(columns: str, table: str) -> sqlite3.Cursor:
        return database.execute(f"SELECT {columns} FROM {table} WHERE problem = ?", (problem,))

    subject = rows("facts", "subjects").fetchone()
    if not subject:
        return None
    decode = msgspec.json.decode
    baselines = {trial: decode(facts, type=Baseline) for trial, facts in rows("trial, facts", "baselines")}
    mutants = [decode(facts, type=Mutant) for (facts,) in rows("facts", "mutants")]
    matrix = Matrix(decode(subject[0], type=Audited), baselines, sorted(mutants, key=Mutant.place), {})
    found = database.execute(_CELLS_BY_MUTANT, (problem, str(unneeded(matrix.plan) if unneeded else [])))
    matrix.cells = {mutant: _CELLS.decode(facts) for mutant, facts in found}
    for mutant, cells in matrix.cells.items():
        if not (cells.keys() <= baselines.keys() and all(cells.values())):
            raise sqlite3.DatabaseError(f"mutant {mutant} has a cell that is empty or has no baseline")
    if baselines and not 0 <= min(baselines) <= max(baselines) < len(matrix.plan.trials):
        raise sqlite3.DatabaseError(f"{problem} has a baseline for no trial")
    return matrix
