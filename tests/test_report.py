import csv
import io
import json
import os
import re
import shlex
import shutil

import pytest
from matrices import matrix, run_of
from msgspec.structs import replace
from support import cli

from kernelgauge.analysis.listing import list_mutants
from kernelgauge.analysis.scores import score_run
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.syntax import Edit
from kernelgauge.library.sites import Site
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.report.audit_page.html import as_html
from kernelgauge.report.elements import as_elements
from kernelgauge.report.findings import find
from kernelgauge.report.spreadsheet import as_csv
from kernelgauge.run.records import Grafted
from kernelgauge.run.sources import withhold
from kernelgauge.run.store import load_run
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.protocols import find_protocol, find_protocols, kernelbench_protocols
from kernelgauge.trials.trial import Trial

KERNELBENCH = find_protocol("kernelbench")
HOSTILE = "</script><!-- <img src=x onerror=\"document.title='ran'\"> {{ 7 * 7 }} $(id) é😀"
TRIALS = [*(Trial(Recipe(seed=seed)) for seed in range(5)), Trial(Recipe("normal"))]
CAUGHT, MISSED = {0: 1.0}, dict.fromkeys(range(5), 0.0) | {5: 1.0}


def findings(run, protocols=(KERNELBENCH,)):
    return find(run, list(protocols), "measured", "general")


def network(name="net"):
    """Shrunk and unfinished, with one fault caught in its first layer, two missed in its last, and a pair."""
    found = matrix(TRIALS, {"a": CAUGHT, "b": MISSED, "c": MISSED, "pair": MISSED, "pending": {}}, name, original=1e-9)
    found.audited.graft = Grafted([Site("s0", "first", "k", 0, 0), Site("s1", name, "k", 1, 0)], [name])
    found.plan.sizes, found.plan.extensions = {"n": 4}, [Extension("", f"{name}\nx = 1;")]
    found.plan.trials = [replace(each, recipe=replace(each.recipe, sizes={"n": 4})) for each in TRIALS]
    found.baselines[0].reduction_length = 4096
    for place, mutant in enumerate(found.mutants):
        mutant.site, mutant.diff = min(place, 1), f"- {name}\n+ {name} {mutant.id}"
    found.mutants[3].mutation = replace(found.mutants[3].mutation, second_rule="other")
    found.mutants[4].finished = False
    return found


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        (pytest.fail if os.environ.get("KERNELGAUGE_REQUIRE_BROWSER") else pytest.skip)("no Chromium is on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page offline. It must log nothing, and ask for nothing but itself."""
    events, file = [], tmp_path / "page.html"
    with browser.new_context(offline=True, viewport={"width": 390, "height": 800}) as context:
        page = context.new_page()
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: request.url.startswith(file.as_uri()) or events.append(request))

        def open_page(html):
            file.write_text(html, encoding="utf-8")
            page.goto(file.as_uri())
            page.wait_for_selector("body[data-ready]")
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
            return page

        yield open_page
    assert events == []


def listed(page):
    return [shlex.split(each) for each in page.locator("#survivor-list .command code").all_text_contents()]


def test_the_page_gives_the_scores_and_filters_the_survivors_of_a_real_run(visit, small_run, tmp_path):
    done = cli("report", small_run, "--out", tmp_path / "é.html", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert " torch\n" not in done.stderr
    page, run = visit((tmp_path / "é.html").read_text(encoding="utf-8")), load_run(small_run)
    scores = score_run(run, kernelbench_protocols(), "measured", "general").protocols
    own = scores["kernelbench"]
    assert re.search(rf"{own.missed} of {own.witnessed} .* {own.miss_rate:.1%}", page.inner_text("h1"))
    assert "Emulated" in page.inner_text(".caveats") and "Unfinished" not in page.inner_text(".caveats")
    row = page.locator("#checkers tr", has_text="kernelbench-v0.1").inner_text()
    assert f"{scores['kernelbench-v0.1'].miss_rate:.1%}" in row and "False rejects: 0" in row

    survivors = list_mutants(run, find_protocol("kernelbench-v0.1"), "measured", "general")
    page.get_by_label("Missed by").select_option(label="kernelbench-v0.1")
    assert len(listed(page)) == 10 < len(survivors)
    while page.is_visible("#survivor-more"):
        page.press("#survivor-more", "Enter")
    assert sorted(each[3] for each in listed(page)) == sorted(each.id for each in survivors)
    for name, value, field in (
        ("problem", "relu", "problem"),
        ("family", "boundary", "family"),
        ("reason", "shape", "survived"),
    ):
        page.select_option(f"#filter [name={name}]", value)
        survivors = [each for each in survivors if getattr(each, field) == value]
        assert [each[3] for each in listed(page)] == [each.id for each in survivors][:10] != []
    page.get_by_label("Search").fill(survivors[-1].id.upper())
    (command,) = listed(page)
    assert "\n".join(page.locator("#survivor-list pre > *").all_text_contents()) == survivors[-1].diff
    assert survivors[-1].witness.failure in page.inner_text("#survivor-list")
    cli(*command[1:], cwd=tmp_path)
    assert survivors[-1].id in (tmp_path / "mutant.py").read_text()


def test_a_packed_runs_commands_name_what_it_lacks(visit):
    grafted, brought = network("grafted"), network("brought")
    grafted.audited.subject = replace(grafted.audited.subject, solution="grafted, and our kernels")
    brought.audited.subject, brought.audited.graft = replace(brought.audited.subject, solution="theirs"), None
    page = visit(as_html(findings(run_of(withhold(grafted), withhold(brought))), "@kernelbench"))
    assert {" ".join(each[1:]) for each in listed(page) if each[3] == "b"} == {
        "export @kernelbench b --problems PROBLEMS --out mutant.py",
        "export AUDIT_FOLDER b --out mutant.py",
    }
    assert "a KernelBench checkout. AUDIT_FOLDER is" in page.inner_text("body")


def test_names_and_code_stay_text(visit):
    protocol = replace(KERNELBENCH, name=HOSTILE, source=HOSTILE)
    run = run_of(network(HOSTILE))
    run.setting.device = HOSTILE
    page = visit(as_html(findings(run, [protocol]), HOSTILE))
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    assert all(HOSTILE in page.text_content(each) for each in ("title", "h1", "#band title", "#matrix-problem", "#run"))
    assert page.text_content("#survivor-list del") == f"- {HOSTILE}"
    assert listed(page)[0] == ["kernelgauge", "export", HOSTILE, "b", "--out", "mutant.py"]
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")


def test_a_networks_page_has_its_caveats_depths_pairs_and_matrix(visit):
    page = visit(as_html(findings(run_of(network())), "run"))
    assert "2 of 3" in page.inner_text("h1")
    assert page.locator(".caveats b").all_text_contents() == ["Emulated.", "Shrunk.", "Unfinished."]
    assert page.locator("#depth .rate").all_text_contents() == ["0%", "", "", "100%"]
    assert "1 of 1" in page.inner_text("#pairs") and "2 survivors, and 1 at two" in page.inner_text("#survivor-count")
    assert page.text_content("#band circle") == "net: 0.02% over 4,096 terms"
    squares = {
        each: page.get_attribute(f"#matrix path.{each}", "d").count("M") for each in ("killed", "right", "blank")
    }
    assert squares == {"killed": 3, "right": 2, "blank": 1}
    for key, mutant in (("ArrowRight", "c"), ("End", "a"), ("ArrowRight", "a"), ("Home", "b")):
        page.press("#matrix-cells", key)
        assert page.text_content("#matrix-fault .command code").split()[3] == mutant


def test_a_section_with_no_data_says_why(visit):
    page = visit(as_html(findings(run_of()), "run"))
    assert "no proven fault" in page.inner_text("h1")
    assert page.locator("section:not(#run) .empty").count() == page.locator("section:not(#run)").count() == 8
    page = visit(as_html(findings(run_of(matrix(TRIALS, {"a": MISSED})), find_protocols(["kernelgauge"])), "run"))
    assert "can't say" in page.inner_text("h1") and "no fixed tolerance" in page.inner_text("#band")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@a", "\tb", " =1"])
def test_a_cell_that_looks_like_a_formula_stays_text(name):
    rows = list(csv.reader(io.StringIO(as_csv(findings(run_of(network(name)), [replace(KERNELBENCH, name=name)])))))
    assert rows[1][1] == f"'{name}" and rows[0][-1] == f"'{name} reason"
    assert not any(cell.startswith(("=", "+", "-", "@", "\t")) for row in rows for cell in row)


def test_the_exports_agree_with_the_score(small_run):
    run = load_run(small_run)
    score = score_run(run, [KERNELBENCH], "measured", "general")
    own, rows = score.protocols["kernelbench"], list(csv.DictReader(io.StringIO(as_csv(findings(run)))))
    assert len(rows) == score.counts["generated"]
    assert sum(each["kernelbench outcome"] == "missed" for each in rows) == own.missed
    statuses = [
        e["status"] for file in json.loads(as_elements(findings(run)))["files"].values() for e in file["mutants"]
    ]
    assert len(statuses) == len(rows)
    assert (statuses.count("Survived"), statuses.count("Killed")) == (own.missed, own.witnessed - own.missed)


def test_an_elements_location_and_replacement_give_the_mutant(small_run):
    found = network("é😀 y")
    found.mutants[0].mutation = replace(found.mutants[0].mutation, edits=(Edit(7, 8, "z"), Edit(13, 14, "2")))
    for each in (found, *load_run(small_run).matrices):
        (file,) = json.loads(as_elements(findings(run_of(each))))["files"].values()
        lines = [line.encode("utf-16-le") for line in file["source"].splitlines(keepends=True)]
        for mutant, entry in zip(each.mutants, file["mutants"], strict=True):
            start, end = (
                len(b"".join(lines[: e["line"] - 1])) + 2 * (e["column"] - 1) for e in entry["location"].values()
            )
            before, after = (part.decode("utf-16-le") for part in (b"".join(lines)[:start], b"".join(lines)[end:]))
            assert before + entry["replacement"] + after == mutated_source(file["source"], mutant.mutation.edits)


def test_a_name_that_gives_no_form_is_refused(small_run, tmp_path):
    assert ".html, .csv or .json" in cli("report", small_run, "--out", tmp_path / "report.pdf", code=2).stderr
    assert not list(tmp_path.iterdir())
