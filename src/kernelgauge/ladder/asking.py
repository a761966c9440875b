"""Two ways to get a model's answers: from an endpoint, or through files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

from kernelgauge.base.cache import digest
from kernelgauge.base.endpoint import MAX_REPLY_BYTES, Endpoint, Message, RequestFailed
from kernelgauge.base.errors import InputError, NoAnswerError
from kernelgauge.base.files import read_text, write_text

_FAILURES_TO_GIVE_UP = 6  # in a row


@dataclass(frozen=True)
class Question:
    problem: str
    rung: int
    prompt: str
    answered: bool  # by an earlier command


Replies = Iterator[tuple[Question, str | RequestFailed]]


@dataclass(frozen=True)
class ByEndpoint:
    endpoint: Endpoint
    at_once: int

    def ask(self, questions: list[Question]) -> Replies:
        """Each is a conversation of its own. A lone failure is a reply; an endpoint that only fails ends the work."""
        wanted, failures = [each for each in questions if not each.answered], 0
        with ThreadPool(self.at_once) as threads:  # unlike an executor's, these don't hold up Ctrl-C
            for question, reply in threads.imap_unordered(self._ask_one, wanted):
                failures = failures + 1 if isinstance(reply, RequestFailed) else 0
                if failures in (_FAILURES_TO_GIVE_UP, len(questions)):
                    raise NoAnswerError(
                        f"{failures} requests in a row failed: {reply}. Check the endpoint, and repeat the command."
                    )
                yield question, reply

    def _ask_one(self, question: Question) -> tuple[Question, str | RequestFailed]:
        try:
            return question, self.endpoint.chat([Message("user", question.prompt)])
        except RequestFailed as failure:
            return question, failure


@dataclass(frozen=True)
class ByFiles:
    folder: Path

    def ask(self, questions: list[Question]) -> Replies:
        """A folder for each rung, so that whoever answers one need see no other."""
        for question in questions:
            place, stem = self.folder / f"rung-{question.rung}", _file_stem(question.problem)
            prompt, answer = place / f"{stem}.prompt.md", place / f"{stem}.answer.txt"
            if not answer.is_file():
                write_text(prompt, question.prompt)
            elif prompt.is_file() and read_text(prompt, "prompt").split() != question.prompt.split():
                if not question.answered:
                    raise InputError(f"{answer} answers another ladder's prompt. Choose another --prompts folder.")
            else:
                try:
                    yield question, read_text(answer, "answer", MAX_REPLY_BYTES)
                except InputError as error:
                    yield question, RequestFailed(str(error))


def _file_stem(problem: str) -> str:
    """Safe on any system, and different for each problem."""
    safe = re.sub(r"[^A-Za-z0-9_]+", "-", problem).strip("-")[:80]
    return safe if safe == problem else f"{safe or 'problem'}-{digest(problem.encode())[:6]}"
