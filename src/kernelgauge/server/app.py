"""All routes behind the guard, and those that say how the server is."""

import sqlite3
import time
from collections.abc import Collection
from pathlib import Path

import prometheus_client
from fastapi import FastAPI, Request, Response

from kernelgauge import __version__
from kernelgauge.base.errors import InputError
from kernelgauge.server import checks, episodes, kernelgym
from kernelgauge.server.dispatcher import Dispatcher
from kernelgauge.server.guard import Guard
from kernelgauge.server.refusal import Refusal, respond
from kernelgauge.service.pool import CheckerPool


def make_app(
    dispatcher: Dispatcher, pool: CheckerPool, episodes_folder: Path, token: str, warnings: Collection[str] = ()
) -> Guard:
    app = FastAPI(openapi_url=None)
    for router in (
        checks.routes(dispatcher),
        episodes.routes(dispatcher, episodes_folder),
        kernelgym.routes(dispatcher),
    ):
        app.include_router(router)

    def workers() -> dict[str, object]:
        return {str(i): {"device": each.device, "slots": each.slots} for i, each in enumerate(pool.members)}

    @app.exception_handler(Refusal)
    async def refuse(_: Request, refusal: Refusal) -> Response:
        return refusal.response()

    @app.exception_handler(sqlite3.Error)
    @app.exception_handler(InputError)
    async def cannot_store(_: Request, error: Exception) -> Response:
        return Refusal(503, f"The server can't use its state folder: {error}", {"Retry-After": "30"}).response()

    @app.get("/health")
    async def health() -> Response:
        load, now = dispatcher.load(), time.time()
        ours = {"version": __version__, "device": pool.device, "emulated": pool.emulated, "slots": pool.slots}
        counts = {"queue_status": load, "active_tasks": load["processing"], "total_processed": load["completed"]}
        times = {"timestamp": kernelgym.timestamp(now), "uptime": now - dispatcher.started_at}
        status = "healthy" if pool.members else "unhealthy"
        return respond(
            {"status": status, **ours, "warnings": sorted(warnings), "gpu_status": workers(), **counts, **times}
        )

    @app.get("/metrics")
    async def metrics() -> Response:
        text = prometheus_client.generate_latest(dispatcher.metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    @app.get("/queue/status")
    async def queue_status() -> Response:
        return respond({**dispatcher.load(), "capacity": dispatcher.capacity})

    @app.get("/workers/status")
    async def workers_status() -> Response:
        return respond(workers())

    return Guard(app, token)
