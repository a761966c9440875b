import re
from pathlib import Path

import msgspec
import pytest
from support import GOOD

from kernelgauge.languages.loading import LoadedSolution
from kernelgauge.mutate.catalogue import CATALOGUE, describe_rules
from kernelgauge.mutate.export import export_solution
from kernelgauge.mutate.mutations import find_mutations, mutated_source

KERNEL = """__global__ void k(const float* x, float* y, int m, int n, float e, int* t) {{
    __shared__ float s[4][4]; float a, b; int i, j; {} }}"""
HOST = "__device__ void f() {{ atomicAdd(p, blockIdx.y); }} void launch(float* x, int m, int n) {{ {} }}"
HELPER = "__device__ float helper(float v) { return v * v; } "
CHANGES = msgspec.toml.decode((Path(__file__).parents[1] / "fixtures/rule-changes.toml").read_bytes())
LANGUAGES = {rule["id"]: rule["language"] for rule in describe_rules()}


def squeezed(text):
    return re.sub(r"\s+", " ", text)


def framed(code, like):
    source = (HOST if "<<<" in like else KERNEL).format(code)
    return HELPER + source if "helper" in like else source


@pytest.mark.parametrize("rule", CHANGES)
def test_a_rule_makes_its_change_and_no_other(rule):
    before, *after = CHANGES[rule]
    source = framed(before, before)
    made = [
        squeezed(mutated_source(source, each.edits))
        for each in find_mutations(source, (), LANGUAGES[rule])
        if each.rule == rule
    ]
    assert made
    assert sorted(made) == sorted(squeezed(framed(each, before)) for each in after)


def test_a_newer_rule_leaves_a_released_one_its_mutant():
    """`stale-maximum` writes the same here."""
    code = "float c = a, d = b; e = expf(x[i] - d); c = d;"
    source, mutant = framed(code, code), framed(code.replace("- d", "- c"), code)
    assert [each.rule for each in find_mutations(source) if mutated_source(source, each.edits) == mutant] == [
        "wrong-variable"
    ]


def test_every_rule_has_a_test_and_an_id_of_its_own():
    assert sorted(rule["id"] for rule in describe_rules() if rule["language"] != "triton") == sorted(CHANGES)
    assert len(CATALOGUE) == 6


@pytest.mark.parametrize(
    "solution",
    [
        GOOD,
        GOOD.replace('source = """', 'source = r"""// é \\d \' "\n'),
        GOOD.replace("256", "@THREADS").replace(
            "cuda_sources=source", 'cuda_sources=[source.replace("@THREADS", "256")]'
        ),
        "from __future__ import annotations\n"
        + GOOD.replace("import load_inline", "import load_inline as jit")
        .replace("= load_inline(", "= jit(")
        .replace("=source,", '=source.replace("256", "128"),'),
    ],
    ids=["literal", "raw literal", "computed", "computed and renamed"],
)
def test_an_export_builds_exactly_the_mutant(emulator, solution):
    def source_of(text):
        return LoadedSolution(text, emulator).load_inline.loaded[0].extension.cuda

    original = source_of(solution)
    edits = next(each.edits for each in find_mutations(original) if each.rule == "max-to-min")
    exported = export_solution(solution, [original], 0, edits)
    assert source_of(exported) == mutated_source(original, edits) != original
    assert "kernelgauge" not in exported
