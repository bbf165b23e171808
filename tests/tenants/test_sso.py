"""Single sign-on between a real server and a real OpenID Connect provider on this machine."""

import html
import re

import httpx2
import oidc_provider_mock
import pytest

PASSWORD = "a long pass phrase"


@pytest.fixture
def provider(initialised, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with oidc_provider_mock.run_server_in_thread() as server:
        url = f"http://127.0.0.1:{server.server_port}"
        initialised.env |= {
            "HOLACACHE_OIDC_ISSUER": url,
            "HOLACACHE_OIDC_CLIENT_ID": "holacache",
            "HOLACACHE_OIDC_CLIENT_SECRET": "s",
        }
        yield url


class Person(httpx2.Client):
    def __init__(self, installation):
        super().__init__(base_url=installation.url, follow_redirects=True, trust_env=False, timeout=60)
        installation.enter_context(self)

    def send_form(self, path, **fields):
        self.get(path)
        return self.post(path, data=fields | {"csrfmiddlewaretoken": self.cookies["holacache_csrf"]})

    def sign_on(self, provider, subject, start="/sign-in", **claims):
        self.put(f"{provider}/users/{subject}", json=claims).raise_for_status()
        link = html.unescape(re.search(r'href="(/sso/start[^"]*)"', self.get(start).text)[1])
        return self.post(self.get(link).url, data={"sub": subject})


def invitation(owner):
    page = owner.send_form("/t/acme/settings/invitations/new", note="n", role="auditor")
    return re.search(r"/join/[\w-]+", page.text)[0]


def test_sso_grants_no_membership_and_takes_no_account_on_an_unverified_address(initialised, provider):
    initialised.serve()
    owner = Person(initialised)
    owner.send_form(initialised.set_up_link(), email="owner@example.com", password=PASSWORD)

    for claims in ({"email_verified": False}, {"email_verified": "false"}, {}):
        impostor = Person(initialised)
        assert "no verified email" in impostor.sign_on(provider, "impostor", email="owner@example.com", **claims).text
        assert impostor.get("/t/acme/").url.path == "/sign-in"
    outsider = Person(initialised)
    assert "belong to no tenant" in outsider.sign_on(provider, "new", email="new@example.com", email_verified=True).text
    assert outsider.get("/t/acme/").status_code == 404
    assert "did not finish" in outsider.get("/sso/callback?code=c&state=s").text

    squatter = Person(initialised)
    assert squatter.send_form(invitation(owner), email="boss@example.com", password=PASSWORD).url.path == "/t/acme/"
    boss = {"email": "Boss@Example.com", "email_verified": True}
    assert Person(initialised).sign_on(provider, "boss", **boss).url.path == "/t/acme/"
    assert squatter.get("/t/acme/").url.path == "/sign-in"
    assert "is wrong" in squatter.send_form("/sign-in", email="boss@example.com", password=PASSWORD).text
    assert "belongs to another person" in Person(initialised).sign_on(provider, "successor", **boss).text

    page = Person(initialised).send_form("/sign-in", email="owner@example.com", password=PASSWORD)
    assert page.url.path == "/t/acme/"
    entries = initialised.owner.get("audit").json()["results"]
    sign_ins = [(each["actor"], each["after"]["method"]) for each in entries if each["action"] == "member.signed_in"]
    assert sign_ins[-2:] == [("user:boss@example.com", "sso"), ("user:owner@example.com", "password")]


@pytest.mark.any_database
def test_with_passwords_off_every_way_in_is_sso(initialised, provider):
    initialised.env["HOLACACHE_PASSWORDS"] = "off"
    initialised.serve()
    owner, guest, link = Person(initialised), Person(initialised), initialised.set_up_link()
    assert 'type="password"' not in owner.get(link).text
    owner.sign_on(provider, "owner", link, email="owner@example.com", email_verified=True)
    assert owner.send_form(link).url.path == "/t/acme/"

    link = invitation(owner)
    guest.cookies.set("holacache_csrf", "a" * 32)
    for path in (
        link,
        "/sign-in",
        "/forgot-password",
        initialised.output("reset-password", "owner@example.com").strip(),
    ):
        assert "Passwords are turned off" in guest.send_form(path, email="owner@example.com", password=PASSWORD).text
    guest = Person(initialised)
    guest.sign_on(provider, "guest", link, email="guest@example.com", email_verified=True)
    assert guest.send_form(link).url.path == "/t/acme/"
