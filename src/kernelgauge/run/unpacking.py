"""From a packed run and its problems, a folder that `audit` can resume."""

import contextlib
import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

from kernelgauge.base.errors import InputError
from kernelgauge.run.records import Stream
from kernelgauge.run.sources import Problems
from kernelgauge.run.store import FILENAME, RunWriter


def unpack(run: Stream, problems: Problems, folder: Path) -> list[str]:
    """The run appears whole or not at all. Returns the problems left out: `audit` starts those afresh."""
    if (folder / FILENAME).exists():
        raise InputError(f"{folder} holds a run already. Choose another --out.")
    # No folder of problems would bring back a user's solution, and a refused problem has no results to lose.
    hopeless = [each for each in run.subjects if each.refusal or (each.withheld and each.withheld.solution)]
    left_out = [each.subject.problem.name for each in hopeless if not problems.can_restore(each)]
    kept = [each for each in run.subjects if each.subject.problem.name not in left_out]
    for audited in kept or run.subjects:  # so that a missing one is named before any work
        problems.restore(audited)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=folder) as partial:
            with contextlib.closing(RunWriter(Path(partial))) as store:
                store.settle(run.setting)
                for matrix in run.read([each.subject.problem.name for each in kept]):
                    store.put_matrix(replace(matrix, audited=problems.restore(matrix.audited)))
            os.replace(Path(partial) / FILENAME, folder / FILENAME)
    except OSError as error:
        raise InputError(f"The folder {folder} can't be used for a run: {error.strerror}. Choose another.") from None
    return left_out
