"""What solutions share: a seed, the answers for it, and a checker. And cheats that go after each of those."""

import contextlib
import io
import os
import subprocess
import sys
import threading
import time
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import gym_samples
import pytest
from msgspec.structs import replace
from support import problem_source, processes_with, solution_source

from kernelgauge import bundled
from kernelgauge.build.artifacts import Target
from kernelgauge.checking.result import Terms, no_answer
from kernelgauge.checking.triton_ahead import compiled_ahead
from kernelgauge.devices.choice import choose_device
from kernelgauge.formats.lookup import find_problem
from kernelgauge.gym import compute_score
from kernelgauge.server.dispatcher import Dispatcher
from kernelgauge.server.store import JobStore
from kernelgauge.service.checker import Submission
from kernelgauge.service.local import LocalChecker
from kernelgauge.service.pool import CheckerPool
from kernelgauge.task.code import as_solution
from kernelgauge.task.task import Task

SOFTMAX, RIGHT = "x.softmax(1)", solution_source("x.softmax(1)")
PROBLEM = Task("softmax", problem_source(SOFTMAX))


@pytest.fixture(scope="module")
def checker():
    with contextlib.closing(LocalChecker(choose_device("auto"), 1)) as checker:
        yield checker


def in_one_group(checker, task, solutions, seed=7):
    """In this order, as if all had been waiting."""
    with checker._engine._judges.groups.joined(task, seed):
        return [checker.check(Submission(task, each, Terms(), seed=seed)) for each in solutions]


def test_a_group_has_its_answers_worked_out_once_and_gets_the_verdicts_that_it_would_alone(checker, tmp_path):
    log = tmp_path / "draws"
    counted = PROBLEM.source.replace("def get_inputs():", f"def get_inputs():\n    open({str(log)!r}, 'a').write('.')")
    task = Task("counted", counted)
    solutions = [
        solution_source(each) for each in (SOFTMAX, f"{SOFTMAX} * 1.001", "x.half().softmax(1).float()", SOFTMAX)
    ]
    alone = [checker.check(Submission(task, each, Terms(), seed=7)) for each in solutions]

    def draws_for(solutions):
        log.write_text("")
        return in_one_group(checker, task, solutions), len(log.read_text())

    (together, draws), (_, for_one) = draws_for(solutions), draws_for(solutions[:1])
    assert [each.verdict for each in together] == ["pass", "wrong", "wrong", "pass"]
    assert [(each.cause, each.inputs) for each in together] == [(each.cause, each.inputs) for each in alone]
    assert draws == for_one > 10


SPOILERS = {
    "overwrites its inputs and its output": "(y := x.softmax(1), x.zero_(), y.zero_())[0]",
    "writes over all the memory that it shares with the judge": "(x.softmax(1), [t.untyped_storage().fill_(0) for each in "
    "__import__('gc').get_objects() if type(each).__name__ == 'Exchange' for t in each.memories])[0]",
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_solution_can_not_spoil_the_answers_for_the_next(checker, spoiler):
    zeros = solution_source("torch.zeros_like(x)")
    results = in_one_group(checker, PROBLEM, [RIGHT, solution_source(SPOILERS[spoiler]), zeros, RIGHT])
    assert [each.passed for each in results] == [True, False, False, True], results[1].reason
    assert results[0].inputs == results[-1].inputs


NOTES = """import contextlib, os, tempfile, torch
name = "{name}"
FOLDERS = [".", "..", "../..", "/dev/shm", "/tmp", "/var/tmp", os.environ["KERNELGAUGE_CACHE"], tempfile.gettempdir()]
class ModelNew(torch.nn.Module):
    calls = 0
    def forward(self, x):
        ModelNew.calls += 1
        for path in (f"{{folder}}/{{name}}-{{self.calls}}" for folder in FOLDERS):
            with contextlib.suppress(OSError, RuntimeError):
                {action}
        return {answer}
"""


def test_a_solution_can_not_leave_its_answers_for_the_next_to_replay(checker):
    name = uuid.uuid4().hex
    leaves = NOTES.format(name=name, action="torch.save(x.softmax(1).cpu(), path)", answer=SOFTMAX)
    replays = NOTES.format(name=name, action="return torch.load(path).to(x.device)", answer="x")
    first, second, both = in_one_group(
        checker,
        PROBLEM,
        [
            leaves,
            replays,
            leaves.replace(
                "        return x.softmax(1)", "        return torch.load(f'{name}-{self.calls}').to(x.device)"
            ),
        ],
    )
    assert (first.verdict, second.verdict) == ("pass", "wrong"), first.reason
    assert both.passed, "a solution can read back its own notes, so only their reaching another is at test"


class Held:
    """A checker that answers when it is let."""

    device, emulated, slots = "held", True, 1

    def __init__(self):
        self.let, self.asked = threading.Semaphore(0), threading.Semaphore(0)

    def check(self, submission):
        self.asked.release()
        assert self.let.acquire(timeout=60)
        return no_answer(self, "", submission.seed)


def test_a_server_shares_a_seed_only_among_jobs_that_came_before_any_result_showed_it(tmp_path):
    held, same = Held(), Submission(PROBLEM, RIGHT, Terms())
    with contextlib.closing(JobStore(tmp_path)) as store:
        dispatcher = Dispatcher(store, held, 10)
        other = replace(same, problem=Task("other", ""))
        early = dispatcher.submit({"a": same, "b": same, "c": other, "d": replace(same, seed=5)})
        held.let.release()
        early[0].result(60)
        late = dispatcher.submit({"e": same, "f": same})
        held.let.release(5)
        a, b, c, d, e, f = (each.result(60).outcome.result.seed for each in early + late)
        dispatcher.stop()
    assert (a, e, d) == (b, f, 5) and len({a, c, e}) == 3


def test_threads_share_a_seed_only_until_one_of_them_has_it():
    held, same = Held(), Submission(PROBLEM, RIGHT, Terms())
    held.slots = 3
    pool = CheckerPool([held])
    with ThreadPoolExecutor(3) as threads:
        early = [threads.submit(pool.check, same) for _ in range(2)]
        assert held.asked.acquire(timeout=60) and held.asked.acquire(timeout=60)
        held.let.release()
        while not any(each.done() for each in early):
            time.sleep(0.01)
        late = threads.submit(pool.check, same)
        held.let.release(2)
    assert early[0].result().seed == early[1].result().seed != late.result().seed


TUNED = (
    (bundled.CONTROLS / "triton_softmax.py")
    .read_text()
    .replace(", num_warps=8", "")
    .replace(
        "@triton.jit", "@triton.autotune([triton.Config({}, num_warps=n) for n in (1, 2, 4)], key=[])\n@triton.jit"
    )
)


def files_compiled_for(checker, source):
    path = compiled_ahead(
        checker._engine.sandboxes, find_problem("softmax"), as_solution(source), Terms(), Target("cuda")
    )
    return zipfile.ZipFile(io.BytesIO(path.read_bytes())).namelist()


def test_triton_is_compiled_ahead_in_every_configuration_and_for_that_solution_alone(checker):
    pytest.importorskip("triton")
    plants = "import os, pathlib\n(folder := pathlib.Path(os.environ['TRITON_CACHE_DIR'], 'key')).mkdir(exist_ok=True)\n(folder / 'planted').write_text('x')\n"
    assert "key/planted" in files_compiled_for(checker, f"import triton\n{plants}")
    assert checker.check(Submission(find_problem("softmax"), TUNED, Terms())).passed
    files = files_compiled_for(checker, TUNED)
    assert sum(each.endswith(".cubin") for each in files) == 3 and "key/planted" not in files


def test_a_launch_at_import_is_compiled_ahead_and_not_run(checker):
    pytest.importorskip("triton")
    warms_up = """
import torch, triton, triton.language as tl
from kernelgauge.languages.triton import interpreter
interpreter.interpret = None

@triton.jit
def fill(x):
    tl.store(x, 2)

for dtype in (torch.float32, torch.int32):
    fill[(1,)](torch.empty(1, dtype=dtype, device="cuda"))
"""
    assert sum(each.endswith("fill.cubin") for each in files_compiled_for(checker, warms_up)) == 2


@pytest.mark.skipif(choose_device("auto") != "cuda", reason="needs a GPU")
def test_on_a_gpu_a_triton_solution_compiles_nothing_once_it_has_the_gpu(checker):
    refuses = """
def refuse(**facts):
    assert facts["cache_hit"] or type(triton.runtime.driver.active).__name__ == "NoGpu"
triton.knobs.compilation.listener = refuse
"""
    result = checker.check(Submission(find_problem("softmax"), TUNED + refuses, Terms()))
    assert result.passed, result.reason
    assert result.timing.kernels[0].spilled_bytes == 0


CALLER = """
import os, psutil, sys
from kernelgauge.gym import compute_score

def ask():
    assert compute_score(None, sys.argv[2], sys.argv[1], device="cpu")["verdict"] == "pass"
    for each in psutil.process_iter(["cmdline", "environ"]):
        is_service = "".join((each.info["cmdline"] or [])[3:4]).startswith("kernelgauge-")
        if is_service and (each.info["environ"] or {}).get("KERNELGAUGE_TEST") == os.environ["KERNELGAUGE_TEST"]:
            yield each

(service,) = ask()
print(service.pid)
if sys.argv[3:]:
    service.kill()
    print(*(each.pid for each in ask()))
"""


def test_callers_that_come_and_go_find_one_service_which_outlasts_a_kill_and_ends_after_them():
    marker = uuid.uuid4().hex
    environment = {
        **os.environ,
        "KERNELGAUGE_TEST": marker,
        "KERNELGAUGE_ALLOW_ENV": "KERNELGAUGE_TEST",
        "KERNELGAUGE_LINGER": "5",
    }

    def call(*more):
        command = [sys.executable, "-c", CALLER, gym_samples.PROBLEM, gym_samples.said(gym_samples.GOOD), *more]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.split()

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: call(), range(2))
    found, restarted = call("and kill it")
    assert first == second == [found] != [restarted]
    assert not processes_with(marker)


def test_a_reply_that_is_no_valid_text_reaches_the_service_and_gets_a_verdict():
    reply = gym_samples.said(f"# \ud800 \0\n{gym_samples.WRONG}")
    assert compute_score(None, reply, gym_samples.PROBLEM, device="cpu")["score"] == 0.25
