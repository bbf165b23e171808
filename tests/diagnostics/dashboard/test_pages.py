"""What holds for every page."""

import re

import pytest
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tenants.models import Invitation, LedgerEntry, Member
from tests.diagnostics.dashboard.pages import DOORWAYS, M1, PAGES, READ, SHOWN, table
from tests.furniture import furnish_loop
from tests.organisation import M1_PRICE, Organisation, Visitor, event

every_page = pytest.mark.parametrize("page", PAGES, ids=[page.route or "overview" for page in PAGES])
MARKUP = "\"'></title></textarea><img src=x onerror=alert(1)>"


def furnish(organisation, name="spare", number=1, with_advice=True):
    """One row in each list, and the ids of those that pages name."""
    owner = organisation.owner
    owner.put("policy", {"agents": {f"a{each}": {"defaults": {"mode": "automatic"}} for each in range(number)}})
    agent = organisation.agent if number == 1 else organisation.new_workspace(f"w{number}")
    labels = {"agent": f"a{number}", "seat": f"s{number}", "model": f"m{number}", "session": "s"}
    for sender, run in ((organisation.agent, "r-1"), (agent, f"r-{number}")):
        organisation.report(event(write=9, run=run, **labels), event(400, write=9, run=run, **labels), through=sender)
    owner.post("models", M1 | {"caching": "none", "model": f"m{number}"})
    owner.post("prices", M1_PRICE | {"model": f"m{number}"})
    organisation.member("owner", f"{number}@{organisation.slug}.example").submit(
        "settings/invitations/new", note=name, role="viewer"
    )
    organisation.member("viewer", f"<{name}{number}>@{organisation.slug}.example")
    ids = furnish_loop(organisation, number) if with_advice else {}
    consent = organisation.consent(approved_by=name, notice_version=name)
    organisation.run_job()
    with organisation.scope():
        return ids | {
            "keys": owner.post("keys", {"name": name, "role": "viewer"})["id"],
            "consents": consent["id"],
            "members": Member.objects.latest("id").id,
            "invitations": Invitation.objects.latest("id").id,
        }


def entries(organisation):
    with organisation.scope():
        return LedgerEntry.objects.count()


def submit(organisation, visitor, url, form):
    """The status, and whether anything was changed."""
    with transaction.atomic():
        before = entries(organisation)
        status = visitor.post(url, form).status_code
        has_changed = entries(organisation) != before
        transaction.set_rollback(True)
    return status, has_changed


@pytest.fixture(scope="class")
def furnished(class_db):
    acme, stranger = Organisation("acme"), Organisation("stranger")
    return acme, stranger, furnish(acme, with_advice=False)


@pytest.mark.django_db
@pytest.mark.any_database
class TestEveryPage:
    @every_page
    def test_who_may_open_a_page(self, furnished, page):
        acme, stranger, ids = furnished
        if any(part in page.route for part in ("advice", "alerts", "budgets")):
            ids = ids | furnish_loop(acme)
        url, outsider = page.url("acme", ids), stranger.member("owner")
        visitors = {role: acme.member(role) for role in READ.split()} | {"outsider": outsider, "nobody": Client()}
        visitors["key"] = Client(headers={"Authorization": f"Bearer {acme.owner.key}"})
        refusals = {role: 403 for role in READ.split() if role not in page.allowed}
        refusals |= {"outsider": 404, "nobody": 302, "key": 302}

        for who, visitor in visitors.items():
            response = visitor.get(url)
            assert response.status_code == refusals.get(who, 200), who
            assert "default-src 'none'" in response["Content-Security-Policy"]
            if page.form is not None:
                status, has_changed = submit(acme, visitor, url, page.form)
                expected = [refusals[who]] if who in refusals else [200, 302]
                assert status in expected, who
                assert has_changed == (who not in refusals and page.is_recorded), who

        assert outsider.get(page.url("nobody", ids)).status_code == 404
        if "{id}" in page.route:
            assert outsider.get(page.url("stranger", ids)).status_code == 404
            assert submit(acme, outsider, page.url("stranger", ids), page.form) == (404, False)


def test_every_form_needs_its_csrf_token(acme):
    ids, owner = furnish(acme), acme.member("owner", enforce_csrf_checks=True)
    for page in (page for page in PAGES if page.form is not None):
        url = page.url("acme", ids)
        token = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', owner.get(url).text)[-1]
        assert submit(acme, owner, url, page.form) == (403, False), page.route
        assert submit(acme, owner, url, page.form | {"csrfmiddlewaretoken": token})[0] in (200, 302)
    for route in (route for route, methods in DOORWAYS.items() if "POST" in methods):
        assert "came from another site" in owner.post(route.format(token="t", uidb64="u")).text


def test_markup_in_names_stays_text(acme):
    ids = furnish(acme, MARKUP)
    owner = acme.member("owner", f"{MARKUP}@acme.example")
    owner.submit("policy/yaml", text="{}", based_on="2", step="save")
    typed = dict.fromkeys(
        ["agent", "seat", "target", "provider", "name", "all", "plot", "next", "text", "note"], MARKUP
    )
    for page in SHOWN:
        url = page.url("acme", ids)
        responses = [owner.get(url), owner.get(url.partition("?")[0], page.query | typed)]
        if page.form is not None:
            with transaction.atomic():
                responses.append(owner.post(url, page.form | typed, follow=True))
                transaction.set_rollback(True)
        assert "&lt;img src=x" in responses[0].text
        assert not any("<img src=x" in response.text for response in responses if not response.streaming), page.route


@pytest.mark.slow
def test_the_number_of_queries_does_not_grow_with_the_rows(acme):
    def counts():
        found = {}
        for page in SHOWN:
            with CaptureQueriesContext(connection) as queries:
                assert owner.get(page.url("acme", ids)).status_code == 200
            found[page.route] = len(queries)
        return found

    ids, owner = furnish(acme), acme.member("owner")
    owner.read("")
    with_one = counts()
    for number in range(2, 6):
        furnish(acme, number=number)
    acme.report(*(event(model=f"m{number}") for number in range(2, 6)))
    acme.run_job()
    assert counts() == with_one


@pytest.mark.parametrize("name", ["=HYPERLINK(1)", "+1", "-1", "@SUM(1)", "\uff1d1"])
def test_a_csv_holds_no_formula(acme, name):
    acme.owner.post("keys", {"name": name, "role": "viewer"})
    rows = table(acme.member("owner").get("settings/keys", {"csv": "keys"}))
    assert rows[0]["Name"] == f"'{name}"


def test_every_table_downloads_with_exact_figures(acme):
    ids, owner = furnish(acme), acme.member("owner")
    for page in SHOWN:
        url = page.url("acme", ids)
        text = owner.get(url).text
        links = re.findall(r'href="\?[^"]*csv=(\w+)', text)
        assert len(links) >= text.count("<table")
        assert all(table(owner.get(f"{url}&csv={name}")) for name in links)
    saved = acme.summary()["savings_usd"]
    assert saved.startswith("-")
    (row,) = table(owner.get("", {"csv": "by_agent"}))
    assert [row[name] for name in ("Agent", "Calls", "Cached", "Saved")] == ["a1", "11", "0.0", saved]
    parts = [row[name] for name in ("Cost", "Cost of input", "Cost of output", "Estimated cost")]
    assert parts == [acme.summary()[f"{part}cost_usd"] for part in ("", "input_", "output_", "estimated_")]


def test_a_removed_member_is_out_at_once(acme):
    owner, viewer = acme.member("owner"), acme.member("viewer")
    second_browser = Visitor(viewer.user, "acme")
    with acme.scope():
        owner.submit(f"settings/members/{Member.objects.get(role='viewer').id}", role="none")
    assert [each.get("", follow=True).request["PATH_INFO"] for each in (viewer, second_browser)] == ["/sign-in"] * 2
