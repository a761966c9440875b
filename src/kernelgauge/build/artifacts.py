"""What goes into a build, and what comes out."""

from typing import Literal

from msgspec import Struct


class Extension(Struct, frozen=True):
    """The arguments of one `load_inline` call that bear on the result. Its name is not one of them."""

    cpp: str
    cuda: str
    functions: tuple[str, ...] | None = None
    cpp_flags: tuple[str, ...] = ()
    cuda_flags: tuple[str, ...] = ()
    language: Literal["cuda", "hip"] = "cuda"


class Target(Struct, frozen=True):
    kind: Literal["cuda", "rocm", "emulator"]
    arch: str = "sm_90"
    # Untimed builds give loops a deadline, and let warps be delayed. Emulated ones always do.
    supervised: bool = False
    lanes: int = 32  # of a wavefront, for HIP source. CUDA source has warps of 32 everywhere.
    keeps_loads: bool = False  # on the emulator: a load is made where it is written, though its value goes unused
    watched: bool = False  # on the emulator: each access is shown to native/emulator/watch.cpp, with its line


EMULATOR = Target("emulator", lanes=64)


class Host(Struct, frozen=True):
    """The host code, as a shared library whose kernels are stubs."""

    path: str
    kernels: dict[str, str]  # the stub's name -> a C++ expression for the kernel's address
    digest: str


class Image(Struct, frozen=True):
    """The device code: a cubin, or a shared library for the emulator."""

    path: str
    kernels: dict[str, str]  # the stub's name -> the image's symbol
    variables: dict[str, str]  # the source's name -> the image's symbol
    digest: str


class Built(Struct, frozen=True):
    host: Host
    image: Image

    @property
    def digest(self) -> str:
        """Equal for two builds that compiled to the same machine code."""
        return f"{self.host.digest[:16]}{self.image.digest[:16]}"
