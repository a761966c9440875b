"""What grafting gives."""

from msgspec import Struct

from kernelgauge.build.artifacts import Extension


class Site(Struct, frozen=True):
    """One place in a model where one kernel of the library runs. Runs store it, so no field may be renamed."""

    name: str  # the same at all sizes and on all devices, such as features.1/relu#1/relu_plain
    layer: str  # the innermost module's qualified name; empty for the model's own forward()
    kernel: str  # the stem of its .cu file
    depth: float  # 0 to 1, in order of first call
    extension: int  # its place among the solution's


class Graft(Struct, frozen=True):
    solution: str  # a standalone solution file
    extensions: list[Extension]
    sites: list[Site]
    left_to_pytorch: list[str]  # "operator: why"
