import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)

# The first is the same engine without the desktop around it, which makes it much cheaper to run.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser")
# Playwright's routes could block other hosts too, but they turn off the browser's cache.
ONLY_THIS_MACHINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
# No page stays open for long enough to repay V8's optimising compilers, or the growing of a small heap.
SHORT_LIVED_PAGES = "--js-flags=--no-maglev --no-turbofan --min-semi-space-size=32"


# Not for the session: while Playwright runs, so does an event loop, which Django's database calls refuse.
@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not path:
        pytest.skip("there is no Chromium on the PATH: apt-get install chromium-headless-shell")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[ONLY_THIS_MACHINE, SHORT_LIVED_PAGES])


@pytest.fixture
def open_page(browser):
    """Opens a URL in a new profile. Any console error, or request to another origin, fails the test."""
    problems = []
    with ExitStack() as profiles:

        def visit(url, **options):
            origin = "/".join(url.split("/")[:3])

            def note_if_foreign(request):
                if not request.url.startswith(f"{origin}/"):
                    problems.append(request.url)

            profile = profiles.enter_context(browser.new_context(base_url=origin, **options))
            profile.on("console", lambda message: message.type == "error" and problems.append(message.text))
            profile.on("weberror", lambda error: problems.append(str(error.error)))
            profile.on("request", note_if_foreign)
            page = profile.new_page()
            page.goto(url)
            return page

        yield visit
    assert problems == []
