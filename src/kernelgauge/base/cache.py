"""Build results, in folders named by a hash of all that went into them.

An entry appears by one rename, so a killed build leaves no half entry, and no lock that outlives it.
"""

import atexit
import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from kernelgauge.base.environment import amount_in
from kernelgauge.base.errors import UnsupportedError

_SEAL = "seal"
_REREAD_UP_TO_BYTES = 4 * 2**20  # precompiled headers are larger, and are read again only if they were touched
_ABANDONED_AFTER_S = 3600  # and what was used since then may be in use still
LIMIT_VARIABLE, _USUAL_LIMIT_GB = "KERNELGAUGE_CACHE_GB", 10
# These grow with each solution. The other kinds are built once for a version, and a process holds on to their paths.
_GROWING = ("built", "host", "object", "cubin", "emulated", "files", "triton", "triton_ahead", "load_inline", "tvm_ffi")
_TRIM_EVERY_S = 600


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return _usable(Path(os.environ.get("KERNELGAUGE_CACHE") or Path(home, "kernelgauge")).absolute())


@functools.cache
def _usable(folder: Path) -> Path:
    """The folder, or a temporary stand-in for it where it can't be written."""
    try:
        (folder / "partial").mkdir(parents=True, exist_ok=True)
        os.rmdir(tempfile.mkdtemp(dir=folder / "partial"))
    except OSError:
        stand_in = Path(tempfile.mkdtemp(prefix="kernelgauge-cache-"))
        atexit.register(shutil.rmtree, stand_in, ignore_errors=True)
        return _usable(stand_in)
    for left in (folder / "partial").iterdir():
        with contextlib.suppress(OSError):
            if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_S:
                shutil.rmtree(left) if left.is_dir() else left.unlink()
    return folder


def entry(kind: str, key: object, produce: Callable[[Path], None]) -> Path:
    """The folder for `key`. If there is none, or it is damaged, `produce` fills a new one."""
    folder = root() / kind / digest(msgspec.json.encode(key))
    if is_whole(folder):
        return folder
    lock_path = root() / "partial" / f"{kind}-{folder.name}.lock"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock_path.parent.mkdir(exist_ok=True)
        # The lock only saves work: many processes want the same header at once. The system frees it on a kill.
        with lock_path.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                if not is_whole(folder):
                    _produce(folder, produce)
            finally:
                lock_path.unlink(missing_ok=True)
    except OSError as error:
        raise UnsupportedError(
            f"The build cache in {root()} failed: {error.strerror}. Free some space, or set KERNELGAUGE_CACHE."
        ) from None
    return folder


@contextlib.contextmanager
def real_build_folder(key: object, parent: Path | None) -> Iterator[Path]:
    """A folder for the real `load_inline`, which keeps its own cache there."""
    folder = (parent or root()) / "load_inline" / digest(msgspec.json.encode(key))
    folder.mkdir(parents=True, exist_ok=True)
    note_use(folder)
    with (folder / "in-use").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / "lock").unlink(missing_ok=True)  # its own lock, which a killed build leaves, and waits on for ever
        yield folder


def scratch_folder() -> Path:
    """The caller removes it. If the caller is killed, a later run does."""
    keep_to_limit()
    return Path(tempfile.mkdtemp(dir=root() / "partial"))


def keep_to_limit() -> None:
    """Removes what has gone unused for longest. It looks only now and then, among all that share the cache."""
    limit_bytes, stamp = amount_in(LIMIT_VARIABLE, _USUAL_LIMIT_GB, "gigabytes") * 2**30, root() / "trimmed"
    with contextlib.suppress(OSError):  # another process may be removing the same
        if stamp.exists() and time.time() - stamp.stat().st_mtime < _TRIM_EVERY_S:
            return
        stamp.mkdir(exist_ok=True)
        note_use(stamp)
        entries = [(each.stat().st_mtime, each) for kind in _GROWING for each in root().glob(f"{kind}/*")]
        for used_at, folder in sorted(entries, reverse=True):
            limit_bytes -= sum(each.lstat().st_size for each in folder.rglob("*"))
            if limit_bytes < 0 and time.time() - used_at > _ABANDONED_AFTER_S:
                shutil.rmtree(folder.rename(root() / "partial" / f"{folder.parent.name}-{folder.name}"))


def note_use(folder: Path) -> None:
    with contextlib.suppress(OSError):  # a confined worker may only read
        os.utime(folder)


def _produce(folder: Path, produce: Callable[[Path], None]) -> None:
    folder.unlink() if folder.is_file() else shutil.rmtree(folder, ignore_errors=True)  # what is there is damaged
    partial = scratch_folder()
    try:
        produce(partial)
        (partial / _SEAL).write_bytes(_seal(partial))
        with contextlib.suppress(OSError):  # another process was first
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _seal(folder: Path) -> bytes:
    def mark(file: Path) -> int:
        facts = file.stat()
        if facts.st_size <= _REREAD_UP_TO_BYTES:
            return zlib.crc32(file.read_bytes())
        return _large_checksum(file, facts.st_size, facts.st_ctime_ns)

    return msgspec.json.encode({file.name: mark(file) for file in sorted(folder.iterdir()) if file.name != _SEAL})


@functools.lru_cache(64)
def _large_checksum(file: Path, *_version: int) -> int:
    checksum = 0
    with file.open("rb") as opened:
        while piece := opened.read(2**20):
            checksum = zlib.crc32(piece, checksum)
    return checksum


def is_whole(folder: Path) -> bool:
    note_use(folder)
    try:
        return (folder / _SEAL).read_bytes() == _seal(folder)
    except OSError:
        return False
