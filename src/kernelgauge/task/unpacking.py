"""Put the files that a task or a solution carries where Python and a compiler can find them."""

import contextlib
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import TypeVar

import msgspec

from kernelgauge.base import cache, scratch
from kernelgauge.base.errors import InputError
from kernelgauge.task.code import Code, Files

C = TypeVar("C", bound=Code)


def on_disk(code: C) -> C:
    if not code.files:
        return code
    return msgspec.structs.replace(code, path=str(unpacked(code.files) / require_inside(code.path)), files=())


def unpacked(files: Files) -> Path:
    folder = (scratch.folder() or cache.root()) / "files" / f"files_{cache.digest(msgspec.json.encode(files))}"
    cache.note_use(folder)
    if not folder.is_dir():
        folder.parent.mkdir(exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=folder.parent))
        try:
            for name, text in files:
                (file := partial / require_inside(name)).parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text, encoding="utf-8", errors="replace")
            with contextlib.suppress(OSError):  # another process was first
                partial.rename(folder)
        except (OSError, ValueError) as error:
            raise InputError(f"The file {name!r:.80} can't be written beside the others: {error}.") from None
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


def require_inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise InputError(f"The file name {name!r:.80} leads out of its folder. Give a relative one, with no `..`.")
    return name
