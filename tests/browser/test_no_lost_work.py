"""What a real browser does to a form: Back, a double click, a reload. And mail, through a real SMTP server."""

import re
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from playwright.sync_api import expect

from tests.browser.steps import PASSWORD, click, enter, submit
from tests.installation import Installation, free_port
from tests.waiting import eventually


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def body_with(self, subject):
        return eventually(lambda: next((mail.get_content() for mail in self if subject in mail["Subject"]), None))


@pytest.fixture(scope="module")
def inbox():
    mails = Inbox()
    smtp = Controller(mails, hostname="127.0.0.1", port=free_port())
    smtp.start()
    mails.port = smtp.port
    yield mails
    smtp.stop()


@pytest.fixture(scope="module")
def server(browser, inbox, after_init, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("forms"), after_init) as installation, browser.new_context() as profile:
        mail = {"HOLACACHE_EMAIL_URL": f"smtp://127.0.0.1:{inbox.port}", "HOLACACHE_PUBLIC_URL": installation.url}
        installation.env |= mail
        installation.serve()
        page = profile.new_page()
        page.goto(installation.set_up_link())
        enter(page)
        yield installation


@pytest.fixture
def ann(server, open_page):
    return enter(open_page(f"{server.url}/sign-in"))


def test_back_does_not_undo_anothers_change(server, ann):
    for reuses, path in ((7, "policy/edit"), (8, "policy/yaml")):
        ann.goto(f"/t/acme/{path}")
        if path == "policy/edit":
            ann.get_by_label("Mode", exact=True).select_option("disabled")
        else:
            ann.get_by_label("Policy").fill("defaults: {mode: disabled}")
        bobs = {"defaults": {"expected_reuses": reuses}}
        server.owner.put("policy", json=bobs)
        click(ann, "Fleet")
        ann.go_back()
        if path == "policy/edit":
            expect(ann.get_by_label("Mode", exact=True)).to_have_value("disabled")
        click(ann, "Save" if path == "policy/edit" else "Review the change", "button")
        expect(ann.locator("main")).to_contain_text("Someone else")
        expect(ann.locator(".diff")).to_contain_text(f"expected_reuses: {reuses}")
        assert server.owner.get("policy").json() == bobs


def test_text_survives_signing_in_again(ann):
    ann.goto("/t/acme/policy/yaml")
    ann.context.clear_cookies(name=re.compile("session"))
    submit(ann, "Review the change", text="defaults: {expected_reuses: 41}")
    enter(ann)
    expect(ann.get_by_label("Policy")).to_have_value("defaults: {expected_reuses: 41}")


def test_a_double_click_and_a_reload_make_one_key_and_show_it(server, ann):
    ann.goto("/t/acme/settings/keys/new")
    ann.get_by_label("Name").fill("Twice")
    ann.get_by_role("button", name="Create").dblclick()
    expect(ann.locator("pre").first).to_contain_text("hck_")
    ann.reload()
    expect(ann.get_by_role("status")).to_contain_text("made no second one")
    assert [key["name"] for key in server.owner.get("keys").json()["results"]].count("Twice") == 1


def test_an_alert_and_a_reset_arrive_by_mail_and_the_reset_ends_a_lockout(server, inbox, ann, browser):
    ann.goto("/t/acme/settings/alerts/new")
    submit(ann, "Add", kind="email", address="alerts@example.com")
    ann.goto("/t/acme/settings/alerts")
    click(ann, "Test")
    submit(ann, "Send")
    assert "This is a test" in inbox.body_with("[holacache]")

    # A profile of its own, since the browser logs the lockout's status as an error.
    with browser.new_context(base_url=server.url) as profile:
        page = profile.new_page()
        page.goto("/sign-in")
        for _ in range(6):
            submit(page, "Sign in", email="owner@example.com", password="a wrong guess")
        expect(page.get_by_role("alert")).to_contain_text("Too many attempts")
        click(page, "Forgot your password?")
        submit(page, "Email me a link", email="owner@example.com")
        page.goto(re.search(r"http\S+", inbox.body_with("password"))[0])
        submit(page, "Save", new_password1=PASSWORD, new_password2=PASSWORD)
        profile.clear_cookies()
        page.goto("/sign-in")
        assert "/t/acme/" in enter(page).url
