"""A request that is not carried out."""

from fastapi import Response
from msgspec import json

from kernelgauge.base.files import clean


class Refusal(Exception):
    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.headers = status, headers

    def response(self) -> Response:
        return respond({"detail": clean(str(self))}, self.status, self.headers)


def respond(document: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.encode(document), status, headers, "application/json")
