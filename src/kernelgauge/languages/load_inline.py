"""Stand in for `torch.utils.cpp_extension.load_inline`: the fast build first, and the real one where that has a gap."""

import os
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch.utils

from kernelgauge.base import cache
from kernelgauge.base.errors import BuildError, UnsupportedError
from kernelgauge.build import hip
from kernelgauge.build.artifacts import Built, Extension
from kernelgauge.compat.cpp_extension import real_cpp_extension, stand_in_for_cpp_extension
from kernelgauge.devices.base import Device
from kernelgauge.devices.module import Module

_OWN_COMPILER = os.environ.get("CXX", "")

Build = Callable[[Extension], Built]


@dataclass(frozen=True)
class LoadedExtension:
    extension: Extension
    module: Module | None  # None where the real `load_inline` built it
    gap: str = ""  # why it had to


class LoadInline:
    def __init__(self, device: Device, build: Build, scratch: Path | None = None) -> None:
        self._scratch = scratch  # for the real `load_inline`, where the cache can't be written
        self._device = device
        self._build = build
        self.loaded: list[LoadedExtension] = []
        # Kept because a solution may catch it and go on without its kernel, which must not hide a gap of ours.
        self.gap: UnsupportedError | None = None
        self._modules: dict[Extension, Any] = {}
        self._with_hipcc = False
        _took_hipcc()  # from an earlier solution in this process

    def install(self) -> None:
        from_files = {} if self._device.can.runs_machine_code else {"load": self._no_files}
        stand_in_for_cpp_extension(load_inline=self, **from_files)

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
        extra_include_paths: list[str] | None = None,
        build_directory: object = None,
        verbose: bool = False,
        with_cuda: bool | None = None,
        with_sycl: object = None,
        is_python_module: bool = True,
        with_pytorch_error_handling: bool = True,
        keep_intermediates: bool = True,
        use_pch: bool = False,
        no_implicit_headers: bool = False,
    ) -> Any:
        folders = [f"-I{folder}" for folder in extra_include_paths or []]
        extension = Extension(
            _joined(cpp_sources),
            _joined(cuda_sources),
            None
            if functions is None
            else tuple(dict.fromkeys([functions] if isinstance(functions, str) else functions)),
            (*shlex.split(" ".join(extra_cflags or [])), *folders),
            (*shlex.split(" ".join(extra_cuda_cflags or [])), *folders),
        )
        self._with_hipcc |= _took_hipcc()
        extension = hip.as_given(extension, with_hipcc=self._with_hipcc)
        if extension not in self._modules:
            try:
                module = Module(self._build(extension), self._device.runtime)
                self._modules[extension] = module
                self.loaded.append(LoadedExtension(extension, module))
            except UnsupportedError as gap:
                real_options = {"extra_ldflags": extra_ldflags, "is_python_module": is_python_module}
                self._modules[extension] = self._fall_back(extension, gap, real_options)
                self.loaded.append(LoadedExtension(extension, None, str(gap)))
        return self._modules[extension]

    def _fall_back(self, extension: Extension, gap: UnsupportedError, options: dict[str, Any]) -> Any:
        if self._device.target.kind == "cuda" and extension.language == "cuda":
            real = real_cpp_extension()
            if real.CUDA_HOME and real.is_ninja_available():
                return _build_for_real(extension, options, self._scratch)
            gap = UnsupportedError(f"{gap}. The real load_inline could build it, given nvcc and ninja: install them")
        self.gap = gap
        raise gap

    def _no_files(self, *_: object, **__: object) -> None:
        self.gap = UnsupportedError("the emulator can't run this solution: it builds from files, not with load_inline")
        raise self.gap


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


def _build_for_real(extension: Extension, options: dict[str, Any], scratch: Path | None) -> Any:
    """Named by content, since most public solutions share their extension's name with another."""
    with cache.real_build_folder([extension, options, str(torch.__version__)], scratch) as folder:
        try:
            return real_cpp_extension().load_inline(
                f"kg_{folder.name}",
                [extension.cpp],
                [extension.cuda] if extension.cuda else None,
                functions=None if extension.functions is None else list(extension.functions),
                extra_cflags=[shlex.quote(flag) for flag in extension.cpp_flags],
                extra_cuda_cflags=[shlex.quote(flag) for flag in extension.cuda_flags],
                build_directory=str(folder),
                **options,
            )
        except (RuntimeError, ImportError) as error:
            lines = [line for line in str(error).splitlines() if "error" in line and "Error building" not in line]
            raise BuildError((lines or [str(error)])[0].replace(str(folder), "")[-300:]) from None
