"""The web console: static files that use the public API. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, RedirectResponse

from segserve.errors import NotFound

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    file.relative_to(_STATIC).as_posix(): file for file in _STATIC.rglob("*") if file.suffix in _MEDIA_TYPES
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; frame-ancestors 'none'"
    ),
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def console_page() -> FileResponse:
    return await console_file("index.html")


@router.get("/docs")
async def reference_page() -> RedirectResponse:
    return RedirectResponse("/#/reference")


@router.get("/console/{name:path}")
async def console_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise NotFound("the console has no such file; open / instead")
    return FileResponse(_FILES[name], media_type=_MEDIA_TYPES[_FILES[name].suffix], headers=_HEADERS)
