import re

import pytest

from kernelgauge.build import syntax
from kernelgauge.build.artifacts import Target
from kernelgauge.build.cubin import build_cubin
from kernelgauge.build.device_part import device_part
from kernelgauge.build.unit import Unit
from kernelgauge.library.catalogue import kernel_files, kernel_source
from kernelgauge.mutate.catalogue import CATALOGUE
from kernelgauge.mutate.mutations import find_mutations, mutated_source


@pytest.fixture(scope="module")
def mutants():
    """For each rule with a place in the library, a mutant of the shortest kernel that has one."""
    found = {}
    for source in sorted(map(kernel_source, kernel_files()), key=len):
        for mutation in find_mutations(source):
            if mutation.rule not in found:
                found[mutation.rule] = mutated_source(source, mutation.edits)
    return found


def test_at_least_160_rules_have_a_place_in_the_library(mutants):
    assert len(mutants) >= 160


def in_a_namespace(name, source):
    """Its device code, with 1 for every setting that a graft would define."""
    code = syntax.code_only(source.encode()).decode()
    declared = set(re.findall(r"(\w+)(?= =[^=])", code) + re.findall(r"[<,] ?(?:bool|int) (\w+)(?=[,>])", code))
    settings = set(re.findall(r"\b(?!FLT_|INFINITY|NAN|TORCH_|M_|INT\w*_MAX)[A-Z][A-Z_\d]+\b", code)) - declared
    lines = [*(f"#define {each} 1" for each in sorted(settings)), f"namespace {name.replace('-', '_')} {{"]
    return "\n".join([*lines, device_part(Unit(source), []), "}", *(f"#undef {each}" for each in sorted(settings)), ""])


@pytest.mark.parametrize("family", CATALOGUE)
def test_a_mutant_by_each_rule_for_device_code_compiles(mutants, family):
    rules = [rule.id for rule in CATALOGUE[family] if rule.code == "device" and rule.id in mutants]
    batch = "".join(in_a_namespace(rule, mutants[rule]) for rule in rules)
    assert build_cubin(batch, {}, (), Target("cuda")).digest
