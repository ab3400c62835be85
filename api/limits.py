"""How large a request's body may be."""

import re

from starlette.types import Message, Receive

from segserve.errors import TooLarge
from segserve.settings import Settings

# The first pattern that matches a path names the setting that limits its body.
BODY_LIMITS = {
    r"/v1/models/[^/]+/segment": "max_image_bytes",
    r"/v1/models/[^/]+/(versions|bundle)": "max_upload_bytes",
    r"/v1/datasets/[^/]+/upload": "max_upload_bytes",
    r"(?s).*": "max_json_bytes",
}


def limit_body(receive: Receive, path: str, declared: str | None, settings: Settings) -> Receive:
    """Refuses a body that says it is too large at once, and any other as soon as it proves to be."""
    setting = next(name for pattern, name in BODY_LIMITS.items() if re.fullmatch(pattern, path))
    limit: int = getattr(settings, setting)
    received = 0

    def check(size: int) -> None:
        if size > limit:
            raise TooLarge(
                f"the body is over {limit:,} bytes; send less, or raise SEGSERVE_{setting.upper()}"
            )

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(declared or 0))
    return receive_within_limit
