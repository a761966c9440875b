import contextlib
import email.utils
import itertools
import threading
import time

import pytest
from scripted_server import Raw, serving

from kernelgauge.base.endpoint import KEY_VARIABLE, Endpoint, Message, Patience, RequestFailed
from kernelgauge.base.errors import InputError

KEY = "made-up-key-1234"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """What the client would have slept."""
    monkeypatch.setenv(KEY_VARIABLE, KEY + "\n")
    monkeypatch.setattr("kernelgauge.base.endpoint.time.sleep", (seen := []).append)
    return seen


def chat(url, **patience):
    with contextlib.closing(Endpoint(url, "m", Patience(**patience))) as endpoint:
        return endpoint.chat([Message("user", "é")])


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_a_request_names_the_model_and_carries_the_key(ending):
    with serving(str.upper) as (url, requests):
        assert chat(url + ending) == "É"
    messages = [{"role": "user", "content": "é"}]
    assert requests == [
        {"path": "/v1/chat/completions", "authorization": f"Bearer {KEY}", "model": "m", "messages": messages}
    ]


def test_retries_wait_as_long_as_the_server_asks_or_else_back_off(waits):
    date = email.utils.formatdate(time.time() + 100, usegmt=True)
    script = iter([Raw(429, headers={"Retry-After": "7"}), Raw(503, headers={"Retry-After": date}), Raw(500), "done"])
    with serving(lambda _: next(script)) as (url, _):
        assert chat(url) == "done"
    assert waits[0] == 7 and 20 < waits[1] <= 100 and 4 <= waits[2] <= 6


@pytest.mark.parametrize(
    ("reply", "error", "words", "attempts"),
    [
        (Raw(500, b"down"), RequestFailed, r"HTTP 500 \(down\)", 4),
        (Raw(429, headers={"Retry-After": "86400"}), RequestFailed, "a wait of 86400 s", 1),
        (Raw(400, b"too long"), RequestFailed, "too long", 1),
        (Raw(200, b"<html>"), RequestFailed, "not a chat completion", 1),
        (Raw(200, b'{"choices": []}'), RequestFailed, "not a chat completion", 1),
        (Raw(200, b"{", {"Content-Length": "99"}), RequestFailed, "connection failed", 4),
        (Raw(200, itertools.repeat(b" " * 65536)), RequestFailed, "over the limit", 1),
        (Raw(401, f"{KEY} is wrong".encode()), InputError, KEY_VARIABLE, 1),
        (Raw(307, headers={"Location": "/elsewhere"}), InputError, "--endpoint", 1),
    ],
)
def test_a_failure_is_bounded_and_named_without_the_key(reply, error, words, attempts):
    with serving(lambda _: reply) as (url, requests), pytest.raises(error, match=words) as raised:
        chat(url)
    assert len(requests) == attempts and KEY not in str(raised.value)


@pytest.mark.parametrize("gap_s", [0.02, 30])
def test_a_reply_that_trickles_or_stalls_times_out(gap_s):
    over = threading.Event()

    def pieces():
        while not over.wait(gap_s):
            yield b" "

    with serving(lambda _: Raw(200, pieces())) as (url, _), pytest.raises(RequestFailed, match="no reply within"):
        try:
            chat(url, timeout_s=0.2, retries=0)
        finally:
            over.set()


@pytest.mark.parametrize("url", ["", "localhost:8000", "ftp://localhost", "http://", "http://me:secret@localhost/v1"])
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="--endpoint") as raised:
        Endpoint(url, "m")
    assert "secret" not in str(raised.value)
