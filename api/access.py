"""Who may call what. Everything here is decided from the headers, before a body is read."""

import hmac
import ipaddress
import re
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection

from segserve.backend import Backend
from segserve.errors import Forbidden, Unauthorized
from segserve.owner import owner_key
from segserve.store import keys
from segserve.store.keys import SCOPES, Scope

PROBES = ("/healthz", "/readyz")

# The first pattern that matches "METHOD path" gives the scope that is needed. None needs no key.
_RULES: list[tuple[re.Pattern[str], Scope | None]] = [
    (re.compile(r"(GET|HEAD) /(healthz|readyz|docs|openapi\.json|favicon\.ico|console/.*)?"), None),
    (re.compile(r"(POST|DELETE) /v1/session"), None),
    (re.compile(r"GET /(metrics|v1/session|v1/models(/[^/]+(/versions)?)?)"), "predict"),
    (re.compile(r"POST /v1/models/[^/]+/segment"), "predict"),
    (re.compile(r"(?s)DELETE .*|\w+ /v1/keys.*"), "admin"),
    (re.compile(r"(?s).*"), "train"),
]


class Caller(NamedTuple):
    name: str
    scope: Scope


def required_scope(method: str, path: str) -> Scope | None:
    return next(scope for pattern, scope in _RULES if pattern.fullmatch(f"{method} {path}"))


def cookie_name(connection: HTTPConnection) -> str:
    # Browsers share cookies between the ports of a host, so two services need two names.
    return f"segserve_{(connection.scope.get('server') or ('', 0))[1]}"


class Access:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._owner_digest = keys.digest_of(owner_key(backend.settings))
        own_names = ("localhost", socket.gethostname(), *backend.settings.allowed_hosts)
        self._hosts = {name.lower() for name in own_names}

    async def admit(self, connection: HTTPConnection) -> Caller | None:
        """The caller, or None on a public path. Raises if the request may not go on."""
        if connection.scope["path"] not in PROBES:
            self._check_site(connection.headers.get("host", ""), connection.headers.get("origin"))
        needed = required_scope(connection.scope["method"], connection.scope["path"])
        if needed is None:
            return None
        caller = await self._identify(connection)
        if SCOPES.index(caller.scope) < SCOPES.index(needed):
            raise Forbidden(
                f"this call needs a key of scope {needed}, and {caller.name!r} has {caller.scope}"
            )
        return caller

    def holder_of(self, key_digest: str) -> Caller:
        if hmac.compare_digest(key_digest, self._owner_digest):
            return Caller("owner", "admin")
        with self._backend.read() as session:
            if key := keys.with_digest(session, key_digest):
                return Caller(key.name, next(scope for scope in SCOPES if scope == key.scope))
        raise Unauthorized("the API key is wrong or was revoked; `segserve keys show` prints the owner's")

    async def _identify(self, connection: HTTPConnection) -> Caller:
        scheme, _, secret = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            digest = keys.digest_of(secret.strip())
            if hmac.compare_digest(digest, self._owner_digest):
                return self.holder_of(digest)
            return await run_in_threadpool(self.holder_of, digest)
        if cookie := connection.cookies.get(cookie_name(connection)):
            return await run_in_threadpool(self._holder_of_cookie, cookie)
        raise Unauthorized("send the header `Authorization: Bearer KEY`; `segserve keys show` prints the key")

    def _holder_of_cookie(self, cookie: str) -> Caller:
        with self._backend.read() as session:
            digest = keys.key_of_login(session, cookie, one_time=False)
        if digest is None:
            raise Unauthorized("this session has ended; sign in again")
        return self.holder_of(digest)

    def _check_site(self, host: str, origin: str | None) -> None:
        """Keeps pages of other sites out, whether they call across origins or rebind their own name."""
        name = _host_name(host)
        if not (name in self._hosts or "*" in self._hosts or _is_address(name)):
            raise Forbidden(f"this service is not known as {name[:100]!r}; add it to SEGSERVE_ALLOWED_HOSTS")
        allowed = (None, f"http://{host}", f"https://{host}", *self._backend.settings.cors_origins)
        if origin not in allowed and "*" not in allowed:
            raise Forbidden(
                f"pages from {origin!r} may not call this service; add it to SEGSERVE_CORS_ORIGINS"
            )


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
