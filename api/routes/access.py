"""Named keys, and the cookie that the console signs in with."""

from fastapi import APIRouter, Request, Response

from segserve.errors import Unauthorized
from segserve.store import keys
from segserve.store.paging import page
from segserve.store.tables import ApiKey

from ..access import cookie_name
from ..dependencies import BackendDep, NamePath, PagingDep, SessionDep
from ..schemas.access import CallerOut, CreatedKey, Credentials, KeyOut, NewKey
from ..schemas.common import Page

router = APIRouter(prefix="/v1", tags=["access"])


@router.post("/keys", status_code=201)
def create_key(body: NewKey, backend: BackendDep) -> CreatedKey:
    """`predict` reads models and segments; `train` does all but delete and manage keys; `admin` does all."""
    with backend.write() as session:
        key, secret = keys.create(session, body.name, body.scope)
        return CreatedKey(name=key.name, scope=body.scope, created_at=key.created_at, key=secret)


@router.get("/keys")
def list_keys(session: SessionDep, paging: PagingDep) -> Page[KeyOut]:
    rows, cursor = page(session, ApiKey, paging)
    return Page(items=[KeyOut.model_validate(row) for row in rows], next=cursor)


@router.delete("/keys/{name}", status_code=204)
def revoke_key(name: NamePath, backend: BackendDep) -> None:
    """The key stops working at once, and so do the sessions that it opened."""
    with backend.write() as session:
        keys.revoke(session, name)


@router.post("/session")
def create_session(body: Credentials, request: Request, response: Response, backend: BackendDep) -> CallerOut:
    """Exchange a one-time token or a key for a same-site cookie."""
    if body.token is None:
        key_digest = keys.digest_of((body.key or "").strip())
    else:
        with backend.write() as session:
            spent = keys.key_of_login(session, body.token, one_time=True)
            if spent is None:
                raise Unauthorized("this link was used already or has expired; sign in with an API key")
            keys.end_login(session, body.token)
        key_digest = spent
    caller = request.app.state.access.holder_of(key_digest)
    with backend.write() as session:
        cookie = keys.start_login(session, key_digest, one_time=False)
    response.set_cookie(
        cookie_name(request),
        cookie,
        max_age=int(keys.LOGIN_LIFETIME.total_seconds()),
        httponly=True,
        samesite="strict",
        secure=request.headers.get("origin", request.url.scheme).startswith("https"),
    )
    return CallerOut.model_validate(caller)


@router.get("/session")
async def get_session(request: Request) -> CallerOut:
    """Whose key or cookie this request carries."""
    return CallerOut.model_validate(request.state.caller)


@router.delete("/session", status_code=204)
def delete_session(request: Request, response: Response, backend: BackendDep) -> None:
    if cookie := request.cookies.get(cookie_name(request)):
        with backend.write() as session:
            keys.end_login(session, cookie)
    response.delete_cookie(cookie_name(request))
