"""Many episodes against a language model. Each round is saved as it ends, so the same command resumes."""

import queue
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kernelgauge.base.cache import digest
from kernelgauge.base.endpoint import Endpoint, Message, RequestFailed, Sampling
from kernelgauge.gym import episodes
from kernelgauge.gym.assignments import Assignment
from kernelgauge.gym.episodes import Episode
from kernelgauge.process.confinement import USUAL_ACCESS, Access
from kernelgauge.process.pool import in_order
from kernelgauge.service.checker import Checker, Submission

_FAILURES_IN_A_ROW = 8  # each after its retries. Then the endpoint is taken to be down.


@dataclass
class Entry:
    path: Path
    episode: Episode
    failure: str | None = None  # why the endpoint gave no reply


def plan(
    tasks: list[Assignment], samples: int, model: str, device: str, folder: Path, sampling: Sampling | None = None
) -> list[Entry]:
    """A file's name covers the task, the model, its sampling and the device, so unlike episodes are never mixed."""
    entries = []
    for task in tasks:
        name = re.sub(r"[^A-Za-z0-9_]+", "-", task.problem.name)[:80]
        mark = digest(msgspec.json.encode([task, model, device, *([sampling] if sampling else [])]))[:8]
        for sample in range(1, samples + 1):
            path = folder / f"{name}-{task.rules.language}-{mark}-{sample}{episodes.SUFFIX}"
            episode = episodes.load(path) if path.exists() else episodes.begin(task, model, sampling)
            entries.append(Entry(path, episode))
    return entries


def roll_out(
    entries: list[Entry],
    endpoint: Endpoint,
    checker: Checker,
    at_once: int,
    tell: Callable[[Entry], None],
    access: Access = USUAL_ACCESS,
) -> None:
    """Plays the open episodes, and calls `tell` after each round and each failed request."""
    # Those that have got furthest go last: a conversation that is too long for the model fails every time.
    waiting = sorted((each for each in entries if each.episode.state == "open"), key=lambda e: len(e.episode.rounds))
    _refuse_broken_problems(waiting, checker, access)
    supply, failures = iter(waiting), 0
    endings: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def play() -> None:
        nonlocal failures
        try:
            for entry in supply:
                while entry.episode.state == "open" and not entry.failure and failures < _FAILURES_IN_A_ROW:
                    _play_round(entry, endpoint, checker, access)
                    failures = failures + 1 if entry.failure else 0
                    tell(entry)
        except Exception as error:
            endings.put(error)
        else:
            endings.put(None)

    for _ in range(at_once):
        threading.Thread(target=play, daemon=True).start()  # Ctrl-C need not wait for a slow reply
    for _ in range(at_once):
        if error := endings.get():
            raise error


def _play_round(entry: Entry, endpoint: Endpoint, checker: Checker, access: Access) -> None:
    messages = [Message("user", entry.episode.prompt)]
    for each in entry.episode.rounds:
        messages += [Message("assistant", each.reply), Message("user", each.feedback)]
    try:
        reply = endpoint.complete(messages)
    except RequestFailed as error:
        entry.failure = str(error)
        return
    entry.episode.play(reply.text, checker, access, was_cut=reply.was_cut)
    episodes.save(entry.episode, entry.path)


def _refuse_broken_problems(entries: list[Entry], checker: Checker, access: Access) -> None:
    """Before any token is paid for. An empty solution gets as far as loading the problem."""
    tasks = dict.fromkeys(each.episode.task for each in entries)
    probes = [Submission(task.problem, "", task.submission("", access=access).terms) for task in tasks]
    list(in_order(checker.check, probes, checker.slots))
