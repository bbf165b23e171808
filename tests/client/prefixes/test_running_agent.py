"""The warning about a prefix that keeps changing, and the order of keys on the wire."""

import json
import pickle
import re
import sqlite3
from contextlib import closing
from unittest.mock import Mock

import pytest

from holacache_client.planning import key_order
from holacache_client.prefixes import trails, watch
from tests.client import conversations
from tests.client.conversations import CLAUDE, LONG, Conversation, text
from tests.client.planning.requests import planned, request_for
from tests.client.routes import DIALECTS, ROUTES
from tests.paths import REPOSITORY

MISS = {"usage": {"input_tokens": 5, "cache_creation_input_tokens": 2000, "cache_read_input_tokens": 0}}


@pytest.fixture
def warnings(caplog):
    return lambda: [message for message in caplog.messages if "keeps changing" in message or "could not" in message]


@pytest.fixture
def sharing(connect, control):
    control.settings(share_instructions=True)
    return connect()


def request(**changes):
    return Conversation(**changes).request("anthropic", CLAUDE)


def clocked(number):
    return f"{LONG * 2}\nBe brief.\nIt is 09:{number:02}.\nBe kind."


def with_properties(names):
    body = request()
    body["tools"][0]["input_schema"] = {"type": "object", "properties": {name: {} for name in names}}
    return body


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("session", ["s", "s{}"])
def test_a_clock_is_named_by_its_line(sharing, warnings, name, session):
    route = ROUTES[name]
    for number in range(20):
        body = request_for(Conversation(clocked(number // 2)), name)
        sharing.plan(route.provider, body, model=route.model, seat="chat", session=session.format(number))
    (warning,) = warnings()
    assert "seat 'chat'" in warning
    assert "(instructions), at system, line 3." in warning
    assert "09:" not in warning


def test_a_clock_is_found_among_variants_and_blocks(sharing, warnings):
    for number in range(10):
        system = [text(LONG), text(f"Variant {number % 2}.\nId {number}."), text("End.")]
        sharing.plan("anthropic", request() | {"system": system}, session=number)
    assert "at system.1, line 2." in warnings()[0]


@pytest.mark.parametrize("name", DIALECTS)
def test_a_tool_is_named(cache, warnings, name):
    route = ROUTES[name]
    for number in range(5):
        body = json.dumps(request_for(Conversation(LONG * 2), name)).replace("Looks it up.", f"At {number}.", 1)
        cache.plan(route.provider, json.loads(body), model=route.model, session="s")
    assert "(tools), at the tool 'pear'." in warnings()[0]


def test_a_history_that_keeps_being_edited(cache, warnings):
    steps = []
    for number in range(6):
        steps += [("reply", "Yes."), ("user", "And?")]
        cache.plan("anthropic", request(steps=[("user", f"Hello.\nIt is {number}."), *steps]), session="s")
    assert "(history), at turn.0, line 2." in warnings()[0]


@pytest.mark.parametrize("session", ["s", "s{}"])
@pytest.mark.parametrize("version", [lambda call: call // 20, lambda call: call % 4], ids=["an edit", "variants"])
def test_no_warning_for_what_is_stable(sharing, warnings, monkeypatch, session, version):
    outlined, outline_of = [], trails.outline_of
    monkeypatch.setattr(trails, "outline_of", lambda *given: outlined.append(1) or outline_of(*given))
    steps = [("user", "Hello")]
    for number in range(40):
        steps += [("reply", "Yes."), ("user", "And?")]
        body = request(system=clocked(version(number)), steps=steps)
        sharing.plan("anthropic", body, session=session.format(number))
    assert warnings() == []
    # Once for each new version, in the session and across sessions.
    assert 1 <= len(outlined) <= 6


def test_no_warning_for_sessions_that_share_nothing(cache, warnings):
    for number in range(20):
        cache.plan("anthropic", request(system=clocked(number)), session=number)
    assert warnings() == []


def test_no_warning_for_a_daily_change(cache, warnings, monkeypatch):
    for day in range(10):
        monkeypatch.setattr(watch, "time", Mock(monotonic=Mock(return_value=day * 86400)))
        cache.plan("anthropic", request(system=clocked(day)), session="s")
    assert warnings() == []


def test_it_keeps_a_bounded_number_of_hashes_and_no_text(sharing, monkeypatch):
    monkeypatch.setattr(watch, "_MOST_HASHES", 300)
    for number in range(100):
        sharing.plan("anthropic", request(system=clocked(number)), session=number // 2)
    kept = sharing._runtime.watch._trails
    assert 100 < sum(trail.hash_count() for trail in kept.values()) <= 300
    assert not re.search(b"handbook|Be brief|pear", pickle.dumps(kept))


def test_a_fault_in_the_watch_leaves_the_call_as_planned(cache, warnings, monkeypatch):
    monkeypatch.setattr(trails.Trail, "follow_history", None)
    assert cache.plan("anthropic", request(), session="s").bypass_reason is None
    assert "could not watch the prefix" in warnings()[0]


@pytest.mark.parametrize("session", ["s", "s{}"])
def test_the_order_of_properties_is_diagnosed(sharing, control, warnings, session):
    for number, names in enumerate(["ab", "ba", "ab"]):
        assert warnings() == []
        plan = sharing.plan("anthropic", with_properties(names), session=session.format(number))
        assert list(plan.request["tools"][1]["input_schema"]["properties"]) == list(names)
        sharing.report(plan, MISS)
    assert sharing.flush()
    assert [event.invalidation_reason for event in control.events] == [None, "tools", "tools"]
    assert len({event.segments[0].hash for event in control.events}) == 1
    assert "at the order within the tool 'pear'." in warnings()[0]


@pytest.mark.parametrize("name", DIALECTS)
def test_keywords_reach_the_wire_in_one_order(cache, provider, monkeypatch, name):
    route = ROUTES[name]
    client = route.connect(cache, provider.url, session="s")
    for order in (list, reversed):
        field = dict(order([("type", "string"), ("description", "A word.")]))
        schema = dict(order([("type", "object"), ("properties", {"z": field, "a": field})]))
        monkeypatch.setattr(conversations, "SCHEMA", schema)
        if name == "gemini":
            tools = [{"function_declarations": [{"name": "fig", "parameters_json_schema": schema}]}]
            config = {"system_instruction": LONG * 2, "tools": tools}
            client.models.generate_content(model=route.model, contents="Hello", config=config)
        else:
            route.send(client, Conversation(LONG * 2))
    first, second = map(json.dumps, provider.requests)
    assert first == second
    assert '{"z": {"type": "string", "description": "A word."}, "a":' in first


def test_only_a_tools_fields_and_a_schemas_keywords_are_sorted():
    data = {"type": 1, "items": {"z": 1, "a": 2}}
    inner = {"type": "object", "default": data, "const": data}
    schema = {"properties": {"type": {"anyOf": [inner]}, "default": inner}, "$defs": {"z": inner, "a": True}}
    tool = {"input_examples": [data], "input_schema": schema, "name": "fig"}
    given = json.dumps(tool)
    (sent,) = planned(request() | {"tools": [tool]}).request["tools"]
    inner = {"type": "object", "const": data, "default": data}
    schema = {"properties": {"type": {"anyOf": [inner]}, "default": inner}, "$defs": {"z": inner, "a": True}}
    assert json.dumps(sent) == json.dumps({"name": "fig", "input_schema": schema, "input_examples": [data]})
    assert json.dumps(tool) == given


def test_a_tool_in_the_usual_order_is_sent_as_the_first_release_sent_it():
    unit = {"type": "string", "enum": ["c", "f"], "description": "The unit."}
    schema = {"type": "object", "properties": {"unit": unit}, "required": ["unit"], "additionalProperties": False}
    tool = {"name": "weather", "description": "Gives the weather.", "input_schema": schema}
    assert json.dumps(planned(request() | {"tools": [tool]}).request["tools"]) == json.dumps([tool])


def test_the_docs_state_the_whole_rule():
    section = (REPOSITORY / "docs/requests.md").read_text().partition("## Key order")[2].partition("\n## ")[0]
    table = "".join(re.findall(r"^\|.*", section, re.MULTILINE))
    assert set(re.findall(r"`(.*?)`", table)) == {*key_order._IN_A_TOOL, *key_order._IN_A_SCHEMA}
    assert ", ".join(f"`{name}`" for name in key_order._USUAL_ORDER) in " ".join(section.split())


def test_a_session_that_spans_the_upgrade(connect, control, tmp_path):
    with connect() as cache:
        cache.report(cache.plan("anthropic", request(), session="s"), MISS)
    as_released = "json_remove(CAST(footprint AS TEXT), '$.tools_as_sent')"
    with closing(sqlite3.connect(tmp_path / "state/prompt-cache.sqlite3")) as database, database:
        database.execute(f"UPDATE sessions SET footprint = {as_released}")
    with connect() as cache:
        plan = cache.plan("anthropic", request(), session="s")
        assert plan.owns_prefix_change()
        cache.report(plan, MISS)
    assert [event.invalidation_reason for event in control.events] == [None, "schema"]
