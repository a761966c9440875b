"""A checker that is a `kernelgauge serve` somewhere."""

import random
import time
import uuid

import httpx
import msgspec

from kernelgauge.base.errors import InputError, UnsupportedError, summarise
from kernelgauge.base.warning import warn_once
from kernelgauge.base.web import open_client, read_secret
from kernelgauge.checking.result import Result, no_answer
from kernelgauge.devices.choice import DeviceName, accept_emulation
from kernelgauge.process.confinement.terms import access_in_environment
from kernelgauge.service.checker import Submission
from kernelgauge.task.task import Task

TOKEN_VARIABLE = "KERNELGAUGE_TOKEN"
OUTAGE_S = 120.0  # long enough for a server to restart

_ANSWER_TIMEOUT_S = 600  # a check that takes longer is asked for again, by its id
_LONGEST_WAIT_S = 60


class _Health(msgspec.Struct):
    device: str
    emulated: bool
    slots: int
    warnings: list[str] = []


class RemoteChecker:
    def __init__(self, url: str, device: DeviceName = "auto", outage_s: float = OUTAGE_S) -> None:
        """The server chooses the device. `device` only says what to do if that is the emulator."""
        self._outage_s = outage_s
        try:
            self._client = open_client(httpx.URL(url), read_secret(TOKEN_VARIABLE), _ANSWER_TIMEOUT_S)
            self._client.base_url = httpx.URL(url)
            health = msgspec.json.decode(self._client.get("/health", timeout=30).content, type=_Health)
        except (httpx.HTTPError, httpx.InvalidURL, msgspec.DecodeError, UnicodeError, OverflowError) as error:
            raise InputError(
                f"No kernelgauge server answers at that address ({summarise(error, 100)}). "
                "Start `kernelgauge serve`, and give the address that it prints."
            ) from None
        self.device, self.emulated, self.slots = health.device, health.emulated, health.slots
        self._warnings = health.warnings
        if self.emulated:
            accept_emulation(device, "the server")

    def close(self) -> None:
        self._client.close()

    def check(self, submission: Submission) -> Result:
        """Waits out a full queue, and a restart."""
        for text in self._warnings:
            if (access_in_environment() | submission.terms.access).required:
                raise UnsupportedError(f"Confinement is required, so nothing was sent. On the server: {text}")
            warn_once(text)
        body, down_since = _request(submission), None
        while True:
            try:
                response = self._client.post("/check", content=body)
            except httpx.ReadTimeout:
                if self._is_up():
                    continue
                return no_answer(self, "The server stopped answering.")
            except httpx.HTTPError as error:
                trouble = summarise(error, 100)
            else:
                if response.status_code == 200:
                    return msgspec.json.decode(response.content, type=Result)
                if response.status_code == 429:
                    wait, down_since = response.headers.get("Retry-After", ""), None
                    time.sleep(min(int(wait) if wait.isdecimal() else 1, _LONGEST_WAIT_S) * random.uniform(1, 1.5))
                    continue
                trouble = f"HTTP {response.status_code}"
                if response.status_code < 500:
                    raise InputError(f"The server refused the check with {trouble}: {response.text[:500]}")
            down_since = down_since or time.monotonic()
            if time.monotonic() - down_since >= self._outage_s:
                return no_answer(self, f"The server has been out of reach for {self._outage_s:g} s ({trouble}).")
            time.sleep(random.uniform(0.5, 1.5))

    def _is_up(self) -> bool:
        try:
            return self._client.get("/health", timeout=30).is_success
        except httpx.HTTPError:
            return False


def _request(submission: Submission) -> bytes:
    """With an id, so that asking again joins the same job."""
    terms, task = submission.terms, (submission := submission.carried()).problem
    return msgspec.json.encode(
        {
            "id": uuid.uuid4().hex,
            "problem": task.source if task == Task(task.name, task.source) else task,  # as an older server takes it
            "solution": submission.solution,
            "language": submission.language,
            "contract": terms.contract,
            "precision": terms.precision,
            "timeout": terms.timeout_s,
            "min_own_share": terms.min_own_share,
            "seed": submission.seed,
            **({"cautions": True} if terms.cautions else {}),  # an older server refuses these fields
            **({"baseline": terms.baseline} if terms.baseline != "eager" else {}),
        }
    )
