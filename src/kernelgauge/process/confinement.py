"""Confine a worker before it runs a solution. Each layer is used where the kernel offers it, and reported if not."""

import contextlib
import ctypes
import os
import resource
import signal
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

_libc = ctypes.CDLL(None, use_errno=True)

_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_SET_PARENT_DEATH_SIGNAL, _SET_NO_NEW_PRIVILEGES = 1, 38
_MOUNT_PRIVATE_RECURSIVELY, _MOUNT_HARMLESS = 0x44000, 0xE
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # Landlock's system calls, on every architecture
_WRITE_FILE, _TRUNCATE, _READ = 1 << 1, 1 << 14, (1 << 0) | (1 << 2) | (1 << 3)
_FILE_RIGHTS_BY_VERSION = {1: 2**13 - 1, 2: 2**14 - 1}  # later versions add truncation
_MAX_FILE_BYTES = 2**30


class Confinement(Struct):
    files: bool = False  # it can write only in its scratch folder
    network: bool = False  # it has none
    processes: bool = False  # it sees no other process, and all that it starts dies with it

    @property
    def missing(self) -> list[str]:
        return [name for name in self.__struct_fields__ if not getattr(self, name)]


def confine(scratch: Path) -> Confinement:
    """Call it while the process has one thread, and so before CUDA starts."""
    namespaces = enter_namespaces()
    return Confinement(files=confine_to(scratch), network=namespaces, processes=namespaces)


def confine_to(scratch: Path, also_writable: Sequence[Path] = ()) -> bool:
    os.chdir(scratch)
    for name in ("HOME", "TMPDIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR"):
        os.environ[name] = str(scratch)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # its pool of processes would need /dev/shm
    tempfile.tempdir = None
    return _restrict_files([scratch, *also_writable])


def die_with_parent() -> None:
    _libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


def enter_namespaces() -> bool:
    """Returns in a new process, inside the namespaces. The caller's stays behind, and ends as that one does."""
    user, group = os.getuid(), os.getgid()
    if _libc.unshare(_NEW_USER | _NEW_PIDS | _NEW_NETWORK | _NEW_MOUNTS | _NEW_IPC):
        return False
    with contextlib.suppress(OSError):
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _fork_and_wait()  # the child is the namespace's first process: when it ends, the kernel kills the rest
    _libc.mount(None, b"/", None, ctypes.c_ulong(_MOUNT_PRIVATE_RECURSIVELY), None)
    _libc.mount(b"proc", b"/proc", b"proc", ctypes.c_ulong(_MOUNT_HARMLESS), None)
    _fork_and_wait()  # a first process ignores most signals, so the solution runs in a second
    return True


def make_shared_memory_private() -> bool:
    """Inside the namespaces: an empty /dev/shm that ends with them."""
    return not _libc.mount(b"tmpfs", b"/dev/shm", b"tmpfs", ctypes.c_ulong(_MOUNT_HARMLESS), b"size=1g")


def _fork_and_wait() -> None:
    child = os.fork()
    if not child:
        return die_with_parent()
    os.closerange(3, 2**16)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os._exit(status if status >= 0 else 128 - status)


def _restrict_files(folders: list[Path]) -> bool:
    """With Landlock."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (_MAX_FILE_BYTES, _MAX_FILE_BYTES))
    _libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    version = int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1))
    if version < 1:
        return False
    writes = _FILE_RIGHTS_BY_VERSION.get(version, 2**15 - 1) & ~_READ
    tcp, signals_and_abstract_sockets = 3 * (version >= 4), 3 * (version >= 6)
    attributes = struct.pack("QQQ", writes, tcp, signals_and_abstract_sockets)
    ruleset = _libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0)
    if ruleset < 0:
        return False
    devices = [*Path("/dev").glob("nvidia*"), Path("/dev/null"), Path("/proc/self/task")]  # CUDA names its threads
    devices += [Path("/dev/kfd"), *Path("/dev/dri").glob("renderD*")]  # AMD's
    allowed = dict.fromkeys(folders, writes) | dict.fromkeys(devices, writes & (_WRITE_FILE | _TRUNCATE))
    for path, rights in allowed.items():
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_PATH)
            _libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    restricted = _libc.syscall(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return bool(restricted)
