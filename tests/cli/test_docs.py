import inspect
import re
import shlex
import shutil
from pathlib import Path
from typing import get_args

import pytest
import rules_page
import typer.main
from support import cli, cli_json

import kernelgauge
from kernelgauge import bundled, gym
from kernelgauge.base.causes import Cause
from kernelgauge.checking.result import Verdict
from kernelgauge.cli.main import app
from kernelgauge.evaluation import store as evaluations
from kernelgauge.gym import episodes
from kernelgauge.ladder import records
from kernelgauge.mutate import user_rules
from kernelgauge.run import packed, store
from kernelgauge.server import store as jobs
from kernelgauge.task import arguments
from kernelgauge.trials import protocols, suite

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
FLAG = r"(?<![\w-])--[a-z][a-z-]*"
# These are parsed, and not run. They need a model, a cluster or files that the test lacks, or never end.
# test_audit_tests.py runs its own page's.
NOT_RUN = re.compile(r"^(serve|ladder|rollout)\b|--ray|--out src/| problem\.py|runs/(norms|change)")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def command_lines(page):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    return [words[1:] for words in lines if words[:1] == ["kernelgauge"]]


def flags_of(command):
    return {flag for parameter in COMMANDS[command].params for flag in parameter.opts if flag.startswith("--")}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_rules_page_is_the_catalogue():
    assert rules_page.PAGE.read_text() == rules_page.render()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_exists(page):
    for name, *words in command_lines(page):
        COMMANDS[name].make_context(name, words)
    for span in re.findall(r"`([^`]+)`", prose(page)):
        name = span.removeprefix("kernelgauge ").partition(" ")[0]
        flags = set(re.findall(FLAG, span)) - {"--help", "--offload-arch"}  # the second is hipcc's
        if name in COMMANDS:
            assert flags <= flags_of(name), span
        elif span.startswith("kernelgauge "):
            assert name == "COMMAND", span
        elif name.startswith("--"):
            assert flags <= set().union(*map(flags_of, COMMANDS)), span
        elif script := re.search(r"benchmarks/\w+\.py", span):
            assert flags <= set(re.findall(FLAG, (ROOT / script[0]).read_text())), span


def test_the_reference_has_every_command_with_all_its_flags():
    synopses = re.split(r"\n(?=\S)", "".join(blocks(DOCS / "commands.md", "text")))
    documented = {each.split()[0]: set(re.findall(FLAG, each)) for each in synopses}
    assert documented == {name: flags_of(name) - {"--device", "--jobs", "--json"} for name in COMMANDS}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_every_page_and_the_source_names_no_other():
    pages = {f"docs/{page.name}" for page in DOCS.glob("*.md")}
    assert set(re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text())) == pages
    for file in (ROOT / "src").rglob("*.py"):
        assert set(re.findall(r"docs/[\w-]+\.md", file.read_text())) <= pages, file


def test_the_api_page_has_the_public_names_and_their_arguments():
    rows = [line.split("|")[1] for line in prose(DOCS / "api.md").partition("## Result")[0].splitlines() if "|" in line]
    documented = dict(re.findall(r"`(\w+)(\(.*?\))?`", "".join(row for row in rows if not row.startswith(" In "))))
    public = {name: getattr(module, name) for module in (kernelgauge, gym) for name in module.__all__}
    assert documented.keys() == public.keys()
    for name, listed in documented.items():
        if listed:
            parameters = inspect.signature(public[name]).parameters.values()
            assert re.findall(r"\w+", listed) == [each.name for each in parameters if each.kind != each.VAR_KEYWORD]
    assert all(f"`{field}`" in prose(DOCS / "api.md") for field in kernelgauge.Result.__struct_fields__)


def test_every_cause_is_listed():
    listed = prose(DOCS / "check.md").partition("## Causes")[2].partition("##")[0]
    assert set(re.findall(r"`(\w+)`", listed)) - {"cause"} == {*get_args(Cause), *get_args(Verdict)} - {"pass"}


def test_the_reference_names_the_bundled_problems():
    rows = prose(DOCS / "commands.md").partition("## Bundled problems")[2].partition("##")[0].split("\n|")[3:]
    solved, others = (set(re.findall(r"`(\w+)`", row)) for row in rows)
    assert solved == {each.stem for each in bundled.problems() if bundled.solution_for(each)}
    assert solved | others == {each.stem for each in bundled.problems()}


def test_the_formats_page_has_todays_versions():
    modules = {"Protocol": protocols, "Suite": suite, "Run": store, "Packed run": packed, "Episode": episodes}
    modules |= {"Ladder": records, "Jobs": jobs, "Rules": user_rules, "Arguments": arguments, "Evaluation": evaluations}
    versions = {name: module.FORMAT_VERSION for name, module in modules.items()}
    rows = re.findall(r"^\| \[(.+?)\].*? \| (\d+) \|", prose(DOCS / "formats.md"), re.MULTILINE)
    assert {name: int(version) for name, version in rows} == versions


@pytest.fixture(scope="module")
def folder(tmp_path_factory, small_run):
    """The reader's files, as the pages name them. Their audits resume the run that all tests share."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(small_run, folder / "runs" / "mine")
    (folder / "runs" / "study").symlink_to("mine")
    for name, source in (("problems", bundled.PROBLEMS), ("solutions", bundled.SOLUTIONS)):
        (folder / name).mkdir()
        shutil.copy(source / "relu.py", folder / name)
    for model in ("model-a", "model-b"):
        (folder / model).symlink_to("solutions")
    (folder / "list.csv").write_text(blocks(DOCS / "check.md", "csv")[0])
    (folder / "checker.toml").write_text(blocks(DOCS / "scoring.md", "toml")[0])
    for name, source in zip(("reference", "kernel"), blocks(DOCS / "functions.md", "python"), strict=False):
        (folder / f"{name}.py").write_text(source)
    (folder / "arguments.toml").write_text(blocks(DOCS / "functions.md", "toml")[0])
    (folder / "harness").write_text('#!/bin/sh\ntest -s "$1" -a -s "$2"\n')
    (folder / "harness").chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def mutant_id(small_run):
    return cli_json("mutants", small_run, "--only", "relu", "--missed-by", "kernelbench")[0]["id"]


def lines_to_run():
    """Each once, though several pages show it."""
    seen = []
    for page in PAGES:
        lines = [each for each in command_lines(page) if not NOT_RUN.search(" ".join(each)) and each not in seen]
        seen += lines
        if lines:
            yield pytest.param(lines, id=page.name)


@pytest.mark.parametrize("lines", list(lines_to_run()))
def test_the_manuals_commands_run(lines, folder, mutant_id):
    for words in lines:
        words = [mutant_id if word == "MUTANT_ID" else word for word in words]
        assert cli(*words, *(["--device", "cpu"] if words[0] == "audit" else []), cwd=folder).stdout


def transcripts():
    for page in PAGES:
        for block in blocks(page, "console"):
            command, *shown = block.splitlines()
            yield pytest.param(
                shlex.split(command)[2:], [each for each in shown if each not in ("", "...")], id=command[:50]
            )


@pytest.mark.parametrize(("words", "shown"), list(transcripts()))
def test_a_command_prints_the_lines_that_are_shown_under_it(words, shown):
    if words[0] == "audit-tests":  # test_audit_tests.py runs that page
        printed = (DOCS / "audit-tests.md").read_text()
        assert shlex.join(words) in printed
    else:
        emulated = ["--device", "cpu"] * (words[0] == "check")
        printed = cli(*words, *emulated, cwd=ROOT, code=int(shown[0].startswith("wrong"))).stdout
    assert set(shown) <= {each.rstrip() for each in printed.splitlines()}
