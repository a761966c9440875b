"""Packed runs, shipped suites, and the figures that are published from them."""

import json
import lzma
import os
import runpy
import shutil
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matrices import cell, matrix, run_of
from msgspec.structs import replace
from support import FIXTURES, cli, cli_json, problem, problem_source, solution_source

import kernelgauge
from kernelgauge.analysis.cover import cover_run
from kernelgauge.analysis.export import export_mutant
from kernelgauge.analysis.listing import list_mutants
from kernelgauge.analysis.rounding import rounded
from kernelgauge.analysis.scores import score_run
from kernelgauge.base.errors import InputError
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.syntax import Edit
from kernelgauge.library.graft import graft
from kernelgauge.oracle.facts import INFINITE, Distance, Spread
from kernelgauge.run import packed
from kernelgauge.run.opening import joined, open_run
from kernelgauge.run.records import Grafted, Subject
from kernelgauge.run.sources import Problems
from kernelgauge.run.store import RunWriter, load_run
from kernelgauge.run.unpacking import unpack
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.task import Task, source_hash
from kernelgauge.trials import suite
from kernelgauge.trials.comparing import Compare
from kernelgauge.trials.protocols import find_protocol, shipped_protocols
from kernelgauge.trials.suite import ProblemSuite, Suite, SuiteInput
from kernelgauge.trials.trial import Trial

# `audit --sample 10 --device cpu` of this problem, saved as level1/1_tanh.py, and then `pack`.
SAMPLE = FIXTURES / "run-format-1.kgrun"
SAMPLE_PROBLEM = FIXTURES / "packed-problem.txt"
WITNESSED, MISSED = 9, 4  # by `kernelbench`, as the audit printed
POOL = "measured", "general"


def pack(folder, *matrices):
    packed.write_packed(folder / "run.kgrun", run_of(*matrices), rounded)
    return folder / "run.kgrun"


def test_a_packed_run_gives_the_scores_suites_and_mutants_of_its_folder(small_run, tmp_path):
    file = tmp_path / "é 1.kgrun"
    assert cli_json("pack", small_run, "--out", file)["bytes"] < (small_run / "run.sqlite").stat().st_size / 10
    whole, short = load_run(small_run), open_run(file).whole()
    for answer in (
        lambda run: score_run(run, shipped_protocols(), *POOL, against=find_protocol("kernelbench"), bands=True),
        lambda run: score_run(run, [find_protocol("kernelbench")], "paper", "fixed", sweep=True),
        lambda run: cover_run(run, 3, *POOL),
        lambda run: list_mutants(run, None, *POOL),
        lambda run: export_mutant(run, whole.matrices[0].mutants[0].id),  # a bundled problem is found unasked
    ):
        assert answer(short) == answer(whole)
    assert list(score_run(open_run(file, ["row"]), shipped_protocols()[:1], *POOL).protocols.values()) == list(
        score_run(open_run(small_run, ["row"]), shipped_protocols()[:1], *POOL).protocols.values()
    )
    assert [each.name for each in open_run(small_run, ["row"]).matrices] == ["row_sum"]


def test_runs_of_different_problems_pack_into_one(small_run, tmp_path):
    cli("pack", small_run, "--only", "row", "--out", part := tmp_path / "part.kgrun")
    names = open_run(small_run).names
    others = [word for name in names if name != "row_sum" for word in ("--only", name)]
    cli("pack", small_run, *others, "--out", rest := tmp_path / "rest.kgrun")
    cli("pack", part, rest, "--out", whole := tmp_path / "whole.kgrun")
    assert {each.name: each.cells for each in open_run(whole).matrices} == {
        each.name: rounded(each).cells for each in load_run(small_run).matrices
    }
    with pytest.raises(InputError, match="2 of these runs hold row_sum"):
        joined([open_run(part), open_run(small_run)])
    with pytest.raises(InputError, match="never pooled"):
        joined([open_run(part), open_run(Path("@networks"))])


def test_a_run_packs_to_the_same_bytes_on_any_number_of_cores(tmp_path, monkeypatch):
    file = pack(tmp_path, *(matrix([Trial(Recipe())], {"id": {0: i / 7}}, f"p{i}") for i in range(32)))
    for cores in (1, 2):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, cores=cores: range(cores))
        packed.write_packed(tmp_path / f"on {cores}", open_run(file), rounded)
    assert (tmp_path / "on 1").read_bytes() == (tmp_path / "on 2").read_bytes()


@given(st.floats(0, INFINITE) | st.floats(0.99e-4, 1.01e-4), st.integers(1, 999), st.integers(-8, 0))
def test_rounding_changes_no_verdict_at_a_tolerance_of_three_digits(error, digits, exponent):
    exact = matrix([Trial(Recipe())], {"id": {0: error}})
    before, after = (each.cells["id"][0][0] for each in (exact, rounded(exact)))
    for tolerance in (float(f"{digits}e{exponent}"), 1e-4):
        rejects = Compare("candidate", tolerance, tolerance).rejects
        assert rejects(after, exact.baselines[0]) == rejects(before, exact.baselines[0])


def test_a_cell_stays_exact_where_rounding_would_change_a_shipped_protocols_verdict():
    """1% of its elements may fail, and just under 1% do."""
    exact, far = matrix([Trial(Recipe())], {"id": {0: 1.0}}), Distance(1.2345, 1, 1, 1)
    ratios = [each.compare.matched_ratio for each in shipped_protocols() if each.compare.matched_ratio < 1]
    spread = Spread(1, (1, 1, 1), (int((1 - ratios[0]) * 1_234_567),) * 5, 0, 1_234_567)
    edge = replace(cell(1.0), comparisons=[replace(cell(1.0).comparisons[0], to_pytorch=far, spread=spread)])
    exact.cells["id"][0] = [edge, cell(1.2345)]
    kept, short = rounded(exact).cells["id"][0]
    assert (kept, short.comparisons[0].to_pytorch.absolute) == (edge, 1.24)


def test_on_a_trial_with_no_bounds_rounding_makes_no_error_of_a_near_one():
    exact = matrix([Trial(Recipe(), pytorch_only=True)], {"id": {0: [8.001e-6, 1.2345]}}, original=1.001e-6)
    exact.baselines[0].bounds = []
    near, far = rounded(exact).cells["id"][0]
    assert (near, far.comparisons[0].to_pytorch.absolute) == (cell(8.001e-6), 1.24)


def test_it_holds_neither_a_problem_nor_a_users_solution_even_where_a_message_quotes_them(tmp_path):
    secret, line = problem("x.tanh()  # SECRET of the problem"), "out[i] = SECRET_of_the_solution(x[i]);"
    ours, theirs = matrix([Trial(Recipe())], {"a": {0: 1.0}}), matrix([Trial(Recipe())], {"b": {0: 1.0}, "c": {}})
    ours.audited.subject, ours.audited.graft = Subject(secret, graft(secret).solution), Grafted([], [])
    ours.cells["a"][0][0].observation.error = "AssertionError: return x.tanh() # SECRET of the problem"
    theirs.audited.subject, theirs.plan.extensions = Subject(replace(secret, name="own"), line), [Extension(line, line)]
    for mutant in theirs.mutants:
        mutant.diff, mutant.mutation = f"- {line}", replace(mutant.mutation, edits=(Edit(0, 6, "SECRET"),))
    theirs.mutants[1].stage, theirs.mutants[1].detail = "not_compiled", "error: SECRET is undefined"
    file = pack(tmp_path, ours, theirs)
    text = lzma.decompress(file.read_bytes()).decode()
    assert "SECRET" not in text and "def get_inputs" not in text and "tanhf" in text

    (tmp_path / "renamed.py").write_bytes(b"\xef\xbb\xbf" + secret.source.replace("\n", "\r\n").encode())
    assert unpack(open_run(file), Problems([tmp_path]), tmp_path / "run") == ["own"]
    assert load_run(tmp_path / "run").subjects == [ours.audited]
    with pytest.raises(InputError, match="no solution that a user brought"):
        export_mutant(open_run(file), "b", [tmp_path])


def test_a_run_packed_in_format_1_scores_exports_and_unpacks_for_audit_to_resume(tmp_path):
    score = cli_json("score", SAMPLE, "--protocol", "kernelbench", "--only", "level1/")
    assert (score["counts"]["witnessed"], score["protocols"]["kernelbench"]["missed"]) == (WITNESSED, MISSED)
    first = open_run(SAMPLE).whole().matrices[0].mutants[0].id
    with pytest.raises(InputError, match=r"needs level1/1_tanh. Add --problems"):
        export_mutant(open_run(SAMPLE), first)
    with pytest.raises(InputError, match="exact text that level1/1_tanh"):
        unpack(open_run(SAMPLE), Problems([tmp_path]), tmp_path / "run")
    shutil.copy(SAMPLE_PROBLEM, tmp_path / "any name.py")
    assert export_mutant(open_run(SAMPLE), first, [tmp_path]).startswith(SAMPLE_PROBLEM.read_text())
    cli("unpack", SAMPLE, "--problems", tmp_path, "--out", tmp_path / "run")
    (found,) = load_run(tmp_path / "run").matrices
    assert found.cells == open_run(SAMPLE).whole().matrices[0].cells
    # Ids are hashes of both sources, so an audit knows its mutants only if those came back to the byte.
    assert found.audited.subject.key == "0f5f86fb9aae0335"  # that of the folder that was packed
    with pytest.raises(InputError, match="holds a run already"):
        unpack(open_run(SAMPLE), Problems([tmp_path]), tmp_path / "run")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-40], "can't be opened"),
        (lambda data: data[:-200] + bytes(8) + data[-192:], "can't be opened"),
        (lambda data: b"", "can't be opened"),
        (lambda data: lzma.compress(b"something else\n"), "can't be opened"),
        (lambda data: lzma.compress(lzma.decompress(data).replace(b'run":1', b'run":2'), preset=0), "has format 2"),
    ],
)
def test_a_damaged_or_newer_packed_run_is_refused(tmp_path, damage, message):
    (tmp_path / "run.kgrun").write_bytes(damage(SAMPLE.read_bytes()))
    with pytest.raises(InputError, match=message):
        open_run(tmp_path / "run.kgrun").whole()


def test_a_shipped_run_is_named_with_an_at_sign(tmp_path, monkeypatch):
    assert "no shipped run @kernelbnech. Name @kernelbench" in cli("score", "@kernelbnech", code=2).stderr
    monkeypatch.setattr(packed, "SHIPPED", tmp_path)
    with pytest.raises(InputError, match="ships no run @kernelbench"):
        open_run(Path("@kernelbench"))
    shutil.copy(SAMPLE, tmp_path / "kernelbench.kgrun")
    shutil.copy(SAMPLE, tmp_path / "networks.kgrun")
    assert open_run(Path("@kernelbench")).whole() == open_run(SAMPLE).whole()
    with pytest.raises(InputError, match=r"starts with 'level3'.*such as level1/1_tanh"):
        open_run(Path("@kernelbench"), ["level3"])
    for needs_a_folder in (load_run, RunWriter):
        for name in (Path("@kernelbench"), Path("@networks"), SAMPLE):
            with pytest.raises(InputError, match="kernelgauge unpack"):
                needs_a_folder(name)


def test_covers_file_is_what_ships_and_finds_its_problem_however_it_was_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "SHIPPED", tmp_path / "suite.json")
    text, chosen = SAMPLE_PROBLEM.read_text(), cover_run(open_run(SAMPLE), 2, *POOL)[1]
    assert suite.shipped_inputs(Task("x", text), "general") == []
    suite.SHIPPED.write_text(chosen.as_json())
    for saved in (text, "\ufeff" + text.replace("\n", " \t\r\n"), text.replace("\n", "\r")):
        assert suite.shipped_inputs(Task("x", saved), "general") == chosen.problems["level1/1_tanh"].inputs
    assert suite.shipped_inputs(Task("level1/1_tanh", text.replace("tanh", "sin")), "general") == []


def test_check_adds_a_shipped_suite_to_its_usual_inputs_unasked(tmp_path, monkeypatch):
    source, inputs = problem_source("x.relu()"), [SuiteInput(Recipe("normal", scale=1e9)), SuiteInput(Recipe("normal"))]
    usual = kernelgauge.check(source, solution_source("x.clamp(0, 1e7)"))
    monkeypatch.setattr(suite, "SHIPPED", tmp_path / "suite.json")
    suite.SHIPPED.write_text(Suite(1, {"any": ProblemSuite(source_hash(source), inputs)}).as_json())
    right, clamped = (kernelgauge.check(source, solution_source(each)) for each in ("x.clamp(0)", "x.clamp(0, 1e7)"))
    assert [(each.verdict, each.suite) for each in (usual, right, clamped)] == [
        ("pass", None),
        ("pass", "shipped"),
        ("wrong", "shipped"),
    ]
    tried = sorted(each.recipe for each in right.inputs)
    assert tried == sorted([*(each.recipe for each in usual.inputs), "normal values times 1e+09"])
    assert [each.name for each in right.gates] == [each.name for each in usual.gates]
    assert "shipped suite" in msgspec.json.encode(right.gates).decode()


def test_the_published_tables_and_picture_give_the_scores():
    run = open_run(SAMPLE).whole()
    figures = runpy.run_path(str(FIXTURES.parent.parent / "benchmarks" / "figures.py"))["Figures"](run)
    tables, rate = figures.tables(), f"{MISSED / WITNESSED:.1%}"
    assert f"| `kernelbench` | {rate} (" in tables["Misses and false rejects"]
    assert "| At one place | 1 | 10 |" in tables["The pipeline"]
    for markdown in tables.values():
        assert len({line.count("|") for line in markdown.splitlines()}) == 1 < markdown.count("\n")
    words = [each.text for each in ElementTree.fromstring(figures.picture()) if each.text]
    assert words[words.index("kernelbench") + 1] == rate


def test_score_says_where_a_checker_rejects_the_correct_kernels_outright():
    words = " ".join(cli("score", "@networks", "--only", "level3/10_", "--only", "level3/9_").stdout.split())
    assert (
        "kernelbench rejects even the correct solution of level3/10_ResNet101. Their 82 faults are set apart" in words
    )
    assert words.count("rejects even") == 1


def test_the_documented_figures_are_those_of_the_shipped_runs():
    root, run = FIXTURES.parent.parent, open_run(Path("@kernelbench")).whole()
    figures = runpy.run_path(str(root / "benchmarks" / "figures.py"))["Figures"](run)
    results, readme = ((root / name).read_text(encoding="utf-8") for name in ("docs/results.md", "README.md"))
    tables = figures.tables() | {"The knowledge ladder": figures.ladder(root / "benchmarks" / "labels" / "ladder.json")}
    networks = type(figures)(open_run(Path("@networks")).whole())
    tables |= networks.network_tables()
    row = next(each for each in tables["Misses in networks"].splitlines() if "v0.1" in each).split(" | ")
    assert f"{row[2]} whole networks of level 3 that it can pass, v0.1 misses {row[4].split()[0]}" in readme
    for title, table in tables.items():
        assert f"### {title}\n\n{table}\n" in results
    assert figures.picture() == (root / "docs" / "misses.svg").read_text(encoding="utf-8")
    rates = [f"{figures.protocols[each].miss_rate:.1%}" for each in ("kernelbench", "kernelbench-v0.1")]
    assert all(each in readme for each in [*rates, f"{figures.protocols['kernelbench'].witnessed:,} proven faults"])
    hashes = [each["source_hash"] for each in json.loads(suite.SHIPPED.read_text())["problems"].values()]
    assert len(set(hashes)) == len(run.matrices)


def test_the_documented_figures_of_todays_benchmarks_are_those_of_their_run(monkeypatch):
    root, run = FIXTURES.parent.parent, open_run(Path("@frontier")).whole()
    monkeypatch.syspath_prepend(root / "benchmarks")
    results, readme = ((root / name).read_text(encoding="utf-8") for name in ("docs/results.md", "README.md"))
    tables = runpy.run_path(str(root / "benchmarks" / "frontier_figures.py"))["tables"](run)
    for title, table in tables.items():
        assert f"### {title}\n\n{table}\n" in results
    _, problems, _, faults, missed, *_ = tables["What each benchmark misses"].splitlines()[-1].split(" | ")
    assert f"On {problems} problems" in readme and f"**miss {missed.split()[0]}** of {faults} proven" in readme
    assert not any(each.subject.problem.source or each.subject.code.source for each in run.subjects)
