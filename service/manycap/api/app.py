"""The HTTP routes. Image and model work happens in the scheduler's threads, never here."""

import asyncio
from importlib.metadata import version
from typing import Annotated

import fastapi
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel

from manycap.api.metrics import Metrics
from manycap.api.problems import documented, handle_errors
from manycap.api.records import Record, Recorded
from manycap.api.uploads import read_image
from manycap.engine.query import MAX_BEAM, MAX_N, Query, Reply
from manycap.engine.scheduler import Scheduler
from manycap.errors import BadQuery, DeadlinePassed, NotReady, StalledUpload
from manycap.settings import Settings

_FILE = {"type": "string", "format": "binary"}
_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"image": _FILE}, "required": ["image"]}
        },
        "application/octet-stream": {"schema": _FILE},
    },
}


class Info(BaseModel):
    version: str
    model: str
    terms: str
    heads: list[str]
    styles: list[str]
    device: str
    limits: dict[str, int | float]


def create_app(scheduler: Scheduler, settings: Settings) -> FastAPI:
    model = scheduler.model
    app = FastAPI(
        title="manycap",
        version=version("manycap"),
        description=model.manifest.terms,
        redoc_url=None,
    )
    handle_errors(app)
    metrics = Metrics(scheduler)
    app.add_middleware(Recorded, metrics.count)

    @app.post(
        "/caption",
        responses=documented(400, 408, 413, 415, 422, 429, 503, 504),
        openapi_extra={"requestBody": _BODY},
    )
    async def caption(request: Request, query: Annotated[Query, fastapi.Query()]) -> Reply:
        """Captions a photo, sent as the raw body or as the multipart field `image`."""
        for name in request.query_params:
            if len(request.query_params.getlist(name)) > 1:
                raise BadQuery(f"{name} is given more than once. Give it once.")
        query, seconds = model.resolved(query), settings.request_timeout
        record: Record = request.state.record
        record.head, record.style = query.head, query.style and query.style.lower()
        try:
            image = await asyncio.wait_for(read_image(request, settings.max_body_bytes), seconds)
        except TimeoutError:
            raise StalledUpload(
                f"The upload took over {seconds:g} seconds. Send it again."
            ) from None
        reply = scheduler.submit(image, query)
        record.stages = reply.stages
        del image  # The queue holds only the small decoded pixels.
        try:
            answer = await asyncio.wait_for(asyncio.wrap_future(reply), seconds)
        except TimeoutError:
            raise DeadlinePassed(
                f"No caption was ready in {seconds:g} seconds. Try again."
            ) from None
        record.captions = len(answer.captions)
        return answer

    @app.get("/metrics", response_class=PlainTextResponse)
    async def scrape() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/healthz", responses=documented(503))
    async def healthz() -> dict[str, str]:
        """Fails if an inference worker has died."""
        if not scheduler.alive:
            raise NotReady("An inference worker has died. Restart the service.")
        return {"status": "ok"}

    @app.get("/readyz", responses=documented(503))
    async def readyz() -> dict[str, str]:
        """Succeeds while requests are taken."""
        if not scheduler.ready:
            raise NotReady("The service is not taking requests. Use another instance.")
        return {"status": "ready"}

    @app.get("/info")
    async def info() -> Info:
        """The model, its terms of use, the device really in use, and the limits."""
        names = {"max_body_bytes", "max_pixels", "max_queue", "request_timeout"}
        return Info(
            version=app.version,
            model=model.manifest.model,
            terms=model.manifest.terms,
            heads=list(model.heads),
            styles=model.manifest.styles,
            device=model.device,
            limits={
                "max_n": MAX_N,
                "max_beam": MAX_BEAM,
                "max_batch": model.max_batch,
                **settings.model_dump(include=names),
            },
        )

    return app
