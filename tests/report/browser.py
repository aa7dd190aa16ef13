import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.conftest import needs


@contextmanager
def opened(file):
    """The page in a real Chromium. A script's error fails the test."""
    names = ("chromium", "chromium-browser", "google-chrome")
    chromium = next(filter(None, map(shutil.which, names)), None)
    needs(chromium, "there is no Chromium on PATH")
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(file.as_uri())
        yield page
    assert errors == []
