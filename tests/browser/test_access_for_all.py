"""Every page of the demo and of an empty tenant: by axe-core, on a phone, and by keyboard."""

import json
from urllib.parse import urlencode

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from tests.browser.steps import click, enter
from tests.diagnostics.dashboard.pages import SHOWN
from tests.installation import Installation
from tests.organisation import SONNET

SERIOUS = ("serious", "critical")
# The rest of axe's result is large, and slow to bring out of the browser.
FIND_VIOLATIONS = "axe.run({resultTypes: ['violations']}).then(result => result.violations)"
LISTS = [page.route for page in SHOWN if not page.query and page.form is None]
FORMS = [page.route for page in SHOWN if not page.query and page.form and "{id}" not in page.route]


@pytest.fixture(scope="module")
def demo(browser, after_init, tmp_path_factory):
    """The server, and the state of a browser in which its owner is signed in."""
    with Installation(tmp_path_factory.mktemp("demo"), after_init) as installation, browser.new_context() as profile:
        assert json.loads(installation.output("demo", "--json"))["tenant"] == "demo"
        installation.serve()
        page = profile.new_page()
        page.goto(installation.set_up_link())
        enter(page)
        yield installation.url, profile.storage_state()


@pytest.mark.parametrize(("scheme", "width"), [pytest.param("light", 1280, marks=pytest.mark.slow), ("dark", 375)])
def test_no_page_has_a_serious_finding_or_scrolls_sideways(demo, open_page, scheme, width):
    url, state = demo
    page = open_page(
        f"{url}/t/demo/runs?agent=analyst",
        storage_state=state,
        color_scheme=scheme,
        viewport={"width": width, "height": 800},
    )
    paths = [page.locator("tbody a").nth(1).get_attribute("href"), "/sign-in", "/t/demo/?period=7d&all=periods"]
    paths += [f"/t/demo/{route}" for route in (*LISTS, *FORMS, "policy/yaml", "policy/yaml?workspace=prod&revision=8")]
    paths += [f"/t/demo/{route}?{urlencode(SONNET)}" for route in ("policy/why", "models/edit", "models/delete")]
    paths += ["/t/demo/settings/consents/new?provider=openai", "/t/demo/advice/what-if?ttl_seconds=3600"]
    paths += [f"/t/acme/{route}" for route in ("", "models", "runs", "policy", "fleet")]
    findings = {}
    page.add_init_script(AXE_SCRIPT)
    for path in paths:
        assert page.goto(path).ok
        violations = page.evaluate(FIND_VIOLATIONS)
        serious = [(each["id"], each["nodes"][0]["html"]) for each in violations if each["impact"] in SERIOUS]
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            serious.append("it scrolls sideways")
        if serious:
            findings[path] = serious
    assert findings == {}


def test_by_keyboard_alone(demo, open_page):
    def press(words):
        for _ in range(80):
            page.keyboard.press("Tab")
            if words in page.evaluate("document.activeElement.innerText"):
                assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reached {words}")

    url, state = demo
    page = open_page(f"{url}/t/acme/", storage_state=state)
    press("acme")
    with page.expect_navigation():
        press("demo")
    with page.expect_navigation():
        press("Instructions changed")
    expect(page.locator("#by_agent tbody tr")).to_contain_text(["scheduler", "faq"])
    expect(page.locator("#by_agent tbody tr")).to_have_count(2)
    with page.expect_navigation():
        press("Models")
    press("Set caching")
    expect(page.get_by_label("Mode", exact=True)).to_be_focused()
    page.keyboard.type("Off")
    with page.expect_navigation():
        press("Save")
    expect(page.locator(".model").first).to_contain_text("Not caching")


@pytest.mark.parametrize("width", [360, 900, 1280])
def test_the_overview_leads_with_figures_that_do_not_wrap(demo, open_page, width):
    url, state = demo
    page = open_page(f"{url}/t/demo/?period=all", storage_state=state, viewport={"width": width, "height": 800})
    tops = [page.locator(part).bounding_box()["y"] for part in (".figures", "#chart", ".attention")]
    assert tops == sorted(tops)
    expect(page.locator(".attention li:visible")).to_have_count(3)
    heights = page.locator(".figures b").evaluate_all("all => all.map(each => each.offsetHeight)")
    assert len(set(heights)) == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_filters_follow_the_user_and_a_whole_row_leads_to_a_runs_breaks(demo, open_page):
    url, state = demo
    page = open_page(f"{url}/t/demo/?period=90d", storage_state=state)
    with page.expect_navigation():
        page.get_by_label("Agent", exact=True).select_option("analyst")
    for link in ("Advice", "What if?", "Runs"):
        click(page, link)
        expect(page.get_by_label("Agent", exact=True)).to_have_value("analyst")
        expect(page.locator(".tabs [aria-current]")).to_have_text("90 days")
    with page.expect_navigation():
        page.locator("tbody tr").nth(1).get_by_text("analyst", exact=True).click()
    page.get_by_role("navigation", name="Breaks").get_by_role("link").first.click()
    expect(page.locator("li:target")).to_contain_text("The prefix broke")


def test_a_form_that_cannot_be_fetched_says_so(demo, browser):
    url, state = demo
    with browser.new_context(storage_state=state) as profile:
        page = profile.new_page()
        page.goto(f"{url}/t/demo/models")
        profile.set_offline(True)
        page.get_by_role("link", name="Set caching").first.click()
        expect(page.get_by_role("alert")).to_contain_text("could not be loaded")
