import pytest
from playwright.sync_api import expect, sync_playwright

from segserve.launcher import login_link
from segserve.settings import Settings
from tests.programs import require_program

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


# Not for the whole session: Playwright keeps an event loop running, which asyncio.run would refuse.
@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium", "chromium-browser", "google-chrome", package="chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def faults():
    """What the browser complained of, or asked of another host. A test takes out those that it expects."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def signed_out(browser, embedded, faults):
    with browser.new_context(base_url=embedded.url) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: embedded.url in request.url or faults.append(request.url))
        yield page


@pytest.fixture
def link(embedded):
    return login_link(Settings(**embedded.settings), embedded.url)


@pytest.fixture
def page(signed_out, link):
    signed_out.goto(link)
    expect(signed_out.get_by_role("heading", name="Datasets")).to_be_visible()
    return signed_out
