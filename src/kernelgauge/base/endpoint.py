"""A client for OpenAI-compatible chat endpoints. It waits, retries and reads only so much, and never shows the key."""

import email.utils
import random
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import httpx
import msgspec
from msgspec import Struct

from kernelgauge.base.errors import InputError, NoAnswerError, summarise
from kernelgauge.base.web import open_client, read_secret

KEY_VARIABLE = "KERNELGAUGE_API_KEY"
MAX_REPLY_BYTES = 2**20

_PATH = "/chat/completions"
_WORTH_RETRYING = (408, 409, 429, 500, 502, 503, 504, 529)

Sampling = dict[str, int | float]  # fields of a request, such as temperature


class Message(Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str


class RequestFailed(NoAnswerError):
    """This one request got no reply. Others may."""


@dataclass(frozen=True)
class Patience:
    timeout_s: float = 300  # for one attempt
    retries: int = 3
    first_wait_s: float = 1  # doubled at each retry, unless the server says how long
    longest_wait_s: float = 120


class Reply(NamedTuple):
    text: str
    was_cut: bool  # by the token limit


class _Content(Struct):
    content: str | list[dict[str, object] | str] | None = None


class _Choice(Struct):
    message: _Content
    finish_reason: str | None = None


class _Completion(Struct):
    choices: list[_Choice]


class _Busy(RequestFailed):
    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Endpoint:
    """Safe to share between threads."""

    def __init__(
        self, url: str, model: str, patience: Patience | None = None, sampling: Sampling | None = None
    ) -> None:
        self._asked = {"model": model, **(sampling or {})}
        self._url, self._patience = _chat_url(url), patience or Patience()
        self._key = read_secret(KEY_VARIABLE)
        self._client = open_client(self._url, self._key, self._patience.timeout_s)

    def close(self) -> None:
        self._client.close()

    def chat(self, messages: Sequence[Message]) -> str:
        return self.complete(messages).text

    def complete(self, messages: Sequence[Message]) -> Reply:
        """Raises RequestFailed, or InputError if no request could succeed."""
        patience, retries = self._patience, 0
        while True:
            try:
                return self._attempt(messages)
            except _Busy as busy:
                if retries == patience.retries:
                    raise RequestFailed(str(busy)) from None
                if (busy.wait_s or 0) > patience.longest_wait_s:
                    raise RequestFailed(f"{busy}, and it asks for a wait of {busy.wait_s:.0f} s") from None
                backoff_s = min(patience.first_wait_s * 2**retries * random.uniform(1, 1.5), patience.longest_wait_s)
                time.sleep(backoff_s if busy.wait_s is None else busy.wait_s)
                retries += 1

    def _attempt(self, messages: Sequence[Message]) -> Reply:
        asked = self._asked
        try:
            response, content = self._post(msgspec.json.encode({**asked, "messages": messages}))
        except httpx.TimeoutException:
            raise _Busy(f"no reply within {self._patience.timeout_s:g} s") from None
        except httpx.HTTPError as error:
            raise _Busy(self._without_key(f"the connection failed ({summarise(error)})")) from None
        status = response.status_code
        # Reasoning models refuse the old name, and many other servers would ignore the new one in silence.
        if status == 400 and "max_tokens" in asked and b"max_completion_tokens" in content:
            self._asked = {name.replace("max_tokens", "max_completion_tokens"): each for name, each in asked.items()}
            return self._attempt(messages)
        if status != 200:
            said = " ".join(self._without_key(content.decode(errors="replace")).split())[:200]
            complaint = re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", f"HTTP {status}" + f" ({said})" * bool(said))
            if status in (401, 403):
                raise InputError(f"The endpoint refused the key: {complaint}. Set {KEY_VARIABLE} to one that it takes.")
            if status in (404, 405) or 300 <= status < 400:
                raise InputError(f"The endpoint answered {complaint}. Check --model, and --endpoint (most end in /v1).")
            if status in _WORTH_RETRYING:
                raise _Busy(complaint, _wait_s(response.headers.get("Retry-After", "")))
            raise RequestFailed(complaint)
        try:
            choice = msgspec.json.decode(content, type=_Completion).choices[0]
        except (msgspec.DecodeError, IndexError, UnicodeError, RecursionError):
            raise RequestFailed("the reply is not a chat completion") from None
        return Reply(self._without_key(text_of(choice.message.content)), choice.finish_reason == "length")

    def _post(self, body: bytes) -> tuple[httpx.Response, bytes]:
        deadline, content = time.monotonic() + self._patience.timeout_s, bytearray()
        with self._client.stream("POST", self._url, content=body) as response:
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    raise RequestFailed(f"the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MiB")
                if time.monotonic() > deadline:  # a reply that trickles never trips the socket's own timeout
                    raise httpx.ReadTimeout("")
        return response, bytes(content)

    def _without_key(self, text: str) -> str:
        """Some servers repeat a key that they refuse. A short one is a placeholder, and may be part of any word."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def text_of(content: str | Sequence[Mapping[str, object] | str] | None) -> str:
    """Of a message. Where it is in parts, those that hold reasoning are left out."""
    parts = [
        {"text": each} if isinstance(each, str) else each
        for each in ([content] if isinstance(content, str) else content or [])
    ]
    return "".join(str(each.get("text") or "") for each in parts if each.get("type", "text") in ("text", "output_text"))


def _chat_url(given: str) -> httpx.URL:
    """Messages never repeat it: people put keys in addresses."""
    try:
        url = httpx.URL(given.strip())
        usable = (
            url.scheme in ("http", "https") and url.raw_host.decode().encode("idna") and 0 < (url.port or 1) < 2**16
        )
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable:
        raise InputError("--endpoint is not a web address. Give one such as http://localhost:8000/v1.")
    if url.userinfo:
        raise InputError(f"--endpoint holds a user name or password. Put the key in {KEY_VARIABLE} instead.")
    return url.copy_with(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)


def _wait_s(retry_after: str) -> float | None:
    """The header holds seconds or a date."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        return max(0.0, email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
