"""Stand in for `load_inline` and `load`: the fast build first, and the real one where that has a gap."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch.utils
from msgspec.structs import replace

from kernelgauge.base import cache
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import flags, hip, toolchain
from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.build.builder import require_gpu
from kernelgauge.build.files import Flattener
from kernelgauge.compat.cpp_extension import real_cpp_extension, removed_nvcc_flags, stand_in_for_cpp_extension
from kernelgauge.devices.base import Device
from kernelgauge.devices.module import Module
from kernelgauge.languages.real_build import real_toolchain

_OWN_COMPILER = os.environ.get("CXX", "")
_DEPENDS_ON_THE_GPU = re.compile(r"wgmma|setmaxnreg|tcgen05|__CUDA_ARCH")
_CUTLASS = re.compile(r'#\s*include\s*[<"]cut(lass|e)/')
# The fast build links whichever of these a source uses.
_USUAL_LINK_FLAG = re.compile(
    r"-l(:lib)?(cuda|cudart|cublas|cublasLt|cudnn|m|dl|rt|pthread)(\.so[.\d]*)?|-[LO].*|-Wl,.*"
)
_ARCH_FLAGS = "-(gencode|arch|code)="

Paths = Sequence[str | os.PathLike[str]]
Build = Callable[[Extension], Built]


@dataclass(frozen=True)
class LoadedExtension:
    extension: Extension
    module: Module | None  # None where the real `load_inline` built it
    gap: str = ""  # why it had to


@dataclass
class _Request:
    """One call of `load_inline` or `load`. Its fields but the first three are arguments of both."""

    function: str
    sources: dict[str, Any]  # the arguments that only this function has
    gap: str  # why only the real build will do, where the arguments alone say so
    name: str
    extra_cflags: list[str]
    extra_cuda_cflags: list[str]
    extra_ldflags: list[str]
    extra_include_paths: list[str]
    build_directory: str | None
    with_cuda: bool | None
    is_python_module: bool


class LoadInline:
    def __init__(self, device: Device, build: Build, scratch: Path | None = None) -> None:
        self._scratch = scratch  # for the real `load_inline`, where the cache can't be written
        self._device = device
        self._build = build
        self.loaded: list[LoadedExtension] = []
        # Kept because a solution may catch it and go on without its kernel, which must not hide a gap of ours.
        self.gap: UnsupportedError | None = None
        self._modules: dict[tuple[Extension, bool], Any] = {}
        self._with_hipcc = False
        _took_hipcc()  # from an earlier solution in this process

    def install(self) -> None:
        stand_in_for_cpp_extension(load_inline=self, load=self.load)

    def __call__(
        self,
        name: str,
        cpp_sources: str | list[str],
        cuda_sources: str | list[str] | None = None,
        sycl_sources: object = None,
        functions: str | Iterable[str] | None = None,
        extra_cflags: list[str] | None = None,
        extra_cuda_cflags: list[str] | None = None,
        extra_sycl_cflags: object = None,
        extra_ldflags: list[str] | None = None,
        extra_include_paths: Paths | None = None,
        build_directory: str | None = None,
        verbose: bool = False,
        with_cuda: bool | None = None,
        with_sycl: object = None,
        is_python_module: bool = True,
        with_pytorch_error_handling: bool = True,
        keep_intermediates: bool = True,
        use_pch: bool = False,
        no_implicit_headers: bool = False,
    ) -> Any:
        listed = [functions] if isinstance(functions, str) else functions
        names = None if listed is None else tuple(dict.fromkeys(listed))
        cpp, cuda = _joined(cpp_sources), _joined(cuda_sources)
        sources = {
            "cpp_sources": cpp,
            "cuda_sources": cuda or None,
            "functions": None if names is None else list(names),
            "with_pytorch_error_handling": with_pytorch_error_handling,
            "no_implicit_headers": no_implicit_headers,
        }
        lists = _as_lists(extra_cflags, extra_cuda_cflags, extra_ldflags, extra_include_paths)
        gap = "SYCL" if sycl_sources else ""
        request = _Request(
            "load_inline", sources, gap, name, *lists, _text(build_directory), with_cuda, is_python_module
        )
        return self._module(request, Extension(cpp, cuda, names), Flattener.text, cpp, cuda)

    def load(
        self,
        name: str,
        sources: str | Paths,
        extra_cflags: list[str] | None = None,
        extra_cuda_cflags: list[str] | None = None,
        extra_sycl_cflags: object = None,
        extra_ldflags: list[str] | None = None,
        extra_include_paths: Paths | None = None,
        build_directory: str | None = None,
        verbose: bool = False,
        with_cuda: bool | None = None,
        with_sycl: object = None,
        is_python_module: bool = True,
        is_standalone: bool = False,
        keep_intermediates: bool = True,
    ) -> Any:
        paths = _paths(sources)
        cpp, cuda = (
            [path for path in paths if path.suffix in each] for each in ((".cpp", ".cc", ".cxx"), (".cu", ".hip"))
        )
        gap = next((f"{path.suffix} files" for path in paths if path not in cpp + cuda), "")
        lists = _as_lists(extra_cflags, extra_cuda_cflags, extra_ldflags, extra_include_paths)
        given = {"sources": list(map(str, paths)), "is_standalone": is_standalone}
        request = _Request("load", given, gap, name, *lists, _text(build_directory), with_cuda, is_python_module)
        return self._module(request, Extension(_read(cpp), _read(cuda)), Flattener.files, cpp, cuda)

    def _module(
        self, request: _Request, plain: Extension, flatten: Callable[[Flattener, Any], str], cpp: object, cuda: object
    ) -> Any:
        """`plain` is the extension without its own headers and its flags."""
        cpp_flags, cpp_folders = _flags_and_folders(request.extra_cflags, request)
        cuda_flags, cuda_folders = _flags_and_folders(request.extra_cuda_cflags, request)
        gap = _gap_in(request)
        try:
            plain = replace(
                plain, cpp=flatten(Flattener(cpp_folders), cpp), cuda=flatten(Flattener(cuda_folders), cuda)
            )
        except UnsupportedError as error:
            gap = error
        cuda_flags += [
            f"-U{flag[2:]}" for flag in removed_nvcc_flags([f"-D{each}" for each in toolchain.TORCH_DEFINES])
        ]
        listed = flags.listed_architectures(os.environ.get("TORCH_CUDA_ARCH_LIST", ""))
        wanted = flags.architectures(cuda_flags) or listed
        if _DEPENDS_ON_THE_GPU.search(plain.cuda) and not flags.architectures(cuda_flags):
            cuda_flags += map(flags.gencode, sorted(listed))
        if _CUTLASS.search(plain.cuda + plain.cpp):
            gap = UnsupportedError("the fast build lacks CUTLASS")
        self._with_hipcc |= _took_hipcc()
        extension = replace(plain, cpp_flags=tuple(cpp_flags), cuda_flags=tuple(cuda_flags))
        extension = hip.as_given(extension, with_hipcc=self._with_hipcc)
        if (key := (extension, request.is_python_module)) not in self._modules:
            try:
                if gap:
                    raise gap
                self._modules[key] = module = Module(self._build(extension), self._device.runtime)
                self.loaded.append(LoadedExtension(extension, module))
            except UnsupportedError as error:
                with self._falling_back(extension, wanted, error) as arch:
                    self._modules[key] = _build_for_real(request, extension, arch, self._scratch)
        return self._modules[key]

    def build_for_tvm_ffi(self, real: Callable[..., str], name: str, **named: Any) -> str:
        """Always by nvcc. It takes seconds, since these sources include none of PyTorch."""
        paths = [path for each in ("sources", "cpp_files", "cuda_files") for path in _paths(named.get(each) or [])]
        included = [f'#include "{path}"' for path in paths if path.suffix == ".cu"]
        # Kept so that its kernels are known to be its own.
        flattener = Flattener(_paths(named.get("extra_include_paths") or []))
        kernels = flattener.text("\n".join([_joined(named.get("cuda_sources")), *included]))
        extension = Extension(_joined(named.get("cpp_sources")), kernels)
        given = _words(named.get("extra_cuda_cflags") or [])
        wanted = flags.architectures(given) or flags.listed_architectures(os.environ.get("TVM_FFI_CUDA_ARCH_LIST", ""))
        with self._falling_back(extension, wanted, UnsupportedError("the fast build lacks tvm-ffi")) as arch:
            named["extra_cuda_cflags"] = list(map(shlex.quote, flags.without(_ARCH_FLAGS, given)[0]))
            folder = str((self._scratch or cache.root()) / "tvm_ffi")
            number = re.sub(r"sm_(\d+)(\d)", r"\1.\2", arch)
            with real_toolchain(TVM_FFI_CUDA_ARCH_LIST=number, TVM_FFI_CACHE_DIR=folder):
                return real(name, **named)

    @contextlib.contextmanager
    def _falling_back(self, extension: Extension, wanted: set[str], gap: UnsupportedError) -> Iterator[str]:
        """Gives the architecture for the real build: this GPU's, however many the solution lists."""
        target = self._device.target
        try:
            require_gpu(wanted, target)
            if target.kind != "cuda" or extension.language != "cuda":
                raise gap
            try:
                yield flags.arch_for(wanted, target.arch)
            except UnsupportedError as lack:
                raise UnsupportedError(f"{gap}. {lack}") from None
        except UnsupportedError as error:
            self.gap = self.gap or error  # a second try fails only for want of what the first would have built
            raise
        self.loaded.append(LoadedExtension(extension, None, str(gap)))


def _took_hipcc() -> bool:
    """Whether a solution has named hipcc in CXX. That is undone, or the next solution would inherit it."""
    named = os.environ.get("CXX", "")
    if "hipcc" not in named or named == _OWN_COMPILER:
        return False
    del os.environ["CXX"]
    os.environ.update({"CXX": _OWN_COMPILER} if _OWN_COMPILER else {})
    return True


def _joined(sources: str | list[str] | None) -> str:
    return sources if isinstance(sources, str) else "\n".join(sources or [])


def _paths(sources: str | os.PathLike[str] | Paths) -> list[Path]:
    return [Path(each).absolute() for each in ([sources] if isinstance(sources, str | os.PathLike) else sources)]


def _text(folder: object) -> str | None:
    return str(folder) if folder else None


def _read(paths: list[Path]) -> str:
    return "\n".join(path.read_text(errors="replace") for path in paths)


def _as_lists(
    cflags: list[str] | None, cuda_cflags: list[str] | None, ldflags: list[str] | None, folders: Paths | None
) -> tuple[list[str], list[str], list[str], list[str]]:
    return _words(cflags or []), _words(cuda_cflags or []), _words(ldflags or []), list(map(str, _paths(folders or [])))


def _words(given: Iterable[str]) -> list[str]:
    """The real build pastes its flags into a shell's command."""
    return shlex.split(" ".join(given))


def _flags_and_folders(given: list[str], request: _Request) -> tuple[list[str], list[Path]]:
    kept, taken = flags.without("-I", given)
    return kept, _paths([*request.extra_include_paths, *(flag[2:] for flag in taken)])


def _gap_in(request: _Request) -> UnsupportedError | None:
    unusual = (f"the link flag {flag}" for flag in request.extra_ldflags if not _USUAL_LINK_FLAG.fullmatch(flag))
    lacking = request.gap or next(unusual, "" if request.is_python_module else "is_python_module=False")
    return UnsupportedError(f"the fast build lacks support for {lacking}") if lacking else None


def _build_for_real(request: _Request, extension: Extension, arch: str, scratch: Path | None) -> Any:
    """In a folder named by content, since most public solutions share their extension's name with another."""
    cuda_flags = [*flags.without(_ARCH_FLAGS, request.extra_cuda_cflags)[0], flags.gencode(arch)]
    key = [extension, request, arch, str(torch.__version__)]
    with real_toolchain() as home, cache.real_build_folder(key, scratch) as folder:
        real = real_cpp_extension()
        vars(real)["CUDA_HOME"] = str(home)
        given = request.build_directory  # the solution may open the library there
        return getattr(real, request.function)(
            request.name,
            **request.sources,
            extra_cflags=list(map(shlex.quote, request.extra_cflags)),
            extra_cuda_cflags=list(map(shlex.quote, cuda_flags)),
            extra_ldflags=list(map(shlex.quote, request.extra_ldflags)),
            extra_include_paths=request.extra_include_paths,
            build_directory=str(given if given and os.access(given, os.W_OK) else folder),
            with_cuda=request.with_cuda,
            is_python_module=request.is_python_module,
        )
