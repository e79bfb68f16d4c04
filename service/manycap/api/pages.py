"""The page at / and Swagger UI at /docs. Neither may load anything from another host."""

from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse

_STATIC = Path(__file__).with_name("static")
_SWAGGER = Path(str(files("fastapi_swagger.resources")))
# Not the system's table, which on Windows can make a script text/plain.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src 'self'"
)


def add_pages(app: FastAPI) -> None:
    _add_file(app, "/", _STATIC / "index.html", "text/html")
    # Swagger UI's style sheet holds its icons as data: URLs.
    _add_file(app, "/docs", _STATIC / "docs.html", "text/html", f"{_POLICY} data:")
    for file in (*_STATIC.iterdir(), *_SWAGGER.iterdir()):
        if media_type := _MEDIA_TYPES.get(file.suffix):
            _add_file(app, f"/static/{file.name}", file, media_type)


def _add_file(app: FastAPI, path: str, file: Path, media_type: str, policy: str = _POLICY) -> None:
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",  # An upgrade must not pair a new page with old scripts.
    }

    async def send(_: Request) -> FileResponse:
        return FileResponse(file, headers=headers, media_type=media_type)

    app.add_route(path, send, include_in_schema=False)
