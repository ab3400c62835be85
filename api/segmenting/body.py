"""The image in a request: the multipart field `image`, or the whole body."""

import sys
from collections.abc import AsyncGenerator

from python_multipart.exceptions import FormParserError
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from segcore.errors import InputError

_HOW_TO_SEND = "send one file as the multipart field 'image' (curl -F image=@photo.jpg), or as the whole body"


class _InMemoryParser(MultiPartParser):
    # Uploads may be patients' images, and must not reach the disk.
    spool_max_size = sys.maxsize


async def read_image(headers: Headers, chunks: AsyncGenerator[bytes, None]) -> bytes:
    if headers.get("content-type", "").lower().startswith("multipart/"):
        image = await _from_form(headers, chunks)
    else:
        image = b"".join([chunk async for chunk in chunks])
    if not image:
        raise InputError(f"the request holds no image; {_HOW_TO_SEND}")
    return image


async def _from_form(headers: Headers, chunks: AsyncGenerator[bytes, None]) -> bytes:
    try:
        form = await _InMemoryParser(headers, chunks, max_files=1, max_fields=10).parse()
    except (MultiPartException, FormParserError) as error:
        raise InputError(f"the form cannot be read ({error}); {_HOW_TO_SEND}") from error
    try:
        image = form.get("image")
        if not isinstance(image, UploadFile):
            raise InputError(f"the form has no file named 'image'; {_HOW_TO_SEND}")
        if others := sorted(set(form) - {"image"}):
            raise InputError(f"the form's field {others[0]!r} is unknown; options go in the query string")
        return await image.read()
    finally:
        await form.close()
