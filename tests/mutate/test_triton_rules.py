"""Triton's rules, and an audit with them."""

import ast
import textwrap

import msgspec
import pytest
from support import FIXTURES, audit, cli, cli_json

from kernelgauge import bundled
from kernelgauge.mutate.catalogue import describe_rules
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.mutate.triton.mutations import find_mutations

CHANGES = msgspec.toml.decode((FIXTURES / "triton-rule-changes.toml").read_bytes())
RULES = {rule["id"]: rule for rule in describe_rules() if rule["language"] == "triton"}

# No name says what it holds, and the language goes by an unusual one.
HEAD = """import torch, triton, triton.language as L  # déjà vu
from triton.language.extra.libdevice import tanh
@triton.jit
def f(p, q, a, b, B: L.constexpr):
    r = L.program_id(0)
    i = L.arange(0, B)
    v = L.load(p)
    u = L.load(p)
"""
BEFORE = {"device": HEAD, "launch": f"{HEAD}    L.atomic_add(q, v)\ndef launch(x):\n"}


@pytest.mark.parametrize("rule", CHANGES)
def test_a_rule_makes_just_these_changes(rule):
    head = BEFORE[RULES[rule]["code"]]
    before, *after = (f"{head}{textwrap.indent(each, '    ')}\n" for each in CHANGES[rule])
    found = [each for each in find_mutations(before) if each.rule == rule and each.place()[0] >= len(head.encode())]
    made = [ast.unparse(ast.parse(mutated_source(before, each.edits))) for each in found]
    assert sorted(made) == sorted(ast.unparse(ast.parse(each)) for each in after)


def test_a_newer_rule_leaves_a_released_one_its_mutant():
    """`triton-end-for-length` writes the same here, where the end is in no address and so looks like data."""
    source = f"{HEAD}    j = L.load(p + r); k = L.load(p + r + 1); L.load(q + j); w = k - j\n"
    rules = [each.rule for each in find_mutations(source) if mutated_source(source, each.edits).endswith("w = k\n")]
    assert rules == ["triton-term-dropped"]


def test_every_rule_has_a_test_and_every_family_has_rules():
    assert sorted(RULES) == sorted(CHANGES)
    assert len({rule["family"] for rule in RULES.values()}) == 6


def test_an_audit_finds_twins_by_image_screens_and_exports(tmp_path):
    pytest.importorskip("triton")
    solution = tmp_path / "softmax.py"
    text = (bundled.CONTROLS / "triton_softmax.py").read_text()
    # A constant that nothing uses, two ways to lose the same offset, and a loop that one mutant never leaves.
    text = text.replace("    inside =", "    unused = 0.123456\n    inside =")
    text = text.replace("    row = ", "    while tl.load(x) * 0.0 + 1.0 < 0.0:\n        tl.store(out, 0.0)\n    row = ")
    # A branch that is never compiled, and a kernel that is never launched.
    text = text.replace("    inside =", "    if False:\n        unused = 0.654321\n    inside =")
    text += "\n\n@triton.jit\ndef idle(x):\n    tl.store(x, 0.987654)\n"
    solution.write_text(text)
    rules = ["constant-rounded", "program-id-zero", "offset-dropped", "add-to-subtract"]
    problem = tmp_path / "problem.py"
    problem.write_text((bundled.PROBLEMS / "softmax.py").read_text().replace("(rows, columns)", "(3, 100)"))
    run = tmp_path / "run"
    audit(problem, "--solution", solution, *(f"--only-rule=triton-{each}" for each in rules), "--jobs", 1, out=run)
    rows = cli_json("mutants", run)
    statuses = sorted("not reached" if row["not_reached"] else row["status"] for row in rows)
    assert statuses == ["crashing", "duplicate", "equivalent", "not reached", "not reached", "witnessed"]
    score = cli_json("score", run)
    assert score["not_reached"] == score["counts"]["unwitnessed"] == 2
    (fault,) = (row for row in rows if row["status"] == "witnessed")
    removed, added = (line[2:] for line in fault["diff"].splitlines())
    assert text.splitlines()[fault["line"] - 1].strip() == removed
    cli("export", run, fault["id"], "--out", tmp_path / "faulty.py")
    assert (tmp_path / "faulty.py").read_text().startswith(text.replace(removed, added))


def test_an_audit_names_a_language_that_it_does_not_support(tmp_path):
    (tmp_path / "solution.py").write_text("import tilelang\nclass ModelNew: ...")
    done = audit("relu", "--solution", tmp_path / "solution.py", "--jobs", 1, out=tmp_path / "run", code=3)
    assert "does not support TileLang" in done.stderr
