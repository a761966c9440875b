import contextlib
import json
import os
import shutil

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_server import Raw, serving
from support import cli, cli_json, problem

from kernelgauge.analysis.listing import list_mutants
from kernelgauge.analysis.scores import score_run
from kernelgauge.audit.progress import Progress
from kernelgauge.audit.workers import Workers
from kernelgauge.base.endpoint import KEY_VARIABLE, Endpoint, Patience
from kernelgauge.base.errors import InputError, NoAnswerError
from kernelgauge.build.syntax import Edit
from kernelgauge.devices import choice
from kernelgauge.ladder.answers import read_answer
from kernelgauge.ladder.asking import ByEndpoint, ByFiles
from kernelgauge.ladder.judging import screen_shape
from kernelgauge.ladder.pipeline import Options, device_for, run_ladder
from kernelgauge.ladder.records import load_ladder
from kernelgauge.ladder.space import Space
from kernelgauge.mutate.mutations import Mutation
from kernelgauge.run.records import Audited, Matrix, Mutant, Setting, Subject
from kernelgauge.run.store import load_run
from kernelgauge.task.recipe import Recipe
from kernelgauge.trials.protocols import find_protocol, kernelbench_protocols

KEY = "made-up-key-1234"
NORMAL = '{"distribution": "normal"}'
RAGGED = '{"distribution": "normal", "sizes": {"rows": 3, "columns": 77}}'
CANCELLING = '{"structure": "thresholds", "thresholds": [1e20], "sizes": {"rows": 256, "columns": 8}}'
ANSWERS = {
    ("relu", 1): "I would try some negative numbers.",
    ("relu", 2): f'Here you are:\n```json\n{{"recipes": [{NORMAL}, {{"code": "torch.randn(4)"}}]}}\n```',
    ("relu", 3): f'{{"recipes": [{RAGGED}, {{"scale": 1e999}}, {{"distrib',
    ("sum", 1): Raw(400, f"no room for {KEY}".encode()),
    ("sum", 2): f'{{"recipes": [{CANCELLING}]}}',
    ("sum", 3): f'{{"recipes": [{RAGGED}, {{"sizes": {{"rows": 1000000000}}}}]}}',
}


def scripted(prompt):
    rung = 1 + ("# The kinds of bug" in prompt) + ("```diff" in prompt)
    return ANSWERS["relu" if "torch.relu" in prompt else "sum", rung]


def space(contract="general"):
    """Of 8 rows and 512 columns."""
    return Space(Matrix(Audited(Subject(problem("x"), "")), {}, [], {}), contract)


@pytest.fixture(scope="module")
def climbed(small_run, tmp_path_factory):
    run = shutil.copytree(small_run, tmp_path_factory.mktemp("ladder") / "é run")
    with serving(scripted) as (url, requests), pytest.MonkeyPatch.context() as patch:
        patch.setenv(KEY_VARIABLE, KEY)
        arguments = "--endpoint", url, "--model", "scripted", "--inputs", 2, "--jobs", 1, "--json"
        done = cli("ladder", run, *arguments)
    return run, done, requests


@pytest.fixture
def copy(climbed, tmp_path):
    return shutil.copytree(climbed[0], tmp_path / "run")


def test_sound_recipes_kill_survivors_and_each_flaw_costs_only_itself(climbed, small_run):
    result = json.loads(climbed[1].stdout)
    fuzzed, told, taught, shown = result["rungs"]
    survivors = list_mutants(load_run(small_run), find_protocol("kernelbench-v0.1"), "paper", "general")
    assert {each["survivors"] for each in result["rungs"]} == {len(survivors)}
    assert fuzzed["valid_inputs"] + fuzzed["false_rejects"] + fuzzed["invalid_inputs"] == 4
    assert (told["killed"], told["flaws"]) == (0, {"no_recipes": 1, "request_failed": 1})
    assert taught["flaws"] == {"wrapped": 1, "unknown_key": 1}
    assert shown["flaws"] == {"broken_json": 1, "bad_value": 1, "too_large": 1}
    # The audit found these with the same normal values. Only a ragged shape shows a tail.
    by_sign = [each for each in survivors if each.problem == "relu" and each.witness.input == "normal values"]
    assert 0 < len(by_sign) <= taught["problems"]["relu"] < shown["problems"]["relu"]
    assert shown["not_shown"]["survivors"] < shown["survivors"] and shown["undecided"] == 0


def test_an_input_that_the_original_fails_kills_nothing(climbed):
    taught = json.loads(climbed[1].stdout)["rungs"][2]
    assert [each["flaw"] for each in taught["rejections"] if each["problem"] == "row_sum"] == ["false_reject"]
    assert taught["problems"]["row_sum"] == 0


def test_the_key_is_sent_and_never_stored_or_printed(climbed):
    run, done, requests = climbed
    assert [each["authorization"] for each in requests] == [f"Bearer {KEY}"] * 6
    assert KEY not in done.stdout + done.stderr
    assert not any(KEY.encode() in each.read_bytes() for each in run.iterdir())


def test_a_ladder_changes_no_score(climbed, small_run):
    before, after = (
        score_run(load_run(e), kernelbench_protocols(), "measured", "general") for e in (small_run, climbed[0])
    )
    assert before == after


def test_a_finished_ladder_prints_again_with_no_model_and_no_torch(climbed):
    run, done, _ = climbed
    again = cli("ladder", run, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (
        "3 shown ten mutants" in again.stdout and "request failed 1" in again.stdout and " torch\n" not in again.stderr
    )
    assert msgspec.json.encode(run_ladder(run, None, Options(), Progress())).decode() == done.stdout.strip()


def test_repeating_asks_only_what_failed(copy):
    with serving(lambda _: f"[{RAGGED}]") as (url, requests), contextlib.closing(Endpoint(url, "scripted")) as client:
        told = run_ladder(copy, ByEndpoint(client, 2), Options(), Progress()).rungs[1]
    assert len(requests) == 1 and told.flaws == {"no_recipes": 1} and told.problems["row_sum"] > 0


def test_an_endpoint_that_only_fails_ends_the_command(copy):
    with serving(lambda _: Raw(503)) as (url, _), pytest.raises(NoAnswerError, match="HTTP 503"):
        run_ladder(copy, ByEndpoint(Endpoint(url, "m", Patience(retries=0)), 2), Options(name="b"), Progress())


def test_answers_in_files_give_the_same_kills(climbed, copy, tmp_path):
    folder = tmp_path / "my prompts"
    waiting = cli_json("ladder", copy, "--prompts", folder, "--inputs", 2, "--name", "files", code=3)
    assert waiting["waiting"] == ["relu", "row_sum"]
    prompts = {file: file.read_text() for file in folder.glob("rung-*/*.prompt.md")}
    assert sorted(prompts.values()) == sorted(each["messages"][0]["content"] for each in climbed[2])
    for file, prompt in prompts.items():
        answer = reply if isinstance(reply := scripted(prompt), str) else ""
        file.with_name(file.name.replace("prompt.md", "answer.txt")).write_text(answer, "utf-16", newline="\r\n")
    result = run_ladder(copy, ByFiles(folder), Options(name="files"), Progress())
    assert [each.problems for each in result.rungs] == [e["problems"] for e in json.loads(climbed[1].stdout)["rungs"]]
    with pytest.raises(InputError, match="another ladder's prompt"):
        run_ladder(copy, ByFiles(folder), Options(name="third", inputs=3), Progress())


def test_a_prompt_reveals_nothing_of_a_higher_rung(climbed):
    asked = [each["messages"] for each in climbed[2]]
    first, second, third = sorted((e["content"] for (e,) in asked if "torch.relu" not in e["content"]), key=len)
    climb, (_, row_sum) = load_ladder(climbed[0] / "ladder.json").climbs["row_sum"], load_run(climbed[0]).matrices
    diffs = [each.diff for each in row_sum.mutants if each.id in climb.shown]
    assert len(set(diffs)) == 10 and all(each in third and each not in second for each in diffs)
    for word in ("boundary", "barrier", "ceiling", "valid", "epsilon", "families"):
        assert word in second.lower() and word not in first.lower().replace(
            row_sum.plan.extensions[0].cuda.strip().lower(), ""
        )


def test_other_terms_or_a_bad_file_are_refused_and_left_alone(copy):
    with pytest.raises(InputError, match=r"another --inputs \(2\)"):
        run_ladder(copy, None, Options(inputs=3), Progress())
    with pytest.raises(InputError, match=r"another --model \(scripted\)"):
        run_ladder(copy, None, Options(model="other"), Progress())
    with pytest.raises(InputError, match="--endpoint URL"):
        run_ladder(copy, None, Options(name="none"), Progress())
    assert len(run_ladder(copy, None, Options(problems=1), Progress()).problems) == 1
    for text, words in (('{"format": 2}', "Upgrade"), ('{"format": 1, "te', "can't be opened")):
        (copy / "ladder.json").write_text(text)
        with pytest.raises(InputError, match=words):
            run_ladder(copy, ByFiles(copy / "prompts"), Options(), Progress())
        assert (copy / "ladder.json").read_text() == text


@pytest.mark.parametrize("kind", ["cuda", "rocm"])
def test_a_run_from_a_gpu_is_climbed_on_the_gpu_that_is_here_whoever_made_it(monkeypatch, kind):
    monkeypatch.setattr(choice, "PROBES", {kind: str})
    assert [device_for(Setting("", emulated, "", ""), "auto") for emulated in (False, True)] == [kind, "cpu"]


def test_a_proposed_shape_is_screened_before_a_gpu_meets_it(small_run):
    _, row_sum = load_run(small_run).matrices
    at = row_sum.plan.extensions[0].cuda.index("columns + i]") + len("columns + i")
    straying = Mutant(
        "straying", 0, Mutation("rule", "boundary", (Edit(at, at, " + (columns % 2) * 100000000L"),)), None, ""
    )
    tame = next(each for each in row_sum.mutants if each.mutation.family == "precision")
    sizes = {"rows": 3, "columns": 777}
    with contextlib.closing(Workers("cpu", 1)) as workers:
        assert screen_shape(row_sum, [straying, tame], sizes, workers) is None
    assert (straying.unsafe_on, tame.unsafe_on) == ([sizes], [])


@pytest.mark.parametrize(
    ("entry", "flaw"),
    [
        ('"import os"', "not_a_recipe"),
        ('{"weights_seed": 1}', "unknown_key"),
        ('{"sizes": {"depth": 4}}', "unknown_key"),
        ('{"distribution": "cauchy"}', "bad_value"),
        ('{"distribution": "\\ud800"}', "bad_value"),
        ('{"scale": "2 ** 8"}', "bad_value"),
        ('{"scale": NaN}', "bad_value"),
        ('{"offset": 1' + "0" * 400 + "}", "bad_value"),
        ('{"seed": -1}', "bad_value"),
        ('{"sizes": {"rows": 0}}', "bad_value"),
        ('{"sizes": {"rows": true}}', "bad_value"),
        ('{"thresholds": [1, 2, 3, 4, 5, 6, 7, 8, 9]}', "bad_value"),
        ('{"sizes": {"rows": 17}}', "too_large"),
        ('{"sizes": {"rows": 8193, "columns": 1}}', "too_large"),
        ('{"distribution": "normal", "sizes": {"rows": 8}, "other_weights": true}', "repeated"),
    ],
    ids=lambda each: each[:30],
)
def test_a_bad_recipe_costs_its_own_place_in_the_budget(entry, flaw):
    answer = read_answer(f'{{"recipes": [{NORMAL}, {entry}, {RAGGED}, {{}}]}}', space(), 3)
    assert answer.recipes == [Recipe("normal"), Recipe("normal", sizes={"rows": 3, "columns": 77})]
    assert [each.flaw for each in answer.complaints] == [flaw, "over_budget"]
    assert msgspec.json.encode(answer)


def test_the_fixed_contract_allows_no_other_shape():
    assert [each.flaw for each in read_answer(f"[{RAGGED}]", space("fixed"), 1).complaints] == ["outside_contract"]
    assert not any(each.sizes for each in space("fixed").fuzz(50))
    assert any(each.sizes for each in space().fuzz(50)) and space().fuzz(5) == space().fuzz(5)


@given(st.integers(0, 120), st.text() | st.just("[" * 100_000))
def test_an_answer_that_breaks_off_anywhere_keeps_its_whole_recipes(length, noise):
    start = f'{{"recipes": [{NORMAL}, {RAGGED}]}}'[:length]
    answer = read_answer(start + noise, space(), 2)
    assert len(answer.recipes) >= (NORMAL in start) + (RAGGED in start)
    assert answer.recipes or answer.complaints
