"""Reads the image out of a request, within the size limit and without touching the disk."""

from collections.abc import AsyncGenerator

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from manycap.errors import BrokenImage, ImageTooLarge

_HOW = "Send the photo as the file field 'image' (curl -F image=@photo.jpg) or as the raw body."


async def read_image(request: Request, limit: int) -> bytes:
    chunks = _limited(request, limit)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return b"".join([chunk async for chunk in chunks])
    parser = MultiPartParser(
        request.headers, chunks, max_files=8, max_fields=8, max_part_size=limit
    )
    parser.spool_max_size = limit  # A part over this size would go to a temporary file.
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError):
        raise BrokenImage(f"The multipart body cannot be read. {_HOW}") from None
    try:
        match form.multi_items():
            case [("image", UploadFile() as file)]:
                return await file.read()
            case _:
                raise BrokenImage(
                    f"The form must hold one file and nothing else. {_HOW} Options go in the URL."
                )
    finally:
        await form.close()


async def _limited(request: Request, limit: int) -> AsyncGenerator[bytes, None]:
    too_large = ImageTooLarge(
        f"The body is over the limit of {limit:,} bytes. Send a smaller file."
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0
    try:
        async for chunk in request.stream():
            if (received := received + len(chunk)) > limit:
                raise too_large
            yield chunk
    except ClientDisconnect:
        raise BrokenImage("The upload was cut off. Send it again.") from None
