"""Who may ask, and how much they may send.

The server runs code, and any web page that its user opens can send requests to loopback. So what a browser would send
is refused: an Origin, a body that needs no preflight, and a Host that a page's own name was rebound from.
"""

import asyncio
import base64
import contextlib
import hmac
import re
from typing import TypeVar

import msgspec
from fastapi import Request
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from kernelgauge.server.refusal import Refusal
from kernelgauge.service.remote import TOKEN_VARIABLE

T = TypeVar("T")

MAX_BODY_BYTES = 32 * 2**20

_BODY_TIMEOUT_S = 60
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._admit(scope["method"], scope["path"], Headers(scope=scope))
            await self._app(scope, receive, send)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send)

    def _admit(self, method: str, path: str, headers: Headers) -> None:
        if "origin" in headers:
            raise Refusal(403, "The request has an `Origin`. This server takes none from web pages.")
        if not self._token and not _LOOPBACK_HOST.fullmatch(headers.get("host", "")):
            raise Refusal(403, f"The `Host` is not loopback. To be reached by another name, set {TOKEN_VARIABLE}.")
        if self._token and path != "/health" and not hmac.compare_digest(_offered(headers), self._token):
            detail = f"The `Authorization` is missing or wrong. Send `Bearer` and the server's {TOKEN_VARIABLE}."
            raise Refusal(401, detail, {"WWW-Authenticate": "Bearer"})
        if method == "POST" and headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Refusal(415, "The `Content-Type` must be application/json.")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise _too_large()


async def read(request: Request, shape: type[T]) -> T:
    try:
        body = await asyncio.wait_for(_body(request), _BODY_TIMEOUT_S)
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=shape)
    except (asyncio.TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The `body` did not arrive within {_BODY_TIMEOUT_S} s.") from None
    except msgspec.ValidationError as error:
        raise Refusal(422, f"{str(error)[:300]}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(400, f"The `body` is not JSON in UTF-8: {str(error)[:200]}.") from None


async def _body(request: Request) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise _too_large()
    return body


def _offered(headers: Headers) -> bytes:
    """As a password too, which a client with no setting for a token can carry in its address."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode() if scheme.lower() == "bearer" else b""


def _too_large() -> Refusal:
    return Refusal(413, f"The `body` is over the limit of {MAX_BODY_BYTES // 2**20} MiB. Send less at a time.")
