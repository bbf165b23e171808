import re

import pytest

from tenants.policy.sharing import SHARING_CHOICES
from tests.organisation import SONNET, event

EDIT_SONNET = "models/edit?provider=anthropic&model=claude-sonnet-4-6"


@pytest.fixture
def admin(acme):
    return acme.member("admin")


def document(acme, path="policy"):
    return acme.owner.get(path)


def test_a_cards_form_edits_that_model_alone(acme, admin):
    given = {"defaults": {"mode": "automatic"}, "agents": {"mira": {"ambient": True}}}
    revision = acme.owner.put("workspaces/prod/policy", given)["revision"]
    ttls = re.search(r'name="ttl_seconds".*?</select>', admin.get(f"{EDIT_SONNET}&workspace=prod").text, re.S)[0]
    assert re.findall(r'value="(\d+)"', ttls) == ["300", "3600"]
    fields = {"mode": "expert", "breakpoints": "tools system,", "ttl_seconds": 3600, "expected_reuses": 0}
    admin.submit(f"{EDIT_SONNET}&workspace=prod", based_on=revision, **fields)
    settings = fields | {"breakpoints": ["tools", "system"]}
    assert document(acme, "workspaces/prod/policy") == given | {"models": {"anthropic/claude-sonnet-4-6": settings}}


def test_a_form_names_the_field_that_is_wrong(acme, admin):
    page = admin.submit("policy/edit", based_on=0, mode="expert", breakpoints="everything")
    assert "Breakpoints must" in page
    assert document(acme) == {}


def test_no_form_overwrites_another_admins_edit(acme, admin):
    theirs = {"defaults": {"mode": "disabled"}}
    revision = acme.owner.put("policy", theirs)["revision"]
    assert "Someone else changed" in admin.submit("policy/edit", based_on=0, mode="automatic")
    page = admin.submit("policy/yaml", based_on=0, text="defaults: {mode: automatic}", step="save")
    assert "Someone else saved" in page
    assert "- mode: disabled + mode: automatic" in page
    assert document(acme) == theirs
    assert "+ mode: disabled" in admin.submit("policy/yaml", based_on=0, reviewed=revision, text="{}", step="edit")
    assert "Someone else saved" in admin.submit("policy/yaml", based_on=0, text="{}", step="review")
    admin.submit("policy/yaml", based_on=0, reviewed=revision, text="defaults: {mode: automatic}", step="save")
    assert document(acme) == {"defaults": {"mode": "automatic"}}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("defaults:\n  mode: automatic\n  sharing: all\n", "Line 3 : defaults.sharing must be"),
        ("defaults: {}\n\ndefaults: {}\n", "Line 3 : defaults is given twice"),
        ("defaults:\n\tmode: off\n", "Line 2 : This is not valid YAML"),
        ("a: &a [1]\nb: [*a, *a]\n", "Line 2 : This is not valid YAML: a policy takes no aliases"),
        ('\ndefaults: {mode: "\\U99999999"}', "Line 2 : This is not valid YAML: an escape"),
        ("defaults: {}\n---\nlocked: []", "expected a single document"),
        ("[" * 5000, "nested too deeply"),
        ("\n\ndefault: {}", "Line 3 :"),
    ],
)
def test_yaml_errors_come_at_their_line_and_keep_the_text(acme, admin, text, error):
    response = admin.post("policy/yaml", {"text": text, "based_on": 0, "step": "save"})
    assert response.context["text"] == text
    assert error in admin.submit("policy/yaml", text=text, based_on=0, step="save")
    assert document(acme) == {}


def test_yaml_means_what_people_mean_and_is_reviewed_before_it_is_saved(acme, admin):
    fields = {
        "text": "\ufeffdefaults:\r\n  mode: off\r\n  ttl_seconds: 5m\r\nagents: {no: {ambient: yes}}",
        "based_on": 0,
    }
    assert "+ ttl_seconds: 300" in admin.submit("policy/yaml", **fields, step="review")
    assert document(acme) == {}
    admin.submit("policy/yaml", **fields, step="save")
    assert document(acme) == {"defaults": {"mode": "off", "ttl_seconds": 300}, "agents": {"no": {"ambient": True}}}


def test_a_rollback_is_a_new_revision(acme, admin):
    first, _ = (acme.owner.put("policy", {"defaults": {"mode": mode}})["revision"] for mode in ("off", "automatic"))
    review = admin.get("policy/yaml", {"revision": first}).context
    admin.submit("policy/yaml", text=review["text"], based_on=review["based_on"], step="save")
    revisions = acme.owner.all_of("policy/revisions")
    assert [each["document"]["defaults"]["mode"] for each in revisions] == ["off", "automatic", "off"]
    assert revisions[-1]["actor"] == "user:admin@acme.example"


def test_why_names_each_layer_and_the_gate(acme, admin):
    acme.owner.put("policy", {"defaults": {"mode": "automatic"}})
    acme.owner.put("workspaces/prod/policy", {"agents": {"mira": {"seats": {"chat": {"ttl_seconds": 3600}}}}})
    acme.consent(max_retention_seconds=300)
    page = admin.read("policy/why", agent="mira", seat="chat", **SONNET)
    assert "Stopped at the gate “retention”" in page
    assert "mode automatic Tenant defaults" in page
    assert "ttl_seconds 1 h Workspace agents.mira.seats.chat" in page
    assert "These calls are cached" in admin.read("policy/why", agent="mira", **SONNET)


def suggests_sharing(admin, **query):
    return '<option value="true" selected>' in admin.get("policy/edit", query).text


@pytest.mark.any_database
def test_a_first_policy_makes_sharing_a_choice(acme, admin):
    for page in ("", "policy/edit", "policy/yaml"):
        words = admin.read(page, workspace="prod")
        assert all(choice.effect in words for choice in SHARING_CHOICES)
    assert suggests_sharing(admin, workspace="prod")
    assert not suggests_sharing(admin, workspace="prod", agent="mira")

    acme.owner.put("policy", {"defaults": {"mode": "automatic"}})
    assert "Choose sharing" in admin.read("")
    assert suggests_sharing(admin, workspace="prod")
    acme.owner.put("workspaces/prod/policy", {"defaults": {"sharing": "session"}})
    assert "Choose sharing" not in admin.read("")
    assert not suggests_sharing(admin)


@pytest.mark.any_database
def test_a_policy_in_use_keeps_its_sharing(acme, admin):
    acme.report(event(**SONNET))
    assert suggests_sharing(admin)
    acme.owner.put("policy", {"defaults": {"mode": "automatic"}})
    assert not suggests_sharing(admin)
    assert not suggests_sharing(admin, workspace="prod")
    assert (acme.decide()["sharing"], acme.decide()["share_instructions"]) == ("session", False)


def test_a_revision_names_the_key_that_saved_it_as_the_history_does(acme, admin):
    revision = acme.key("admin", name="Deploys").put("policy", {"defaults": {"mode": "off"}})["revision"]
    assert "the key “Deploys”" in admin.read("policy")
    assert "by the key “Deploys”" in admin.read("policy/revision", revision=revision)
