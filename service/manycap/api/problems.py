"""Every refusal as `application/problem+json` (RFC 9457)."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from manycap.engine.query import Query
from manycap.errors import BadQuery, ClientLeft, QueueFull, RequestError, WrongKey

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    WrongKey.status: {"WWW-Authenticate": "Bearer"},
    QueueFull.status: {"Retry-After": "1"},
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="What to change.")


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {
        status: {"description": HTTPStatus(status).phrase, "content": content}
        for status in statuses
    }


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(RequestError)
    async def refused(_: Request, error: RequestError) -> Response:
        return refusal(error)

    @app.exception_handler(ClientLeft)
    async def unheard(_: Request, error: ClientLeft) -> Response:
        return Response(status_code=error.status)

    @app.exception_handler(RequestValidationError)
    async def bad_query(_: Request, error: RequestValidationError) -> Response:
        return problem(BadQuery.status, " ".join(map(_in_words, error.errors())))

    @app.exception_handler(HTTPException)
    async def no_route(_: Request, error: HTTPException) -> Response:
        detail = f"{error.detail}. POST a photo to /caption, or see /docs."
        return problem(error.status_code, detail, error.headers)


def _in_words(fault: Mapping[str, Any]) -> str:
    name = fault["loc"][-1]
    if fault["type"] == "extra_forbidden":
        return f"There is no parameter '{name}'. Use: {', '.join(Query.model_fields)}."
    return f"{name}: {fault['msg']}."


def refusal(error: RequestError) -> Response:
    return problem(error.status, str(error), _HEADERS.get(error.status))


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)
