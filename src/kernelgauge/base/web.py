"""What our HTTP clients share."""

import os
import re

import httpx

from kernelgauge.base.errors import InputError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CONNECT_TIMEOUT_S = 10


def read_secret(variable: str) -> str:
    """Empty if it is not set."""
    secret = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]*", secret):
        raise InputError(f"{variable} holds a space or a character that no key or token has. Set it again.")
    return secret


def open_client(url: httpx.URL, secret: str, timeout_s: float) -> httpx.Client:
    """Safe to share between threads. It follows no redirect, so the secret goes to this address alone."""
    # Uncompressed, so that a limit on a reply's size is a limit on memory.
    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
    return httpx.Client(
        headers=headers | ({"Authorization": f"Bearer {secret}"} if secret else {}),
        timeout=httpx.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_TIMEOUT_S)),
        limits=httpx.Limits(max_connections=None),
        trust_env=url.host not in _LOOPBACK,
    )
