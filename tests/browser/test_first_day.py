"""From the first link to the first figures, on a real server."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.browser.steps import PASSWORD, click, enter, invited, submit
from tests.client.fakes.provider import Provider


def snippet(page, name):
    return page.locator(".snippet", has=page.get_by_role("heading", name=name)).locator("pre").inner_text()


def test_from_the_first_link_to_the_first_figures(installation, open_page):
    installation.serve()
    page = enter(open_page(installation.set_up_link(), timezone_id="Asia/Tokyo"))
    submit(page, "Create", tenant="acme")
    expect(page.get_by_text("To do")).to_have_count(2)
    click(page, "Give consent")
    submit(page, "Continue", provider="Anthropic")
    expect(page.get_by_role("link", name="Read anthropic's caching policy")).to_be_visible()
    submit(page, "Give consent", max_retention_seconds="3600")
    click(page, "Set the mode")
    submit(page, "Save", mode="automatic")
    expect(page.get_by_text("Done", exact=True)).to_have_count(2)
    click(page, "Create a key")
    submit(page, "Create", name="First")
    key, python = snippet(page, "Key"), snippet(page, "Python")
    click(page, "Done")
    assert key not in page.content()
    agent = installation.client(key, f"{installation.url}/api/v1")
    question = {"provider": "anthropic", "model": "claude-sonnet-4-6"}
    decision = agent.get("decision", params=question).json()
    assert (decision["emit_markers"], decision["share_instructions"]) == (True, True)

    subprocess.run(["bash", "-c", snippet(page, "curl")], env=installation.env | {"HOLACACHE_KEY": key}, check=True)
    # 9,000 tokens, read at $0.30 and not $3 a million.
    expect(page.get_by_role("heading", level=1)).to_contain_text("of input came from the cache")
    expect(page.get_by_text("saved an estimated $0.02 in the last 30 days, 81%")).to_be_visible()
    expect(page.locator(".figures a", has_text="Net savings").locator("b")).to_have_attribute("title", "0.0243")
    expect(page.locator("#chart canvas")).to_be_visible()
    expect(page.locator("footer")).to_contain_text("Asia/Tokyo")
    click(page, "my-agent")
    assert page.url.endswith("?agent=my-agent")

    with Provider() as provider:
        names = {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "test", "HOLACACHE_STATE_DIR": "state"}
        subprocess.run(
            [sys.executable, "-c", python], env=installation.env | names, cwd=installation.folder, check=True
        )
    expect_calls(page, "3 calls · 2 hit")

    click(page, "Models")
    page.get_by_role("link", name="Set caching").click()
    submit(page, "Save", mode="expert", breakpoints="tools, system", ttl_seconds="3600")
    expect(page.locator(".model")).to_contain_text("Expert, 1 h")
    assert agent.get("decision", params=question).json()["breakpoints"] == ["tools", "system"]

    click(page, "Policy")
    click(page, "Edit as YAML")
    submit(page, "Review the change", text="defaults:\n  mode: always\n")
    assert page.evaluate("getSelection().toString()") == "  mode: always"
    submit(page, "Review the change", text="defaults:\n  mode: off\n")
    expect(page.locator(".added").last).to_contain_text("off")
    submit(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved as revision")


def expect_calls(page, words):
    for _ in range(100):
        page.reload()
        if words in page.locator(".card-foot").inner_text():
            return
        page.wait_for_timeout(200)
    raise AssertionError(f"the page never showed {words}")


@pytest.mark.slow
def test_each_role_is_offered_what_it_may_do(initialised, open_page):
    initialised.serve()
    owner = enter(open_page(initialised.set_up_link()))
    pages = {role: invited(owner, open_page, "acme", role) for role in ("viewer", "auditor", "admin")}
    offered = {}
    for role, page in (pages | {"owner": owner}).items():
        click(page, "Settings")
        tabs = page.get_by_role("navigation", name="Settings").get_by_role("link").all_inner_texts()
        buttons = []
        for tab in tabs:
            click(page, tab)
            buttons += page.locator("main .button").all_inner_texts()
        offered[role] = ("Keys" in tabs, "Give consent" in buttons, "Invite someone" in buttons)
    assert offered == {
        "viewer": (False, False, False),
        "auditor": (True, False, False),
        "admin": (True, True, False),
        "owner": (True, True, True),
    }

    page = open_page(initialised.output("reset-password", "viewer@example.com").strip())
    submit(page, "Save", new_password1=PASSWORD * 2, new_password2=PASSWORD * 2)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Three steps")
