"""A solution of SOL-ExecBench's or flashinfer-bench's: several files and a way to call them, in one JSON file."""

from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct

from kernelgauge.base import documents
from kernelgauge.base.errors import InputError
from kernelgauge.base.files import MAX_SOURCE_BYTES, clean, read_text
from kernelgauge.task.code import Solution
from kernelgauge.task.task import Task
from kernelgauge.task.unpacking import require_inside

_LOADER = "_load.py"
_BY_TORCH = """\
from pathlib import Path
from torch.utils.cpp_extension import load

here = Path(__file__).parent
files = [str(here / name) for name in {files!r}]
{entry} = load("solution", files, extra_include_paths=[str(here)], **{options!r}).{entry}
"""
_BY_TVM_FFI = """\
from pathlib import Path
import tvm_ffi.cpp

here = Path(__file__).parent
files = {{kind: [str(here / name) for name in names] for kind, names in {files!r}.items()}}
{entry} = tvm_ffi.cpp.load("solution", extra_include_paths=[str(here)], **files, **{options!r}).{entry}
"""


class _Source(Struct):
    path: str
    content: str | None = None  # else it is in that file, beside the JSON


class _Options(Struct):
    cflags: tuple[str, ...] = ()
    cuda_cflags: tuple[str, ...] = ("-O3", "--use_fast_math")
    ld_flags: tuple[str, ...] = ("-lcuda",)


class _Spec(Struct):
    entry_point: str
    destination_passing_style: bool = True
    binding: str | None = None
    dependencies: list[str] = []
    compile_options: _Options | None = None


class Stated(Struct):
    spec: _Spec
    sources: list[_Source]
    definition: str = ""


def read_stated(file: Path) -> Stated:
    text = read_text(file, "solution", 4 * MAX_SOURCE_BYTES)
    return documents.parse_foreign(text, msgspec.json.decode, Stated, f"The solution {file}")


def read(file: Path, task: Task) -> Solution:
    stated, what = read_stated(file), f"The solution {file}"
    if stated.definition not in ("", task.name):
        raise InputError(f"{what} is for the definition {stated.definition!r:.80}, and not for {task.name}.")
    files = {
        require_inside(each.path): read_text(file.parent / each.path, "source")
        if each.content is None
        else clean(each.content)
        for each in stated.sources
    }
    path, _, entry = stated.spec.entry_point.partition("::")
    if path not in files or not all(map(str.isidentifier, entry.split("."))):
        raise InputError(f"{what} needs FILE::FUNCTION as its `entry_point`, with one of: {', '.join(files)}.")
    if not path.endswith(".py"):
        path, files = _LOADER, files | {_LOADER: _loader(stated.spec, list(files), entry, task)}
    files.setdefault("__init__.py", "")  # its files may import each other either way
    return Solution(
        files[path], entry, path, files=tuple(files.items()), takes_outputs=stated.spec.destination_passing_style
    )


def _loader(spec: _Spec, names: list[str], entry: str, task: Task) -> str:
    """Python that builds its C++, as its benchmark would."""
    cuda = [name for name in names if name.endswith(".cu")]
    cpp = [name for name in names if PurePosixPath(name).suffix in (".cpp", ".cc", ".cxx", ".c")]
    libraries = [f"-l{name}" for name in ("cublas", "cudnn") if name in spec.dependencies]
    if (spec.binding or ("tvm-ffi" if task.format == "flashinfer-bench" else "torch")) == "tvm-ffi":
        options = {"extra_ldflags": ["-lcuda", "-lcublas"]}
        return _BY_TVM_FFI.format(files={"cpp_files": cpp, "cuda_files": cuda}, entry=entry, options=options)
    given = spec.compile_options or _Options((), (), ())
    options = {
        "extra_cflags": list(given.cflags),
        "extra_cuda_cflags": list(given.cuda_cflags),
        "extra_ldflags": [*given.ld_flags, *libraries],
    }
    return _BY_TORCH.format(files=cuda + cpp, entry=entry, options=options)
