import csv
import io
import json
import os
import re
import shlex
import shutil
from collections import Counter

import pytest
from evaluations import evaluation_of
from matrices import matrix, run_of, stored
from msgspec.structs import replace
from support import RELU_FILE, cli, cli_json, solution_source

from kernelgauge.analysis.changes import changed_lines
from kernelgauge.analysis.listing import list_mutants
from kernelgauge.analysis.outcomes import scorable
from kernelgauge.analysis.scores import score_run
from kernelgauge.build.artifacts import Extension
from kernelgauge.build.syntax import Edit
from kernelgauge.cli import output
from kernelgauge.cli.tables.scores import print_score
from kernelgauge.devices.facts import Conditions
from kernelgauge.library.sites import Site
from kernelgauge.mutate.mutations import mutated_source
from kernelgauge.oracle.facts import INFINITE
from kernelgauge.report import evaluation as evaluations_page
from kernelgauge.report.audit_page.html import as_html
from kernelgauge.report.elements import as_elements
from kernelgauge.report.findings import find
from kernelgauge.report.spreadsheet import as_csv
from kernelgauge.run.records import Checked, Grafted, Setting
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
    """Chromium, or the Firefox that KERNELGAUGE_FIREFOX names."""
    firefox = os.environ.get("KERNELGAUGE_FIREFOX")
    path = firefox or next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        (pytest.fail if os.environ.get("KERNELGAUGE_REQUIRE_BROWSER") else pytest.skip)("no Chromium is on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if firefox:
            offline = {"network.dns.disabled": True}
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path, firefox_user_prefs=offline)
        else:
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

        def open_page(html, address=""):
            file.write_text(html, encoding="utf-8")
            page.goto("about:blank")
            page.goto(file.as_uri() + address)
            page.wait_for_selector("body[data-ready]")
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
            return page

        yield open_page
    assert events == []


def listed(page, part="export"):
    return [shlex.split(each) for each in page.locator(f"#survivor-list [data-part={part}]").all_text_contents()]


def top_of(page, selector):
    return page.locator(selector).bounding_box()["y"]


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
    changed = page.locator("#survivor-list :is(del, ins)").all_text_contents()
    assert [each.strip() for each in changed] == [each[2:] for each in survivors[-1].diff.split("\n")]
    assert page.get_attribute("#survivor-list del", "data-margin") == f"{survivors[-1].line} -"
    assert page.locator("#survivor-list .diff span").count() == 6
    assert survivors[-1].witness.failure in page.inner_text("#survivor-list")
    cli(*command[1:], cwd=tmp_path)
    assert survivors[-1].id in (tmp_path / "mutant.py").read_text()
    shown = cli(*listed(page, "reproduce")[0][1:]).stdout
    assert survivors[-1].witness.input in shown and f"The mutant fails: {survivors[-1].witness.failure}" in shown
    cli(*shlex.split(page.text_content("#budget .command code"))[1:], cwd=tmp_path)
    assert (tmp_path / "suite.py").exists()


def test_the_inputs_to_add_come_with_code_that_catches_a_survivor(visit, small_run, tmp_path, monkeypatch):
    page = visit(as_html(findings(load_run(small_run)), "run"), "#budget?add-to=relu")
    assert re.match(r"Adding \d inputs? catches", page.inner_text("#additions-count"))
    (tmp_path / "more_inputs.py").write_text(page.text_content("#additions-file"))
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    exec(page.text_content("#additions-use") + "\n" + solution_source("x.relu()"), names)
    names["check_more"](RELU_FILE, names["ModelNew"], "cpu")
    exec(solution_source("x"), names)
    with pytest.raises(AssertionError, match="values"):
        names["check_more"](RELU_FILE, names["ModelNew"], "cpu")
    rule = page.locator("#additions-inputs a").first.inner_text()
    page.locator("#additions-inputs a").first.click()
    assert page.locator("#survivor-list [data-part=rule]").all_text_contents() == [rule]


def test_reproduce_shows_the_elements_that_differ_and_needs_a_witness(small_run):
    rows = list_mutants(load_run(small_run), None, "measured", "general")
    row = next(e for e in rows if e.problem == "relu" and e.witness and "errs by" in e.witness.failure)
    shown = cli_json("reproduce", small_run, row.id)
    assert (shown["failure"], shown["is_the_witness"]) == (row.witness.failure, True)
    assert shown["elements"] and all(each["expected"] != each["found"] for each in shown["elements"])
    assert "no witness" in cli("reproduce", small_run, next(e.id for e in rows if not e.witness), code=2).stderr


def test_the_lines_around_a_change_make_the_same_mutant(small_run):
    for each in load_run(small_run).matrices:
        solution = each.audited.subject.code.source.split("\n")
        for mutant in each.mutants:
            lines = changed_lines(each, mutant)
            assert all(text.strip() in solution[number - 1] for _, number, text in lines if number)
            shown = [f"{sign} {text.strip()}" for sign, _, text in lines if sign in "+-" and text.strip()]
            assert Counter(shown) >= Counter(mutant.diff.split("\n"))


def test_a_problem_whose_correct_kernel_is_rejected_is_set_apart(visit):
    refused = matrix(TRIALS, {"x": MISSED, "y": MISSED}, "refused", original=5e-4)
    found = findings(run_of(matrix(TRIALS, {"a": CAUGHT, "b": MISSED}), refused))
    page = visit(as_html(found, "run"), "#matrix?matrix-problem=refused")
    assert "1 of 2" in page.inner_text("h1") and "That leaves 2 faults" in page.inner_text(".caveats")
    assert [each[3] for each in listed(page)] == ["b"] and "refused: 2 faults" in page.inner_text("#checkers")
    assert "rejects even the correct kernel" in page.inner_text("#matrix-fault")
    assert as_csv(found).count('"missed","always_rejected"') == 2
    score = score_run(found.run, [KERNELBENCH], "measured", "general").protocols["kernelbench"]
    assert (score.missed, score.without_always_rejected.missed) == (3, 1)


def test_a_checker_that_was_run_for_real_stands_beside_the_protocols(visit, tmp_path):
    found = matrix(TRIALS, {"a": CAUGHT, "b": MISSED, "c": MISSED})
    found.audited.checkers = {"harness": Checked(passed={"a": True, "b": False})}
    stored(tmp_path / "run", Setting("emulator", True, "", ""), found)
    for name in ("rows.csv", "report.html"):
        cli("report", "run", "--out", name, cwd=tmp_path)
    rows = list(csv.DictReader((tmp_path / "rows.csv").open()))
    assert [each["harness outcome"] for each in rows] == ["missed", "caught", "undecided"]
    page = visit((tmp_path / "report.html").read_text())
    assert re.match(r"Your checker passes\s1 of 2", page.inner_text("h1"))
    assert [each[3] for each in listed(page)] == ["a"] and "boundary" in page.inner_text(".worst")
    assert re.search(r"boundary +3 .* 1 of 2", cli("score", tmp_path / "run").stdout)


def test_choices_are_in_the_address_so_that_a_link_a_reload_and_back_work(visit):
    problems = [
        matrix(TRIALS, {f"{n}a": CAUGHT, f"{n}b": MISSED}, f"p{n}", family=f)
        for n, f in ((10, "boundary"), (9, "precision"))
    ]
    html = as_html(findings(run_of(*problems), kernelbench_protocols()), "run", ["p"])
    page = visit(html, "#run")
    assert top_of(page, "#run") < 800 and "Made with --only" in page.inner_text(".caveats")
    assert page.locator("#filter [name=problem] option").all_text_contents() == ["All", "p9", "p10"]
    assert all(each.bounding_box()["x"] + each.bounding_box()["width"] <= 390 for each in page.locator("nav a").all())
    page.get_by_label("Search").press_sequentially("precision")
    page.select_option("[name=matrix-checker]", "kernelbench")
    page.press("#matrix-cells", "End")
    assert page.url.endswith("#matrix?words=precision&matrix-checker=kernelbench&matrix-fault=9a")
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert [each[3] for each in listed(page)] == ["9b"] and "kernelbench: caught" in page.inner_text("#matrix-fault")
    for _ in range(3):
        page.go_back()
    assert page.url.endswith("#run") and len(listed(page)) == 2
    page.click(".worst a[href*=boundary]")
    assert [each[3] for each in listed(page)] == ["10b"] and abs(top_of(page, "#survivors")) < 1
    page.click("#survivor-list .copy >> nth=0")
    for word in ("(Copied|Selected)", "Copy"):
        page.locator("#survivor-list .copy").first.filter(has_text=re.compile(f"^{word}$")).wait_for()


def test_an_evaluations_page_leads_down_to_each_solution(visit):
    passes = {"level1/10_b": [2.0, None], "level1/9_a": [0.5, 1.5], f"level2/{HOSTILE}": [None, None]}
    evaluation = evaluation_of({"weak": {"level1/9_a": [None, 1.1]}, HOSTILE: passes})
    page = visit(evaluations_page.as_html(evaluation, "results"))
    assert page.inner_text("h1").startswith(f"{HOSTILE} passes 50.0%") and page.locator("img").count() == 0
    assert "fast_1" in page.inner_text("#rates") and "On fast_1, neither" in page.inner_text("#pair-answer")
    assert page.locator("#grid th").all_text_contents() == ["level1/9_a", "level1/10_b", f"level2/{HOSTILE}"]
    assert page.locator("#grid tr").first.locator("td").all_text_contents() == [
        "2 of 2 · 1.50\u00d7",
        "1 of 2 · 1.10\u00d7",
    ]
    page.click("#doubts a[href*=disputed] >> nth=0")
    assert page.inner_text("#solution-count") == "3 of 8 samples"
    page.get_by_label("Search").fill("LEVEL1")
    page.reload()
    assert page.inner_text("#solution-list [data-part=reason]") == "level1/10_b is wrong"
    command = page.text_content("#solution-list [data-part=command]")
    assert shlex.split(command) == ["kernelgauge", "check", "level1/10_b.py", f"{HOSTILE}/3.py", "--seed", "7"]
    assert '"\'=1"' in evaluations_page.as_csv(evaluation_of({"=1": passes}))


def test_a_packed_runs_commands_name_what_it_lacks(visit):
    grafted, brought = network("grafted"), network("brought")
    grafted.audited.subject = replace(grafted.audited.subject, solution="grafted, and our kernels")
    brought.audited.subject, brought.audited.graft = replace(brought.audited.subject, solution="theirs"), None
    page = visit(as_html(findings(run_of(withhold(grafted), withhold(brought))), "@kernelbench"))
    page.get_by_label("The audit's folder").fill("my run")
    assert {tuple(each[1:]) for each in listed(page, "reproduce") if each[3] == "b"} == {
        ("reproduce", "@kernelbench", "b", "--problems", "."),
        ("reproduce", "my run", "b"),
    }


def test_names_and_code_stay_text(visit):
    protocol = replace(KERNELBENCH, name=HOSTILE, source=HOSTILE)
    run = run_of(network(HOSTILE))
    run.setting.device = HOSTILE
    page = visit(as_html(findings(run, [protocol]), HOSTILE))
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    assert all(HOSTILE in page.text_content(each) for each in ("title", "h1", "#band title", "#matrix-choices", "#run"))
    assert page.text_content("#survivor-list del") == HOSTILE
    assert listed(page)[0] == ["kernelgauge", "export", HOSTILE, "b", "--out", "mutant.py"]
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")


def test_a_networks_page_has_its_caveats_depths_pairs_and_matrix(visit):
    page = visit(as_html(findings(run_of(network())), "run"))
    assert "2 of 3" in page.inner_text("h1")
    assert page.locator(".caveats b").all_text_contents() == ["Emulated.", "Shrunk.", "Unfinished."]
    assert page.locator("#depth .rate").all_text_contents() == ["0%", "", "", "100%"]
    assert "1 of 1" in page.inner_text("#pairs") and "2 survivors, and 1 at two" in page.inner_text("#survivor-count")
    assert page.text_content("#band circle") == "net: 0.02% over 4,096 terms"
    paths = {each: page.locator(f"#matrix path.{each}").all() for each in ("killed", "right", "blank")}
    squares = {name: sum(each.get_attribute("d").count("M") for each in found) for name, found in paths.items()}
    assert squares == {"killed": 3, "right": 2, "blank": 1}
    page.locator("#matrix .label").last.scroll_into_view_if_needed()
    box = page.locator("#matrix .strip").last.bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    assert page.inner_text("#matrix-tip") == "Killed\nrule, net/k\non normal values"
    for key, mutant in (("ArrowRight", "c"), ("End", "a"), ("ArrowRight", "a"), ("Home", "b")):
        page.press("#matrix-cells", key)
        assert page.text_content("#matrix-fault [data-part=export]").split()[3] == mutant


def test_an_unbounded_band_is_plotted_and_a_witness_names_its_poison(visit):
    found = network()
    original = found.baselines[0].cell
    original.comparisons = [replace(original.comparisons[0], largest=0)]
    found.plan.trials[5] = replace(found.plan.trials[5], conditions=Conditions(poison=True))
    for cell in found.cells["b"][5]:
        cell.comparisons = [replace(cell.comparisons[0], largest=INFINITE)]
    page = visit(as_html(findings(run_of(found)), "run"))
    assert page.text_content("#band circle") == "net: any over 4,096 terms"
    assert "with poisoned memory, its output holds NaN" in page.inner_text("#survivor-list .card >> nth=0")


def test_no_table_is_wider_than_a_terminal(small_run, monkeypatch, capsys):
    monkeypatch.setattr(output, "_PIPED_WIDTH", 80)
    run = load_run(small_run)
    print_score(score_run(run, scorable(run, "general"), "measured", "general"))
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("boundary")]
    assert len(rows) > 1 and sum(each.count("%") for each in rows) == len(scorable(run, "general"))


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
    assert ".html, .csv, .json" in cli("report", small_run, "--out", tmp_path / "report.pdf", code=2).stderr
    assert not list(tmp_path.iterdir())
