"""What the commands that read a run share."""

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING

from kernelgauge.base.errors import InputError

if TYPE_CHECKING:
    from kernelgauge.run.records import Stream
    from kernelgauge.run.store import Unneeded


def open_for_good(path: Path, only: list[str] | None, unneeded: "Unneeded | None" = None) -> "Stream":
    """A run is a million objects with no cycle, which the collector would otherwise walk again and again."""
    from kernelgauge.run.opening import open_run

    gc.disable()
    return open_run(path, only or (), unneeded)


def use_one_thread() -> None:
    """Call it before numpy is imported. Its threads cost more than our small products do."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def refuse_overwriting(run: Path, out: Path | None) -> None:
    from kernelgauge.run.packed import find_packed
    from kernelgauge.run.store import FILENAME

    if out and out.resolve() == (find_packed(run) or run / FILENAME).resolve():
        raise InputError(f"{out} is the run itself. Choose another --out.")
