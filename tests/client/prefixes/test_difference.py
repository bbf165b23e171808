"""`first_difference`, `assert_same_prefix` and `holacache-agent diff`."""

import copy
import json

import pytest

from holacache_client import Difference, assert_same_prefix, first_difference, restricted
from holacache_client.cli import main
from tests.client.conversations import CLAUDE, Conversation, marker, text
from tests.client.routes import DIALECTS, ROUTES

SYSTEM = "Be brief.\nIt is 09:00.\n"
STEPS = [("user", "One."), ("tools", ["Found."]), ("reply", "Two."), ("user", "Three.")]
PARAMETERS = {"converse": "additionalModelRequestFields", "gemini": "toolConfig"}
every_dialect = pytest.mark.parametrize("name", DIALECTS)


def body(name="anthropic", **changes):
    route = ROUTES[name]
    return Conversation(**{"system": SYSTEM, "steps": STEPS} | changes).request(route.api, route.model)


def found(name, after):
    return first_difference(ROUTES[name].provider, body(name), after)


def with_schema(name, schema):
    if name == "gemini":
        given = body(name)
        given["tools"][0]["functionDeclarations"][0]["parameters"] = json.loads(schema)
        return given
    given = json.dumps(body(name))
    return json.loads(given.replace('{"type": "object", "properties": {"query": {"type": "string"}}}', schema, 1))


@every_dialect
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"tools": ["fig", "pear"]}, None),
        ({"steps": [*STEPS, ("reply", "Four."), ("user", "Five.")]}, None),
        ({"steps": [*STEPS[:3], ("user", "Another question.")]}, None),
        ({"system": SYSTEM.replace("09:00", "09:01")}, Difference("instructions", "system", None, 2, 11)),
        ({"system": SYSTEM + "More."}, Difference("instructions", "system", None, 3, 1)),
        ({"system": ""}, Difference("instructions", "system")),
        ({"tools": ["pear"]}, Difference("tools", "tools", "fig")),
        ({"tools": ["pear", "kiwi", "fig"], "system": "New."}, Difference("tools", "tools", "kiwi")),
        ({"description": "Finds it."}, Difference("tools", "tools", "fig")),
        ({"steps": [("user", "Once."), *STEPS[1:]]}, Difference("history", "turn.0", None, 1, 3)),
        ({"steps": STEPS[:1]}, Difference("history", "turn.1")),
    ],
)
def test_the_prompt(name, changes, expected):
    assert found(name, body(name, **changes)) == expected


@every_dialect
def test_the_model_and_the_parameters(name):
    field = "modelId" if name == "converse" else "model"
    assert found(name, body(name) | {field: "another"}) == Difference("model")
    assert found(name, body(name) | {PARAMETERS.get(name, "tool_choice"): {"type": "any"}}) == Difference("parameters")
    assert found(name, body(name) | {"temperature": 0}) is None


@every_dialect
def test_key_order_counts_only_where_the_client_keeps_it(name):
    def differ(before, after):
        return first_difference(ROUTES[name].provider, with_schema(name, before), with_schema(name, after))

    pear = Difference("tools", "tools", "pear")
    assert differ('{"type": "object", "title": "T"}', '{"title": "T", "type": "object"}') is None
    assert differ('{"properties": {"a": {}, "b": {}}}', '{"properties": {"b": {}, "a": {}}}') == pear
    assert differ('{"default": {"a": 1, "b": 2}}', '{"default": {"b": 2, "a": 1}}') == pear
    assert differ('{"default": 1}', '{"default": true}') == pear


def test_key_order_in_the_history_counts_only_in_the_users_data():
    before, after = body(), body()
    after["messages"][0] = dict(reversed(after["messages"][0].items()))
    assert first_difference("anthropic", before, after) is None
    before["messages"][1]["content"][0]["input"] = {"a": 1, "b": 2}
    after["messages"][1]["content"][0]["input"] = {"b": 2, "a": 1}
    assert first_difference("anthropic", before, after) == Difference("history", "turn.1")


def test_markers_and_spelling_are_no_difference():
    after = body() | {"system": [text(SYSTEM, **marker("1h"))]} | marker()
    after["messages"][0]["content"] = [text("One.", **marker())]
    after["tools"][0] |= marker()
    given = copy.deepcopy(after)
    assert (found("anthropic", after), after) == (None, given)
    after = body("converse")
    after["system"].append({"cachePoint": {"type": "default"}})
    assert found("converse", after) is None


@every_dialect
def test_a_clock_in_the_current_turn_may_be_dropped_from_the_history(name):
    before = body(name, steps=[("user", "It is 09:00. One.")])
    assert first_difference(ROUTES[name].provider, before, body(name)) is None


@pytest.mark.parametrize(("on_block", "on_request"), [(marker(), {}), ({}, marker())])
def test_a_current_turn_that_the_caller_cached_is_compared_once_it_is_history(on_block, on_request):
    def differ(steps):
        before = body() | {"messages": [{"role": "user", "content": [text("One.", **on_block)]}]} | on_request
        return first_difference("anthropic", before, body(steps=steps))

    assert differ(STEPS) is None
    assert differ([("user", "Once.")]) is None
    assert differ([("user", "Once."), *STEPS[2:]]) == Difference("history", "turn.0", None, 1, 3)


def test_a_marker_in_the_middle_of_the_current_turn_shows_what_must_stay():
    def asking(document, question):
        return body() | {"messages": [{"role": "user", "content": [text(document, **marker()), question]}]}

    before = asking("Terms 1", text("Why?", **marker()))
    assert first_difference("anthropic", before, asking("Terms 1", text("How?"))) is None
    changed = asking("Terms 2", text("Why?"))
    assert first_difference("anthropic", before, changed) == Difference("history", "turn.0", None, 1, 7)


def test_blocks_of_instructions():
    before = body() | {"system": [text("a"), text("b"), text("c")]}
    changed = body() | {"system": [text("a"), text("B"), text("c")]}
    added = body() | {"system": [*before["system"], text("d")]}
    assert first_difference("anthropic", before, changed) == Difference("instructions", "system.1", None, 1, 1)
    assert first_difference("anthropic", before, added) == Difference("instructions", "system")


def test_stored_conversations():
    later = body("responses", steps=[("user", "Next.")]) | {"previous_response_id": "resp_1"}
    assert found("responses", later) is None
    assert found("responses", later | {"instructions": "New."}).reason == "instructions"
    before, after = ({"contents": [], "tools": [{"googleSearch": {}}], "cachedContent": name} for name in "ab")
    assert first_difference("google", before, after) == Difference("history")


def test_marked_data_ends_the_prefix_and_is_never_shown():
    before, after = (body() | {"system": [text("a"), restricted(text(f"Salary {n}"))]} for n in (81500, 92000))
    assert first_difference("anthropic", before, after) is None
    with pytest.raises(AssertionError, match="not shown") as failure:
        assert_same_prefix("anthropic", body() | {"system": [text("a"), text("Nothing")]}, after)
    assert "92000" not in str(failure.value)


def test_the_assertion_shows_both_sides():
    with pytest.raises(AssertionError) as failure:
        assert_same_prefix("anthropic", body(), body(system=SYSTEM.replace("00.", "00. ")))
    assert str(failure.value).splitlines() == [
        "Instructions changed (instructions): system, text, line 2, column 13",
        r'  before: "It is 09:00.\n"',
        r'  after:  "It is 09:00. \n"',
    ]


def test_characters_that_look_alike_are_escaped():
    with pytest.raises(AssertionError, match=r'after:  "cafe\\u0301"'):
        assert_same_prefix("anthropic", body(system="caf\u00e9"), body(system="cafe\u0301"))
    with pytest.raises(AssertionError, match=r'after:  "\\ufeffcafe"'):
        assert_same_prefix("anthropic", body(system="cafe"), body(system="\ufeffcafe"))


@pytest.mark.parametrize(
    ("provider", "bad", "cause"),
    [
        ("anthropic", {}, "no `messages`"),
        ("anthropic", {"messages": []}, "no tools, instructions or messages"),
        ("anthropic", json.dumps(body()), "It is a str"),
        ("anthropic", {"messages": iter([])}, "wrong type"),
        ("anthropic", {"messages": [{"content": "Hi"}]}, "has no 'role'"),
        ("anthropic", body() | {"model": 4}, "must be a string"),
        ("antropic", body(), "has `system`"),
        ("", body(), "provider"),
        ("google", {"contents": [], "config": {"system_instruction": "Hi"}}, "has `config`"),
    ],
)
def test_bad_input_never_passes(provider, bad, cause):
    with pytest.raises(ValueError, match=cause):
        assert_same_prefix(provider, bad, bad)


def test_the_api_and_the_model_can_be_named():
    assert first_difference("bedrock", body(), body(), api="anthropic") is None
    assert first_difference("anthropic", body(), body() | {"model": None}, model=CLAUDE) is None
    with pytest.raises(ValueError, match="api must be"):
        first_difference("anthropic", body(), body(), api="messages")
    with pytest.raises(ValueError, match="one of openai-responses"):
        first_difference("openai", body("chat"), body("responses"))


@pytest.mark.parametrize(
    ("content", "status", "said"),
    [
        (json.dumps(body(), indent=2).encode("utf-8-sig"), 0, "The prefix is the same."),
        (json.dumps(body()).encode("utf-16"), 0, "The prefix is the same."),
        (json.dumps(body(system="Be brief.\nIt is late.")).encode(), 1, "line 2, column 7"),
        (b'{"system": "caf\xe9"}', 2, "after.json is not in UTF-8"),
        (b"{}\n{}", 2, "after.json is not one JSON value"),
        (b"[]", 2, "It is a list"),
        (None, 2, "Cannot read"),
    ],
    ids=["bom", "utf-16", "changed", "latin-1", "lines", "list", "missing"],
)
def test_the_command(tmp_path, capsys, content, status, said):
    before, after = tmp_path / "before.json", tmp_path / "after.json"
    before.write_text(json.dumps(body()))
    if content:
        after.write_bytes(content)
    assert main(["diff", "anthropic", str(before), str(after)]) == status
    printed = capsys.readouterr()
    assert said in (printed.err if status == 2 else printed.out)


def test_offline_plans_have_segments_which_are_never_sent(connect, control):
    control.outage = (503, {}, {})
    cache = connect()
    plans = [cache.plan("anthropic", body(system=system)) for system in ("One.", "One.", "Two.")]
    assert plans[0].segments == plans[1].segments != plans[2].segments
    cache.report(plans[0], {"usage": {"input_tokens": 5, "output_tokens": 1}})
    control.outage = None
    assert cache.ready()
    assert cache.flush()
    assert [(event.bypass_reason, event.segments) for event in control.events] == [("policy_unavailable", None)]
