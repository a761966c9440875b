"""The files that we read: a stored sample of each format, as people save them, damaged, and too large.

The packed run, the episode and the job store are also opened in test_packed, test_gym and test_server.
"""

import contextlib
import gzip
import pickle

import fuzzing
import pytest
from support import (
    FIXTURES,
    GOOD,
    RELU_FILE,
    audit,
    cli,
    cli_json,
    problem_source,
    solution_source,
)

import kernelgauge
from kernelgauge.analysis.export import export_mutant
from kernelgauge.analysis.listing import list_mutants
from kernelgauge.analysis.outcomes import Applied
from kernelgauge.audit import generation
from kernelgauge.audit.workers import Workers
from kernelgauge.base.errors import InputError, NoAnswerError, UnsupportedError
from kernelgauge.formats.readers.kernelbench import read_problem
from kernelgauge.gym import episodes
from kernelgauge.ladder import records
from kernelgauge.ladder.records import load_ladder
from kernelgauge.library.standalone import is_graft_of
from kernelgauge.mutate import user_rules
from kernelgauge.mutate.mutations import find_mutations, too_large
from kernelgauge.mutate.triton import mutations as triton
from kernelgauge.mutate.user_rules import load_rules
from kernelgauge.run import packed, store
from kernelgauge.run.opening import open_run
from kernelgauge.run.records import Subject
from kernelgauge.run.sources import Problems
from kernelgauge.run.store import load_run
from kernelgauge.server import store as jobs
from kernelgauge.service.lists import read_rows
from kernelgauge.task import arguments
from kernelgauge.task.arguments import Declared, read_arguments
from kernelgauge.task.recipe import Recipe
from kernelgauge.task.source import kernel_names
from kernelgauge.trials import protocols, suite
from kernelgauge.trials.protocols import read_protocol
from kernelgauge.trials.suite import read_suite

SAMPLES = {
    "format-{}.protocol.toml": protocols.FORMAT_VERSION,
    "format-{}.suite.json": suite.FORMAT_VERSION,
    "format-{}.rules.toml": user_rules.FORMAT_VERSION,
    "format-{}.arguments.toml": arguments.FORMAT_VERSION,
    "format-{}.episode.json": episodes.FORMAT_VERSION,
    "format-{}.ladder.json": records.FORMAT_VERSION,
    "run-format-{}.sqlite.gz": store.FORMAT_VERSION,
    "run-format-{}.kgrun": packed.FORMAT_VERSION,
    "jobs-format-{}.sqlite.gz": jobs.FORMAT_VERSION,
}
KERNEL = "__global__ void k(float* x) {{ float a, b; {} }}\n"
TRITON = "import triton, triton.language as tl\n@triton.jit\ndef k(x):\n    a = tl.load(x)\n{}"


@pytest.mark.parametrize("sample", SAMPLES)
def test_each_version_of_each_format_has_a_stored_sample(sample):
    assert all((FIXTURES / sample.format(version + 1)).is_file() for version in range(SAMPLES[sample]))


def test_a_run_stored_in_format_1_opens_whole(tmp_path):
    (tmp_path / "run.sqlite").write_bytes(gzip.decompress((FIXTURES / "run-format-1.sqlite.gz").read_bytes()))
    score, mutants = cli_json("score", tmp_path, "--protocol", "kernelbench"), cli_json("mutants", tmp_path)
    assert (score["counts"]["witnessed"], score["protocols"]["kernelbench"]["missed"], len(mutants)) == (13, 4, 13)
    clamp = next(each["id"] for each in mutants if each["rule"] == "max-to-min")
    cli("export", tmp_path, clamp, "--out", tmp_path / "m.py")
    assert "fminf(x[i], 0.0f)" in (tmp_path / "m.py").read_text()


def test_a_solution_that_an_earlier_release_grafted_is_still_known_and_still_judged():
    run, problems = open_run(FIXTURES / "run-format-1.kgrun"), [FIXTURES / "packed-problem.txt"]
    subject = Problems(problems).restore(run.subjects[0]).subject
    assert is_graft_of(subject.problem.source, subject.solution)
    fault = next(each for each in list_mutants(run, None, "paper", "fixed") if each.witness)
    solutions = subject.solution, export_mutant(run, fault.id, problems)
    assert [kernelgauge.check(subject.problem.source, each, device="cpu").passed for each in solutions] == [True, False]


def test_a_protocol_of_format_1_opens():
    protocol = read_protocol(FIXTURES / "format-1.protocol.toml")
    assert (protocol.compare.form, protocol.compare.tolerance_for("float16").atol) == ("reference", 1e-2)
    assert [(each.trials, each.scale) for each in protocol.inputs] == [(3, 1), (1, 10)]


def test_a_suite_of_format_1_opens_and_finds_its_problem():
    stored = read_suite(FIXTURES / "format-1.suite.json")
    found = stored.require(read_problem(RELU_FILE), "general")
    assert [each.recipe for each in found] == [Recipe("normal"), Recipe(), Recipe(sizes={"rows": 15, "columns": 1089})]


def test_rules_of_format_1_open_and_plant_their_fault():
    """The sample has `version`, the key's first name."""
    rules = load_rules(FIXTURES / "format-1.rules.toml")
    assert "max-to-first" in [each.rule for each in find_mutations(KERNEL.format("*x = fmaxf(a, b);"), rules)]


def test_arguments_of_format_1_open():
    declared = Declared("logits", "scratch"), Declared("gate", high=0), Declared("weights.frozen", gradient=False)
    assert read_arguments(FIXTURES / "format-1.arguments.toml") == declared


def test_a_ladder_of_format_1_opens():
    ladder = load_ladder(FIXTURES / "format-1.ladder.json")
    answers = ladder.climbs["relu"].answers
    assert (ladder.terms.protocol.compare.atol, ladder.terms.inputs) == (1e-2, 2)
    assert (answers[1].complaints[0].flaw, answers[2].recipes) == ("no_recipes", [Recipe("normal")])


@pytest.mark.parametrize(
    ("opening", "closing"), [("```python\r\n", "```"), ("\n```toml \n", "\n```\n\n"), ("~~~~\n", "~~~~"), ("```\n", "")]
)
@pytest.mark.parametrize(
    ("read", "sample"),
    [
        (read_protocol, FIXTURES / "format-1.protocol.toml"),
        (read_suite, FIXTURES / "format-1.suite.json"),
        (load_rules, FIXTURES / "format-1.rules.toml"),
        (read_arguments, FIXTURES / "format-1.arguments.toml"),
        (lambda path: read_problem(path).source.strip(), RELU_FILE),
    ],
)
def test_a_file_reads_the_same_inside_a_markdown_fence(tmp_path, read, sample, opening, closing):
    (tmp_path / sample.name).write_text(opening + sample.read_text() + closing)
    assert read(tmp_path / sample.name) == read(sample)


def test_a_fenced_solution_is_audited_and_one_among_prose_is_told_so(tmp_path):
    fenced = f"```python\n{GOOD}```\n"
    (tmp_path / "reply.py").write_text(fenced)
    audit("relu", "--solution", tmp_path / "reply.py", "--only-rule", "drop-clamp", out=tmp_path / "run")
    assert [each.line for each in load_run(tmp_path / "run").matrices[0].mutants] == [12]
    result = kernelgauge.check(problem_source("x"), f"Here it is:\n\n```python\n{solution_source('x')}```\nEnjoy!")
    assert (result.verdict, "Markdown fence" in result.reason) == ("build_error", True)


@pytest.mark.parametrize("name", fuzzing.targets())
def test_damaged_input_is_read_or_refused_with_no_crash_or_hang(tmp_path, name):
    assert dict(fuzzing.failures(fuzzing.targets()[name], range(40), tmp_path)) == {}


def test_what_a_longer_fuzz_once_found(tmp_path):
    assert triton.find_mutations(TRITON.format("    tl.store(x, (a + 1)[:, None] + tl.load(x)[None, :], *a)\n"))
    (tmp_path / "list.csv").write_text(f"problem,solution\n{'x' * 5000},y\n")
    with pytest.raises(InputError, match="there is none"):
        read_rows(tmp_path / "list.csv", None)
    assert not kernel_names("__global__ " * 100_000 + "a" * 1_000_000)


@pytest.mark.parametrize(
    "words",
    [
        ["check", "{}", "{}"],
        ["check", "--batch", "{}"],
        ["check", "relu", "{}", "--suite", "{}"],
        ["audit", "relu", "--solution", "{}", "--out", "{}.run"],
        ["audit", "relu", "--protocol", "{}", "--out", "{}.run"],
        ["check", "relu", "{}", "--arguments", "{}"],
        ["rules", "--rules", "{}"],
    ],
    ids=" ".join,
)
def test_a_file_past_its_limit_is_refused_without_being_read(tmp_path, words):
    with (huge := tmp_path / "huge").open("wb") as file:
        file.truncate(2**40)  # sparse, and more than any memory
    assert "over the limit" in cli(*(each.format(huge) for each in words), code=2).stderr


def test_a_function_past_the_limits_is_left_alone_and_a_source_past_them_is_refused():
    for body in ("a = " + "b + " * 200 + "b;", "a = b;" * 5000):
        assert (find_mutations(KERNEL.format(body)), too_large(KERNEL.format(body))) == ([], ["k"])
    long = TRITON.format("    a = a + 1\n" * 5000)
    assert (triton.find_mutations(long), triton.too_large(long)) == ([], ["k"])
    with pytest.raises(UnsupportedError, match="the limit is 200,000"):
        find_mutations(KERNEL.format("a = b;" * 50) * 1000)


def test_too_many_mutants_are_refused_unless_they_are_sampled(small_run, monkeypatch):
    monkeypatch.setattr(generation, "MAX_MUTANTS", 10)
    matrix = load_run(small_run).matrices[0]
    matrix.mutants.clear()
    with contextlib.closing(Workers("cpu", 1)) as workers:
        with pytest.raises(NoAnswerError, match="Add --sample"):
            generation.new_mutants(matrix, generation.Faults(), workers.emulator)
        assert len(generation.new_mutants(matrix, generation.Faults(sample=10), workers.emulator)) == 10


def test_a_run_from_before_check_gained_an_input_still_scores_it():
    run = open_run(FIXTURES / "run-format-1.kgrun").whole()
    assert Applied(protocols.find_protocol("kernelgauge"), run.matrices[0], "general").absent
    assert cli_json("score", FIXTURES / "run-format-1.kgrun")["protocols"]["kernelgauge"]["witnessed"]


def test_a_mutants_id_is_the_same_after_its_subject_has_been_to_another_node():
    subject = Subject(read_problem(RELU_FILE), GOOD)
    assert pickle.loads(pickle.dumps(subject)).key == subject.key
