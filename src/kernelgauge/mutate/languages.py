"""The rules of each language, behind one pair of functions."""

from kernelgauge.languages.sources import KernelSource
from kernelgauge.mutate import mutations as cuda
from kernelgauge.mutate.mutations import Mutation
from kernelgauge.mutate.rule import UserRule
from kernelgauge.mutate.triton import mutations as triton


def mutations_in(source: KernelSource, user_rules: tuple[UserRule, ...]) -> list[Mutation]:
    if source.language == "triton":
        return triton.find_mutations(source.text, source.launched)
    return cuda.find_mutations(source.text, user_rules, source.language)


def too_large_in(source: KernelSource) -> list[str]:
    """The functions that are left alone."""
    return (
        triton.too_large(source.text) if source.language == "triton" else cuda.too_large(source.text, source.language)
    )


def has_kernels(source: KernelSource) -> bool:
    return triton.has_kernels(source.text) if source.language == "triton" else "__global__" in source.text
