"""Named API keys and browser logins. Only digests of their secrets are stored."""

import hashlib
import secrets
from datetime import timedelta
from typing import Literal, get_args

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ..errors import Conflict, NotFound
from .base import now
from .tables import ApiKey, Login

Scope = Literal["predict", "train", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
"""Each scope includes those before it."""

LOGIN_LIFETIME = timedelta(days=7)


def new_secret() -> str:
    return f"seg_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    # Secrets are 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def create(session: Session, name: str, scope: Scope) -> tuple[ApiKey, str]:
    if session.scalar(select(ApiKey.id).where(ApiKey.name == name)):
        raise Conflict(f"a key named {name!r} exists already; choose another name, or revoke it first")
    secret = new_secret()
    key = ApiKey(name=name, scope=scope, digest=digest_of(secret))
    session.add(key)
    session.flush()
    return key, secret


def revoke(session: Session, name: str) -> None:
    key = session.scalar(select(ApiKey).where(ApiKey.name == name))
    if key is None:
        raise NotFound(f"there is no key named {name!r}; GET /v1/keys lists them")
    session.delete(key)


def with_digest(session: Session, digest: str) -> ApiKey | None:
    return session.scalar(select(ApiKey).where(ApiKey.digest == digest))


def start_login(session: Session, key_digest: str, *, one_time: bool) -> str:
    session.execute(delete(Login).where(Login.expires_at < now()))
    secret, expiry = new_secret(), now() + LOGIN_LIFETIME
    session.add(Login(digest=digest_of(secret), key_digest=key_digest, one_time=one_time, expires_at=expiry))
    return secret


def key_of_login(session: Session, secret: str, *, one_time: bool) -> str | None:
    """The digest of the key that a cookie or token stands for."""
    login = session.get(Login, digest_of(secret))
    return login.key_digest if login and login.one_time == one_time and login.expires_at > now() else None


def end_login(session: Session, secret: str) -> None:
    session.execute(delete(Login).where(Login.digest == digest_of(secret)))
