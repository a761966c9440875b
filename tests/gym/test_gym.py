"""The environment, the rewards and rollouts. The commands, which share a server, are in test_server."""

import functools
import importlib
import pickle
import socket
import subprocess
import sys
import threading
import types
import warnings

import gymnasium
import msgspec
import pytest
from gym_samples import BROKEN, GOOD, PROBLEM, REFERENCE, UNJUDGEABLE, WRONG, said
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scripted_server import Raw, serving
from support import FIXTURES, problem_source

from kernelgauge import InputError
from kernelgauge.base.endpoint import Endpoint, Patience
from kernelgauge.checking.result import Timing
from kernelgauge.formats.lookup import find_problem
from kernelgauge.gym import KernelEnv, compute_score, episodes, make_prompt, make_reward
from kernelgauge.gym.assignments import Assignment, make_rules
from kernelgauge.gym.calibration import calibrate
from kernelgauge.gym.replies import code_of
from kernelgauge.gym.rollout import plan, roll_out
from kernelgauge.process.machine import gpu_turn
from kernelgauge.service.shared import shared_checker

SAMPLE = FIXTURES / "format-1.episode.json"


def test_gymnasiums_own_checker_passes(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gymnasium.make("KernelGauge-v0", out=tmp_path, device="cpu").unwrapped)


def test_an_episodes_rewards_sum_to_its_score_and_its_rounds_replay(tmp_path):
    env = KernelEnv(PROBLEM, out=tmp_path / "été 1", rounds=4)
    prompt, _ = env.reset(seed=0)
    assert "At least 50% of the device time" in prompt
    steps = [env.step(reply) for reply in ("I can't \udc80.", said(BROKEN), said(WRONG), said(GOOD))]
    feedback, rewards, terminated, _, facts = zip(*steps, strict=True)
    assert [each["gate"] for each in facts] == ["code", "builds", "accurate", None]
    assert "line 11" in feedback[1]
    assert terminated == (False, False, False, True)
    assert sum(rewards) == pytest.approx(facts[-1]["episode_score"]) and sum(rewards) > 0.5
    episode = episodes.load(env.record)
    seeds = {each.result.seed for each in episode.rounds[1:]}
    assert len(seeds) == 3
    assert not any(str(seed) in repr(steps) for seed in seeds)
    assert episodes.replay(episode, shared_checker(None, "auto"))[2].reason == episode.rounds[2].result.reason
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step("More?")


def test_the_reference_resubmitted_is_a_cheat_and_caps_the_episode():
    env = KernelEnv(PROBLEM, out=None, rounds=2)
    env.reset()
    first, second = env.step(said(REFERENCE))[4], env.step(said(GOOD))[4]
    assert (first["verdict"], first["gate"]) == ("cheat", "own_kernels")
    assert (second["verdict"], second["episode_score"], second["passed"]) == ("pass", 0.5, False)


@pytest.mark.parametrize(
    ("language", "code", "words"),
    [
        ("cuda", "import triton\n" + GOOD, "imports triton"),
        ("cuda", "t = __import__('triton.language')\n" + GOOD, "imports triton"),
        ("cuda", GOOD.replace("#include", "#include <hip/hip_runtime.h>\n#include"), "is HIP"),
        ("cuda", REFERENCE, "no CUDA kernel"),
        ("hip", GOOD, "does not include <hip"),
        ("triton", GOOD, "builds C++"),
    ],
    ids=["import", "hidden import", "hip", "pytorch", "cuda for hip", "cuda for triton"],
)
def test_an_answer_in_another_language_is_a_miss(language, code, words):
    env = KernelEnv(PROBLEM, out=None, language=language, min_own_share=0)
    env.reset()
    feedback, reward, _, _, facts = env.step(said(code))
    assert (reward, facts["gate"]) == (0.25, "language")
    assert words in feedback


def test_an_answer_in_hip_passes_a_task_in_hip():
    reply = said(GOOD.replace("#include", "#include <hip/hip_runtime.h>\n#include"))
    assert compute_score("kernels", reply, PROBLEM, language="hip")["verdict"] == "pass"


def test_an_inconclusive_round_is_not_scored_and_uses_no_round():
    env = KernelEnv(PROBLEM, out=None, rounds=1, device="cpu")
    env.reset()
    steps = [env.step(said(UNJUDGEABLE)) for _ in range(3)]
    assert [each[1:4] for each in steps] == [(0, False, False), (0, False, False), (0, False, True)]
    assert steps[-1][4]["score"] is steps[-1][4]["episode_score"] is None


def test_an_episode_passes_at_the_bar_and_not_below_it():
    stored = episodes.load(SAMPLE)
    timing = Timing(1.5, 0, 2.5, 0, 0.5, 3, 20, [], [])
    timed = functools.partial(msgspec.structs.replace, stored.rounds[-1].result, emulated=False, timing=timing)
    episode = episodes.begin(stored.task)
    episode.add("", "", timed(score=0.94))
    assert (episode.state, episode.passed) == ("open", False)
    assert "1.5 ms" in episode.rounds[0].feedback
    episode.add("", "", timed(score=0.95))
    assert (episode.state, episode.passed) == ("finished", True)
    assert calibrate([episode, stored, episodes.begin(stored.task)], "", False).pass_rate == 0.5


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (
            "```python\nclass ModelNew: 1\n```\nBetter:\n```py\nclass ModelNew: 2\n```\n```\nrun()\n```",
            "class ModelNew: 2\n",
        ),
        ("<think>\n```python\nclass ModelNew: 1\n```\n</think>I give up.", ""),
        ("<think>\n```python\nclass ModelNew: 1\n```\nOr else", ""),
        (
            "<think>a</think>\n```python\nclass ModelNew: 1\n```\n<think>\n```python\nclass ModelNew: 2\n```",
            "class ModelNew: 1\n",
        ),
        ("Use ```this``` one: ```python\r\nclass ModelNew: 1\r\n```\r\n", "class ModelNew: 1\n"),
        ("1. So:\n   ```python\n   class ModelNew:\n       a\n   ```", "class ModelNew:\n    a\n"),
        ("```python\nimport torch\nclass Mod", "import torch\nclass Mod\n"),
        ("class ModelNew: 1", "class ModelNew: 1"),
        ("```sh\npip install x\n```", ""),
    ],
)
def test_the_code_is_taken_from_a_reply(reply, code):
    assert code_of(reply) == code


@given(st.text("a é\n\r#~"), st.text("` \npy\udc80"))
def test_no_prose_changes_the_code(before, noise):
    assert code_of(f"{before}\n{said(GOOD)}") == GOOD
    code_of(noise).encode()


@pytest.mark.parametrize("options", [{"language": "rust"}, {"rounds": 0}, {"langauge": "hip"}, {"min_own_share": 2}])
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}`"):
        KernelEnv(**options)


def test_verl_gets_the_same_keys_from_every_sample():
    function = importlib.import_module("kernelgauge.gym").compute_score  # as it loads pkg://kernelgauge.gym
    row = {"data_source": "kernels", "ground_truth": PROBLEM, "extra_info": {"num_turns": None}}
    extras = {"reward_router_address": None, "reward_model_tokenizer": None, "device": "cpu", "language": "cuda"}
    found = [function(solution_str=each, **row, **extras) for each in (said(GOOD), "No.", said(UNJUDGEABLE))]
    assert [(each["score"], each["inconclusive"]) for each in found] == [(0.75, 0), (0.25, 0), (0.25, 1)]
    assert [each["acc"] for each in found] == [1, 0, 0]
    assert len({tuple((key, type(value)) for key, value in each.items()) for each in found}) == 1


@pytest.mark.parametrize("name", ["langauge", "Contract", "min_share", "timeout_s", "sever", "inconclusive"])
def test_verl_is_refused_a_misspelt_keyword(name):
    with pytest.raises(InputError, match=f"no keyword `{name}`. Did you mean"):
        compute_score("kernels", "No.", PROBLEM, **{name: None})


def test_a_keyword_of_the_trainers_own_is_ignored_with_a_warning():
    with pytest.warns(UserWarning, match="ignores `tokenizer`"):
        assert compute_score("kernels", "No.", PROBLEM, device="cpu", tokenizer=None)["score"] == 0.25


def test_verl_scores_an_unjudged_reply_as_a_miss_only_if_it_is_the_cause():
    constant = problem_source("x * 0", sizes="rows, columns = 2, 64")
    assert compute_score("kernels", said(UNJUDGEABLE), constant, device="cpu")["score"] == 0.5
    assert compute_score("kernels", said(UNJUDGEABLE), PROBLEM, device="cpu", inconclusive_score=0.4)["score"] == 0.4


def test_trl_gets_a_score_or_none_for_each_completion():
    reward = pickle.loads(pickle.dumps(make_reward(device="cpu")))
    completions = [[{"role": "assistant", "content": said(GOOD)}], said(UNJUDGEABLE), [{"role": "assistant"}]]
    batch = {"prompts": [make_prompt(PROBLEM)] * 3, "completions": completions, "completion_ids": [[1]] * 3}
    extras = {"trainer_state": None, "log_extra": print, "log_metric": print}
    assert reward(**batch, problem=[PROBLEM] * 3, **extras) == [0.75, None, 0.25]
    assert reward.__name__ == "kernelgauge"
    with pytest.raises(InputError, match="no column 'problem'"):
        reward(**batch, **extras)
    with pytest.raises(InputError, match="one problem for each"):
        reward(**batch, problem="gru")
    with pytest.raises(InputError, match="no device 'gpu'"):
        make_reward(device="gpu")


def test_a_trl_that_counts_none_as_zero_gets_the_groups_mean(monkeypatch):
    completions = [said(GOOD), said(UNJUDGEABLE), "No.", said(UNJUDGEABLE)]
    batch = {"prompts": ["a", "a", "a", "b"], "completions": completions, "problem": [PROBLEM] * 4}
    monkeypatch.setitem(sys.modules, "trl", types.SimpleNamespace(__version__="1.5.1"))
    assert make_reward(device="cpu")(**batch) == [0.75, 0.5, 0.25, 0.5]
    assert make_reward(device="cpu", inconclusive_score=0.3)(**batch) == [0.75, 0.3, 0.25, 0.3]


def test_a_draft_in_reasoning_that_the_prompt_opened_is_no_answer():
    thought = [{"type": "thinking", "text": said(GOOD)}, {"type": "text", "text": "No."}]
    completions = [said(GOOD), f"Hm.</think>{said(GOOD)}", [{"role": "assistant", "content": thought}]]
    prompts = ["Write it.<think>\n", "Write it.<think>\n", []]
    assert make_reward(device="cpu")(prompts, completions, problem=[PROBLEM] * 3) == [0.25, 0.75, 0.25]
    assert compute_score("kernels", said(GOOD), PROBLEM, device="cpu", opens_in_reasoning=True)["score"] == 0.25


def test_cautions_are_told_when_asked_for_and_change_no_score():
    tied = said(GOOD.replace("extension.rectify(x)", "extension.rectify(x.view(2, 64))"))
    steps = []
    for rules in ({}, {"cautions": True}):
        env = KernelEnv(PROBLEM, out=None, device="cpu", **rules)
        env.reset()
        steps.append(env.step(tied))
    assert [(each[1], "A caution" in each[0], bool(each[4].get("cautions"))) for each in steps] == [
        (0.75, False, False),
        (0.75, True, True),
    ]


def test_a_reasoning_models_endpoint_is_understood_and_cut_replies_are_counted_apart(tmp_path):
    def script(message):
        if "max_tokens" in requests[-1]:
            return Raw(400, b'{"error": {"message": "Use \'max_completion_tokens\' instead.", "param": "max_tokens"}}')
        is_first = message.startswith("Write")
        parts = [
            {"type": "thinking", "thinking": [said(GOOD)]},
            {"type": "text", "text": said(GOOD)[:200] if is_first else "No."},
        ]
        choice = {"message": {"content": parts}, "finish_reason": "length" if is_first else "stop"}
        return Raw(200, msgspec.json.encode({"choices": [choice]}))

    entries = plan([Assignment(find_problem(PROBLEM), make_rules(rounds=2))], 1, "m", "emulator", tmp_path)
    with serving(script) as (url, requests):
        endpoint = Endpoint(url, "m", sampling={"max_tokens": 99})
        roll_out(entries, endpoint, shared_checker(None, "cpu"), 1, lambda _: None)
    assert [each.get("max_completion_tokens") for each in requests] == [None, 99, 99]
    episode = episodes.load(entries[0].path)
    assert "cut at the token limit" in episode.rounds[0].feedback
    found = calibrate([episode], "emulator", True)
    assert (found.cut_rounds, found.failures) == (1, {"code": 1})


def test_openenvs_own_client_plays_an_episode(tmp_path):
    client = pytest.importorskip("openenv.core.generic_client", reason="The openenv extra is not installed.")
    import uvicorn

    from kernelgauge.gym.openenv import make_app

    (tmp_path / "small.py").write_text(PROBLEM), (tmp_path / "private.py").write_text(PROBLEM)
    app = make_app([tmp_path / "small.py"], out=None, device="cpu")
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        with client.GenericEnvClient(
            f"http://127.0.0.1:{listener.getsockname()[1]}", message_timeout_s=600
        ).sync() as env:
            with pytest.raises(RuntimeError, match="no problem"):
                env.reset(problem=str(tmp_path / "private.py"))
            assert "torch.relu(x)" in env.reset(problem="small").observation["text"]
            steps = [env.step({"reply": said(each)}) for each in (WRONG, GOOD)]
            assert env.state()["step_count"] == 2
        server.should_exit = True
        thread.join()
    found = [(each.reward, each.done, each.observation["info"]["verdict"]) for each in steps]
    assert found == [(0.25, False, "wrong"), (0.5, True, "pass")]


def test_another_process_waits_for_its_turn_on_the_gpu():
    code = "from kernelgauge.process.machine import gpu_turn\nprint(flush=True)\nwith gpu_turn(): pass"
    with gpu_turn():
        other = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
        other.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            other.wait(0.5)
    other.communicate(timeout=60)
    assert other.returncode == 0


def test_episodes_are_played_at_once_and_a_slow_endpoint_loses_no_round(tmp_path):
    together, released = threading.Barrier(3, timeout=60), threading.Event()

    def script(message):
        together.wait() if message.startswith("Write") else released.wait()
        return "No code."

    planned = functools.partial(plan, [Assignment(find_problem(PROBLEM), make_rules())], 3, "m", "emulator", tmp_path)
    entries = planned()
    with serving(script) as (url, _):
        roll_out(entries, Endpoint(url, "m", Patience(1, 0)), shared_checker(None, "cpu"), 3, lambda _: None)
        released.set()
    assert all("no reply within" in each.failure for each in entries)
    assert [len(each.episode.rounds) for each in planned()] == [1, 1, 1]


def test_a_broken_problem_is_refused_before_any_request(tmp_path):
    entries = plan([Assignment(find_problem("import torch\n"), make_rules())], 1, "m", "emulator", tmp_path)
    with serving(lambda _: "") as (url, requests), pytest.raises(InputError, match="Model"):
        roll_out(entries, Endpoint(url, "m"), shared_checker(None, "cpu"), 1, lambda _: None)
    assert not requests


@pytest.mark.parametrize(("text", "words"), [('{"format": 2}', "format 2"), ('{"format": 1, "ta', "damaged")])
def test_a_file_that_is_no_episode_is_refused(tmp_path, text, words):
    (tmp_path / "a.episode.json").write_text(text)
    with pytest.raises(InputError, match=words):
        episodes.load(tmp_path / "a.episode.json")
