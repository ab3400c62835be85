"""The console in Chromium, used as a person would."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from segserve.launcher import login_link
from segserve.settings import Settings
from tests.console.conftest import OFFLINE
from tests.console.steps import press
from tests.services import Service, wait_for

_SETTLED = """() => [...document.querySelectorAll(".loading, img")].every(
    (one) => one.complete || !one.checkVisibility() || one.getBoundingClientRect().top > innerHeight)"""


class Console:
    def __init__(self, page: Page, url: str) -> None:
        self._page, self._url = page, url

    def visit(self, address: str, shown: str = "h1") -> None:
        self._page.goto(f"{self._url}/#/{address}")
        self._page.wait_for_selector(f"main {shown}", state="attached")
        wait_for(lambda: self._page.evaluate(_SETTLED), timeout=20)

    def leave(self) -> None:
        """An open page keeps asking for news, which would slow whatever is timed next."""
        self._page.goto("about:blank")

    def scan(self, folder: str, name: str) -> None:
        self.visit("datasets")
        press(self._page, "Add dataset")
        press(self._page, f"{folder}/")
        self._field("name").fill(name)
        press(self._page, "Add and scan")
        self._page.wait_for_selector(".gallery img", state="attached")

    def start_training(self, dataset: str, recipe: dict[str, Any], **fields: Any) -> None:
        self.visit(f"datasets/{dataset}", ".gallery")
        press(self._page, "Train a model")
        self._page.get_by_text("More options").click()
        for name, value in (fields | {"overrides": json.dumps(recipe)}).items():
            self._field(name).fill(str(value))
        press(self._page, "Start training")

    def start_evaluation(self, model: str, dataset: str) -> None:
        self.visit(f"models/{model}", ".stats")
        press(self._page, "Score on…")
        self._field("dataset").select_option(dataset)
        self._field("split").select_option("all")
        press(self._page, "Score")

    def await_success(self) -> None:
        self._page.locator(".heading .badge", has_text="succeeded").wait_for()

    def download(self, model: str, format: str) -> None:
        self.visit(f"models/{model}", ".stats")
        press(self._page, "Download")
        with self._page.expect_download() as download:
            self._page.locator(f"dialog a[href$={format}]").click()
        download.value.path()

    def segment(self, photo: Path) -> None:
        self._page.locator("input[type=file]").set_input_files(photo)
        self._page.wait_for_selector(".viewer path", state="attached")

    def _field(self, name: str) -> Any:
        return self._page.locator(f"dialog [name={name}]")


@contextmanager
def open_console(service: Service) -> Iterator[Console]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        page.set_default_timeout(120_000)
        page.goto(login_link(Settings(**service.settings), service.url))
        page.get_by_role("heading", name="Datasets").first.wait_for()
        yield Console(page, service.url)
