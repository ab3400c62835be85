"""Keys, scopes, sessions, the Host and Origin checks, and body limits."""

import socket

import httpx
import pytest

from segserve.launcher import login_link
from segserve.settings import Settings
from tests.service.refusals import assert_refused
from tests.services import unique


@pytest.fixture
def stranger(service):
    with httpx.Client(base_url=service.url, trust_env=False) as client:
        yield client


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def status_before_the_body(service, path, *headers):
    """Announces a body of a terabyte, sends none of it, and reads the answer's status."""
    head = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {10**12}", *headers, "", ""]
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
        connection.sendall("\r\n".join(head).encode())
        return int(connection.recv(100).split()[1])


def test_every_call_but_the_probes_and_signing_in_needs_a_key(service, stranger):
    public = {("get", "/healthz"), ("get", "/readyz"), ("post", "/v1/session"), ("delete", "/v1/session")}
    paths = stranger.get("/openapi.json").json()["paths"]
    for path, operations in paths.items():
        for method in operations:
            reply = stranger.request(method, path.replace("{", "").replace("}", ""))
            assert (reply.status_code == 401) == ((method, path) not in public), (method, path)
    assert_refused(stranger.get("/v1/jobs", headers=bearer("wrong")), 401, "segserve keys show")


def test_the_key_and_the_size_are_checked_before_the_body_is_read(service):
    assert status_before_the_body(service, "/v1/models/any/segment") == 401
    for path in ("/v1/models/any/segment", "/v1/jobs"):
        assert status_before_the_body(service, path, f"Authorization: Bearer {service.key}") == 413


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(service):
    chunks = (b" " * 65536 for _ in range(17))
    reply = service.http.post("/v1/jobs", content=chunks, headers={"Content-Type": "application/json"})
    assert_refused(reply, 413, "SEGSERVE_MAX_JSON_BYTES")


@pytest.mark.parametrize(("scope", "allowed_count"), [("predict", 2), ("train", 4), ("admin", 6)])
def test_a_scope_allows_its_calls_and_no_more(service, stranger, scope, allowed_count):
    key = service.call("POST", "/v1/keys", {"name": unique("key"), "scope": scope})["key"]
    calls = [
        ("GET", "/v1/models"),
        ("POST", "/v1/models/absent/segment"),
        ("GET", "/v1/models/absent/bundle"),
        ("POST", "/v1/jobs/absent/cancel"),
        ("DELETE", "/v1/datasets/absent"),
        ("GET", "/v1/keys"),
    ]
    refused = [stranger.request(*call, headers=bearer(key)).status_code in (401, 403) for call in calls]
    assert refused == [False] * allowed_count + [True] * (len(calls) - allowed_count)


def test_a_key_is_never_stored_or_logged_and_revoking_it_ends_its_session(service, stranger):
    name = unique("key")
    key = service.call("POST", "/v1/keys", {"name": name, "scope": "train"})["key"]
    cookie = stranger.post("/v1/session", json={"key": key}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie
    assert stranger.get("/v1/session").json() == {"name": name, "scope": "train"}
    assert key not in service.http.get("/v1/keys").text + service.logs()
    assert not any(key.encode() in file.read_bytes() for file in service.home.glob("segserve.db*"))
    service.call("DELETE", f"/v1/keys/{name}")
    assert_refused(stranger.get("/v1/jobs"), 401, "revoked")
    assert_refused(stranger.get("/v1/jobs", headers=bearer(key)), 401, "revoked")


def test_a_login_link_works_once(service, stranger):
    token = login_link(Settings(**service.settings), service.url).partition("#token=")[2]
    assert_refused(stranger.get("/v1/jobs", headers=bearer(token)), 401)
    assert stranger.post("/v1/session", json={"token": token}).json() == {"name": "owner", "scope": "admin"}
    assert stranger.get("/v1/keys").is_success
    assert_refused(stranger.post("/v1/session", json={"token": token}), 401, "used already")
    cookies = dict(stranger.cookies)
    stranger.delete("/v1/session")
    stranger.cookies.update(cookies)
    assert_refused(stranger.get("/v1/keys"), 401, "sign in again")


def test_other_sites_are_refused_even_with_a_key(service):
    def get(**headers):
        return service.http.get("/v1/jobs", headers=headers)

    assert_refused(get(host="elsewhere.example"), 403, "SEGSERVE_ALLOWED_HOSTS")
    assert_refused(get(origin="http://elsewhere.example"), 403, "SEGSERVE_CORS_ORIGINS")
    assert_refused(get(origin="http://127.0.0.1:1"), 403)
    assert get(host="localhost:8000").is_success
    assert "access-control-allow-origin" not in get(origin=service.url).raise_for_status().headers
