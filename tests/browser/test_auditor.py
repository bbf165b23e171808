from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.browser.steps import click, enter, invited, submit
from tests.diagnostics.dashboard.pages import PAGES
from tests.organisation import SONNET, event, unzipped


def test_an_auditor_answers_the_question_on_one_page_and_can_change_nothing(initialised, open_page):
    initialised.serve()
    terms = {"provider": "anthropic", "max_retention_seconds": 300, "approved_by": "Privacy office"}
    consent = initialised.owner.post("consents", json=terms).json()
    now = datetime.now(UTC)
    calls = [
        event(write=9, time=now.isoformat(), agent=agent, ttl_seconds=ttl, **SONNET)
        for agent, ttl in (("good", 300), ("greedy", 3600))
    ]
    initialised.agent.post("events", json={"events": calls})
    initialised.settled_summary()
    page = invited(enter(open_page(initialised.set_up_link())), open_page, "acme", "auditor")

    click(page, "Compliance")
    submit(page, "Answer", day="2026-01-01")
    expect(page.locator("#matrix")).to_contain_text("No consent had been given")
    submit(page, "Answer", day=now.astimezone().date().isoformat())
    expect(page.get_by_role("heading", level=1)).to_contain_text("1 call went beyond consent on")
    expect(page.locator("#matrix tbody tr")).to_contain_text(["anthropic Up to 5 min Agreed by Privacy office"])
    expect(page.locator("#violations tbody tr")).to_contain_text(["greedy prod claude-sonnet-4-6 anthropic 1 h 1 9"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the evidence").click()
    (initialised.folder / "ledger").write_bytes(unzipped(download.value.path().read_bytes())["ledger.jsonl"])
    assert "Whole" in initialised.output("audit", "verify", "ledger")
    click(page, "Ledger")
    expect(page.locator("main")).to_contain_text("entries verifies")

    before = initialised.owner.get("audit").json()
    token = {"csrfmiddlewaretoken": page.locator("[name=csrfmiddlewaretoken]").input_value()}
    ids = dict.fromkeys(("keys", "consents", "advice", "undo", "alerts", "budgets"), consent["id"])
    ids |= {"members": 1, "invitations": 1}
    for form in (each for each in PAGES if each.form is not None):
        assert "Your role is auditor" in page.request.post(form.url("acme", ids), form=form.form | token).text()
    assert initialised.owner.get("audit").json() == before
