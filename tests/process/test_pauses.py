import contextlib
import time

import psutil
import pytest

from kernelgauge.process import pauses
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.worker import ForkServer, Worker


@pytest.fixture(scope="module")
def workers():
    with contextlib.closing(ForkServer()) as server:
        started = [Worker(server, Spawn("collections:Counter", [], None)) for _ in range(2)]
        assert [answer(each) for each in started] == [True, True]
        yield started


def answer(worker):
    return worker.call("total", int, timeout_s=60) == 0


def is_stopped(worker):
    return psutil.Process(worker._pid).status() == psutil.STATUS_STOPPED


def pausing(workers):
    group = pauses.Pauses()
    for each in workers:
        group.add(each)
    return group.of_all_but(workers[0])


def test_the_others_stand_still_while_one_is_timed(workers, monkeypatch):
    monkeypatch.setattr(pauses, "LONGEST_S", 60)
    with pausing(workers):
        deadline = time.monotonic() + 30
        while not is_stopped(workers[1]):
            assert time.monotonic() < deadline and answer(workers[0])
        assert not is_stopped(workers[0])
    assert answer(workers[1])


def test_a_solution_that_dawdles_can_not_stall_the_others(workers, monkeypatch):
    monkeypatch.setattr(pauses, "LONGEST_S", 0.05)
    with pausing(workers):
        assert answer(workers[1])
