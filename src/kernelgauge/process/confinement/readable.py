"""What any confined worker may read: the system's software, Python's packages and the toolchains."""

import contextlib
import functools
import glob
import itertools
import json
import os
import re
import shutil
import sys
import sysconfig
import time
import urllib.parse
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_SYSTEM = (
    "/bin /sbin /lib* /sys /nix/store /gnu/store /run/opengl-driver /run/nvidia/driver/usr /opt/rh /opt/nvidia "
    "/opt/cuda* /opt/rocm* /opt/amdgpu /opt/hpcx /opt/intel /opt/amazon /etc/ld.so.* /etc/alternatives /etc/localtime "
    "/etc/*-release /etc/python3* /etc/mime.types /etc/ssl/openssl.cnf /etc/ssl/certs /etc/nvidia /etc/OpenCL"
)
# Not the prefix itself, which may be a home or a project. Images keep their application in /usr/src, or /usr/local/app.
_IN_A_PREFIX = "bin sbin lib lib32 lib64 libexec include targets nvvm extras compute-sanitizer *-linux* pyvenv.cfg"
_IN_USR = "share cuda* nvidia* cutlass* rocm* ssl *mpi* ucx"
_TOOLS = ("g++", "gcc", "cc", "c++", "clang++", "as", "ld", "ninja", "nvcc", "ptxas", "hipcc", "compute-sanitizer")
_TOOL_VARIABLES = ("CXX", "CC", "TRITON_PTXAS_PATH", "TRITON_CUOBJDUMP_PATH", "TRITON_NVDISASM_PATH")
_FOLDER_VARIABLES = (
    *("CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "CUTLASS_PATH", "CUTLASS_DIR", "TRITON_LIBCUDA_PATH", "LD_PRELOAD"),
    *("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
)
_SOURCE = re.compile(r".*\.(py|cu|cuh|cpp|cc|cxx|c|h|hh|hpp|inl|inc|hip|ptx|cubin|so(\.[.\d]+)?)")
_WHOLE = re.compile(r"include|csrc|.*\.(dist|egg)-info")
_OUR_FOLDER = str(Path(__file__).parents[2])
_SEARCH_EVERY_S = 10
_DEEPEST, _MOST_ENTRIES, _MOST_SOURCES = 4, 10_000, 1000  # of one folder that is searched for sources


class Readable(NamedTuple):
    paths: tuple[str, ...] = ()
    listable: tuple[str, ...] = ()

    def __or__(self, other: "Readable") -> "Readable":
        return Readable(*(tuple(dict.fromkeys((*ours, *theirs))) for ours, theirs in zip(self, other, strict=True)))


class Software:
    """It is looked for once, but for the sources in the user's own folders, which come and go."""

    def __init__(self, search_path: Iterable[str]) -> None:
        places = [each for each in map(os.path.abspath, search_path) if os.path.exists(each)]
        installed = [each for each in places if _is_installed(each)]
        self._own_folders = [each for each in places if each not in installed]
        self._own_folders += [project for each in installed for project in _editable_projects(each)]
        found = [*_system(), *_toolchains(), *installed, *(link for each in installed for link in _links_in(each))]
        self.installed = Readable(tuple(dict.fromkeys([*found, _OUR_FOLDER])))

    def with_sources(self, folders: Iterable[str] = ()) -> Readable:
        """Those on Python's path or installed as editable, and those in `folders`."""
        # A trainer's whole checkout may be on the path, and is too much to search for every check.
        moment = int(time.monotonic() / _SEARCH_EVERY_S)
        on_path = (_remembered(each, moment, _changed_at(each)) for each in self._own_folders)
        return functools.reduce(Readable.__or__, [*on_path, *map(_sources, folders)], self.installed)


def _sources(folder: str) -> Readable:
    others = (each for each in _sources_in(folder) if not each.startswith(f"{_OUR_FOLDER}/"))
    return Readable(tuple(itertools.islice(others, _MOST_SOURCES)), (folder,))


@functools.lru_cache(64)
def _remembered(folder: str, *_version: int) -> Readable:
    return _sources(folder)


def _changed_at(folder: str) -> int:
    with contextlib.suppress(OSError):
        return os.stat(folder).st_mtime_ns
    return 0


def _system() -> list[str]:
    patterns = itertools.product(("/usr", "/usr/local"), f"{_IN_A_PREFIX} {_IN_USR}".split())
    under_usr = [path for prefix, pattern in patterns for path in glob.glob(f"{prefix}/{pattern}")]
    # Such as the driver's, wherever it is mounted, and those that Python was linked with.
    loaded = re.findall(r" (/.*)/[^/\n]*\.so[.\d]*$", Path("/proc/self/maps").read_text(errors="replace"), re.MULTILINE)
    libraries = [each for each in dict.fromkeys(loaded) if re.fullmatch(r"lib\w*|.*-linux-gnu", os.path.basename(each))]
    return [*(path for pattern in _SYSTEM.split() for path in glob.glob(pattern)), *under_usr, *libraries]


def _toolchains() -> Iterator[str]:
    named = [*_TOOLS, *filter(None, map(os.environ.get, _TOOL_VARIABLES))]
    tools = [os.path.abspath(each) for each in [sys.executable, *filter(None, map(shutil.which, named))]]
    prefixes = [sys.prefix, sys.base_prefix, *filter(None, [os.environ.get("CONDA_PREFIX")])]
    yield from (os.path.join(each, "share") for each in prefixes)
    prefixes += [os.path.dirname(os.path.dirname(each)) for each in (*tools, *map(os.path.realpath, tools))]
    for prefix, pattern in itertools.product(dict.fromkeys(prefixes), _IN_A_PREFIX.split()):
        yield from glob.glob(os.path.join(glob.escape(prefix), pattern))
    yield from tools
    for name in _FOLDER_VARIABLES:
        yield from (each for each in os.environ.get(name, "").split(os.pathsep) if _is_no_home(each))


def _is_no_home(path: str) -> bool:
    """A variable such as LD_LIBRARY_PATH may name one."""
    return os.path.isabs(path) and not any(
        Path(each).is_relative_to(path) for each in (os.path.expanduser("~"), "/home")
    )


def _is_installed(place: str) -> bool:
    """Python's own library, an archive, or a folder that pip has filled."""
    if not os.path.isdir(place) or Path(place).is_relative_to(sysconfig.get_path("stdlib")):
        return True
    return place.endswith(("site-packages", "dist-packages")) or any(Path(place).glob("*.dist-info"))


def _editable_projects(folder: str) -> Iterator[str]:
    """Some are found by an import hook, and so are not on Python's path."""
    for record in Path(folder).glob("*.dist-info/direct_url.json"):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            if (origin := json.loads(record.read_bytes()))["dir_info"]["editable"]:
                yield urllib.parse.unquote(urllib.parse.urlparse(origin["url"]).path)


def _links_in(folder: str) -> list[str]:
    return [each.path for each in _entries(folder) if each.is_symlink()]


def _sources_in(root: str) -> Iterator[str]:
    """The nearest first. A package comes whole, with its data."""
    pending, entries_left = deque([(root, 0)]), _MOST_ENTRIES
    while pending and entries_left > 0:
        folder, depth = pending.popleft()
        for each in sorted(_entries(folder), key=lambda entry: entry.name):
            entries_left -= 1
            if each.name.startswith((".", "__pycache__")):
                continue
            if not each.is_dir():
                yield from [each.path] * bool(_SOURCE.fullmatch(each.name))
            elif _WHOLE.fullmatch(each.name) or os.path.isfile(f"{each.path}/__init__.py"):
                yield each.path
            elif depth < _DEEPEST and not each.is_symlink():
                pending.append((each.path, depth + 1))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return list(itertools.islice(entries, _MOST_ENTRIES))
    return []
