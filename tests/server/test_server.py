"""`serve`, and the commands and rewards that can use it. All servers here are on the emulator, and on loopback."""

import asyncio
import contextlib
import gzip
import json
import os
import shutil
import socket
import sqlite3
import sys
import time
from pathlib import Path

import httpx
import psutil
import pytest
from gym_samples import GOOD, PROBLEM, REFERENCE, WRONG, said
from scripted_server import Raw, serving
from support import FIXTURES, cli, solution_source, write_files

from kernelgauge import InputError
from kernelgauge.checking.result import Terms
from kernelgauge.formats.lookup import find_problem, find_solution
from kernelgauge.gym import compute_score
from kernelgauge.server import episodes
from kernelgauge.server.dispatcher import Dispatcher
from kernelgauge.server.guard import MAX_BODY_BYTES, Guard
from kernelgauge.server.refusal import respond
from kernelgauge.server.running import require_confinement
from kernelgauge.server.store import JobStore
from kernelgauge.service.checker import Submission
from kernelgauge.service.remote import RemoteChecker

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from served import Served
from soak import soak

SAMPLE = FIXTURES / "format-1.episode.json"
TOKEN = "a-token-for-these-tests"
PAIR = {"problem": PROBLEM, "solution": REFERENCE}
STORE = gzip.decompress((FIXTURES / "jobs-format-1.sqlite.gz").read_bytes())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It starts on a store that an earlier release left, with one job finished and one waiting."""
    state = tmp_path_factory.mktemp("état 1")
    (state / "jobs.sqlite").write_bytes(STORE)
    options = "--device", "cpu", "--jobs", 1, "--queue", 3, "--keep", 10**10
    with Served(state, *options, token=TOKEN) as served, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELGAUGE_TOKEN", TOKEN)
        yield served


@pytest.fixture(scope="module")
def client(server):
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=300, trust_env=False) as client:
        yield client


def awaited(client, job_id, status="completed"):
    for _ in range(6000):
        if (job := client.get(f"/jobs/{job_id}").json())["status"] == status:
            return job
        time.sleep(0.05)
    raise AssertionError(job)


def test_jobs_of_format_1_are_kept_and_finished(client):
    assert [awaited(client, name)["result"]["verdict"] for name in ("finished", "waiting")] == ["wrong", "pass"]


def test_an_id_is_checked_once_and_is_never_anothers(client):
    first, again = (client.post("/check", json=PAIR | {"id": "a/b é"}).json() for _ in range(2))
    assert first["verdict"] == "pass"
    assert first == again == awaited(client, "a/b é")["result"]
    assert client.post("/check", json=PAIR | {"id": "a/b é", "solution": ""}).status_code == 409
    assert 'kernelgauge_verdicts_total{verdict="pass"} 0' not in client.get("/metrics").raise_for_status().text


def test_a_batch_keeps_its_order_and_no_solution_sees_the_token(client):
    spy = "import os\nraise ValueError(os.environ.get('KERNELGAUGE_TOKEN', 'hidden'))"
    checks = [
        PAIR | {"solution": spy},
        PAIR | {"problem": "1 +\n"},
        {"problem": "relu", "solution": solution_source("-x")},
    ]
    results = client.post("/batch", json={"checks": checks}).json()["results"]
    assert [each["verdict"] for each in results] == ["build_error", "inconclusive", "wrong"]
    assert "hidden" in results[0]["reason"]


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/check", {"problem": PROBLEM}, 422, "solution"),
        ("/check", PAIR | {"solution": "x" * (2**21 + 1)}, 422, "solution"),
        ("/check", PAIR | {"timeout": -1}, 422, "timeout"),
        ("/check", PAIR | {"contrcat": "fixed"}, 422, "contrcat"),
        ("/check", PAIR | {"problem": __file__}, 422, "problem"),
        ("/check", PAIR | {"problem": "1 +\n"}, 422, "problem"),
        ("/check", b'{"problem": "\xff"}', 400, "body"),
        ("/check", b"{", 400, "body"),
        ("/check", iter([b" " * MAX_BODY_BYTES, b"{}"]), 413, "body"),
        ("/batch", {"checks": []}, 422, "checks"),
        ("/episodes", {"problem": "relu", "language": "rust"}, 422, "language"),
        ("/evaluate", {"task_id": "", "reference_code": "", "kernel_code": ""}, 422, "task_id"),
        ("/workflow/submit", {"task_id": "t", "payload": {}}, 422, "reference_code"),
    ],
)
def test_a_bad_request_is_refused_and_its_field_named(client, path, body, status, field):
    response = client.post(path, **{"json" if isinstance(body, dict) else "content": body})
    assert response.status_code == status
    assert f"{field}`" in response.json()["detail"]


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        ("", {}, 200),
        ("", {"Host": "localhost:1"}, 200),
        ("", {"Host": "127.0.0.1.rebound.example"}, 403),
        ("", {"Origin": "null"}, 403),
        ("", {"Content-Type": "text/plain; application/json"}, 415),
        ("", {"Content-Length": str(MAX_BODY_BYTES + 1)}, 413),
        (TOKEN, {}, 401),
        (TOKEN, {"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        (TOKEN, {"Authorization": "Basic ?a"}, 401),
        (TOKEN, {"Authorization": f"Bearer {TOKEN}", "Host": "gpu-box"}, 200),
    ],
)
def test_the_guard_admits_no_web_page_and_no_stranger(token, headers, status):
    inside = httpx.AsyncClient(transport=httpx.ASGITransport(Guard(respond({}), token)))
    assert asyncio.run(inside.post("http://127.0.0.1/check", json={}, headers=headers)).status_code == status


def test_beyond_loopback_it_needs_a_token_and_confinement(tmp_path):
    short = {**os.environ, "KERNELGAUGE_TOKEN": "short"}
    assert (
        "needs a token" in cli("serve", "--host", "0.0.0.0", "--state", tmp_path, code=2, env=short, timeout=60).stderr
    )
    assert require_confinement(["NOT CONFINED."], "127.0.0.1")
    with pytest.raises(InputError, match="NOT CONFINED"):
        require_confinement(["NOT CONFINED."], "0.0.0.0")


def test_a_full_queue_says_when_to_return_and_killed_workers_cost_no_verdict(server, client):
    slow = PAIR | {"id": "slow", "solution": "import time\ntime.sleep(1)\n" + REFERENCE}
    client.post("/jobs", json=slow)
    awaited(client, "slow", "processing")
    for process in psutil.Process(server.process.pid).children():  # the parent of all workers
        process.kill()
    answers = [client.post("/jobs", json=PAIR | {"id": f"queued-{i}"}) for i in range(4)]
    assert [each.status_code for each in answers] == [202, 202, 202, 429]
    assert int(answers[3].headers["Retry-After"]) >= 1
    assert [client.delete(f"/jobs/queued-{i}").status_code for i in range(4)] == [200, 200, 200, 404]
    assert awaited(client, "slow")["result"]["verdict"] == "pass"


def test_an_episode_is_played_over_http_and_a_repeated_round_once(client):
    opened = client.post("/episodes", json={"problem": PROBLEM, "rounds": 2}).json()
    path = f"/episodes/{opened['id']}"
    first, again = (client.post(f"{path}/rounds", json={"reply": "No.", "round": 1}).json() for _ in range(2))
    assert first == again
    assert (first["reward"], first["terminated"]) == (0.25, False)
    last = client.post(f"{path}/rounds", json={"reply": said(WRONG)})
    assert (last.json()["info"]["verdict"], last.json()["terminated"]) == ("wrong", True)
    assert client.post(f"{path}/rounds", json={"reply": said(GOOD)}).status_code == 409
    assert "seed" not in last.text + client.get(path).raise_for_status().text


def test_kernelgyms_client_posts_polls_and_reads(server):
    def evaluate(code):
        named = {"reference_code": PROBLEM.replace("Model", "Net"), "kernel_code": code.replace("ModelNew", "NetNew")}
        fixed = {"backend": "triton", "is_valid": None, "detect_decoy_kernel": True, "reference_backend": None}
        theirs.post("/evaluate", json={"task_id": "t", "entry_point": "Net", **named, **fixed}).raise_for_status()
        found = theirs.get("/results/t").json()
        return theirs.get("/status/t").json()["status"], found["compiled"], found["correctness"], found["decoy_kernel"]

    with httpx.Client(base_url=server.url.replace("//", f"//any:{TOKEN}@"), timeout=300, trust_env=False) as theirs:
        assert evaluate(GOOD) == ("completed", True, True, False)
        assert evaluate(REFERENCE) == ("completed", True, False, True)
        assert evaluate("not python") == ("failed", False, False, False)
        task = {"task_id": "u", "reference_code": PROBLEM, "kernel_code": "not python"}
        assert theirs.post("/evaluate/batch", json={"batch_id": "b", "tasks": [task]}).json()["failed_tasks"] == 1
        assert theirs.post("/workflow/submit", json={"payload": task}).json()["error_code"] == "COMPILATION_ERROR"


def test_a_reward_is_checked_on_the_server_and_an_outage_is_inconclusive(server, monkeypatch):
    assert compute_score("kernels", said(WRONG), PROBLEM, server=server.url)["verdict"] == "wrong"
    submission = Submission(find_problem(PROBLEM), "", Terms())
    with socket.socket() as deaf, contextlib.closing(RemoteChecker(server.url, outage_s=0)) as checker:
        deaf.bind(("127.0.0.1", 0))
        checker._client.base_url = nowhere = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert checker.check(submission).score is None
        with pytest.raises(InputError, match="No kernelgauge server"):
            RemoteChecker(nowhere)
    monkeypatch.delenv("KERNELGAUGE_TOKEN")
    with pytest.raises(InputError, match="KERNELGAUGE_TOKEN"):
        RemoteChecker(server.url).check(submission)


def test_a_rollout_outlasts_an_outage_and_resumes_to_its_table(tmp_path, server):
    (tmp_path / "tiny.py").write_text(PROBLEM)
    spy = "import os\nraise ValueError('key: ' + os.environ.get('KERNELGAUGE_API_KEY', 'hidden'))\n"
    busy = Raw(429, headers={"Retry-After": "0"})
    replies = iter([said(spy), busy, said(WRONG), busy, busy, "No code.", said(GOOD)])
    with serving(lambda _: next(replies)) as (url, requests):
        command = ["rollout", tmp_path / "tiny.py", "--endpoint", url, "--model", "m", "--out", tmp_path / "out"]
        command += ["--max-tokens", 99, "--temperature", 0]
        keyed = {**os.environ, "KERNELGAUGE_API_KEY": "secret-key"}
        assert "Repeat the command" in cli(*command, "--retries", 1, "--device", "cpu", code=3, env=keyed).stderr
        table = cli(*command, "--server", server.url).stdout
    assert "key: hidden" in requests[-1]["messages"][2]["content"]
    assert [each["role"] for each in requests[-1]["messages"]] == ["user", "assistant"] * 3 + ["user"]
    assert (requests[-1]["max_tokens"], requests[-1]["temperature"]) == (99, 0)
    assert "Correct: 1" in table
    assert all(gate in table for gate in ("builds", "accurate", "code"))


def test_an_episode_of_format_1_replays(server):
    rows = json.loads(cli("replay", SAMPLE, "--server", server.url, "--json").stdout)
    assert [each["replayed"] for each in rows] == ["build_error", "wrong", "pass"]


def test_old_results_and_episodes_are_dropped_and_waiting_jobs_are_not(tmp_path):
    (tmp_path / "jobs.sqlite").write_bytes(STORE)
    (tmp_path / "a.episode.json").touch()
    with contextlib.closing(JobStore(tmp_path)) as store:
        for before, kept in [(0, True), (time.time() + 10**9, False)]:
            store.prune(before)
            episodes.prune(tmp_path, before)
            assert bool(store.find("finished")) == (tmp_path / "a.episode.json").exists() == kept
        assert store.unfinished() == ["waiting"]


def test_a_job_that_three_servers_died_on_is_not_run_again(tmp_path, server):
    (tmp_path / "jobs.sqlite").write_bytes(STORE)
    store = JobStore(tmp_path)
    submission = [store.start("waiting")[0] for _ in range(3)][-1]
    dispatcher = Dispatcher(store, RemoteChecker(server.url), 1)
    assert dispatcher.submit({"waiting": submission})[0].result(60).outcome.result.verdict == "inconclusive"
    dispatcher.stop()


def test_a_newer_or_damaged_store_is_refused(tmp_path):
    (tmp_path / "jobs.sqlite").write_text("not a database " * 20)
    with pytest.raises(InputError, match="Delete it"):
        JobStore(tmp_path)
    (tmp_path / "jobs.sqlite").write_bytes(STORE)
    with contextlib.closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format 2"):
        JobStore(tmp_path)


def test_a_short_soak_loses_and_misjudges_nothing():
    faults, tally, _ = soak(submissions=15, clients=8, jobs=2, kill_every_s=3, kernels=False)
    assert not faults
    assert tally["servers killed"] == 1
    assert tally["workers killed"]


def test_a_problem_of_several_files_is_sent_as_those(client):
    samples = FIXTURES / "benchmarks"
    files = {str(each.relative_to(samples)): each.read_text() for each in (samples / "contest").rglob("*.*")}
    body = {"problem": "contest/axpy", "files": files, "solution": (samples / "solutions/axpy.py").read_text()}
    result = client.post("/check", json=body).json()
    assert (result["verdict"], result["format"], len(result["workloads"])) == ("pass", "gpu-mode", 4)
    assert (
        "custom_kernel"
        in client.post("/episodes", json={"problem": "contest/axpy", "files": files}).json()["observation"]
    )


def test_no_name_in_a_request_leads_to_a_file_of_the_servers(client, tmp_path):
    (secret := tmp_path / "secret.py").write_text("raise ValueError('a secret')\n")
    task = f'files: [{{name: reference.py, source: "{secret}"}}]\ntests: [{{size: 1}}]\n'
    for asked in (
        {"problem": "a", "files": {"a/task.yml": task}},
        {"problem": f"{secret}:f", "files": {"a.py": ""}},
        {"problem": "a.py", "files": {"a.py": "", "../b.py": ""}},
        {"problem": PROBLEM, "arguments": str(secret)},
        {"problem": {"name": "a", "source": "import secret", "path": str(secret)}},
    ):
        response = client.post("/check", json={"solution": REFERENCE, **asked})
        assert (response.status_code, "a secret" in response.text) == (422, False), response.text


def test_a_function_goes_to_a_server_with_the_files_that_it_imports(server, tmp_path):
    reference = (
        "import torch\nfrom sizes import N\ndef f(x):\n    return x + 1\ndef get_inputs():\n    return [torch.rand(N)]"
    )
    write_files(
        tmp_path,
        ref=reference,
        sizes="N = 99",
        ops____init__="ONE = 1",
        ops__adding="from . import ONE\nf = lambda x: ONE + x",
    )
    task = find_problem(f"{tmp_path}/ref.py:f")
    submission = Submission(task, find_solution(f"{tmp_path}/ops/adding.py:f", task), Terms()).carried()
    shutil.rmtree(tmp_path)
    with contextlib.closing(RemoteChecker(server.url)) as remote:
        assert (result := remote.check(submission)).passed, result.reason
