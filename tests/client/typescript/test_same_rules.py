"""The two clients give the same answers to the same generated inputs."""

import json
from datetime import datetime
from random import Random

import msgspec
import pytest

from holacache_client import normalise_usage, parse_bundle, resolve
from holacache_client.rules.dimensions import labels_to_send
from holacache_client.rules.durations import parse_duration, spell_duration
from holacache_client.rules.event_versions import EVENT_VERSION, as_version
from holacache_client.rules.labels import ID_LENGTH, MODEL_LENGTH, NAME_LENGTH, as_label, name_as_label
from holacache_client.rules.reasons import BYPASSES
from holacache_client.rules.segments import Segment, first_changed_segment
from holacache_client.rules.settings import SETTINGS
from tests.client.replies import as_json, read_reply
from tests.client.rules.test_recorded_usage import format_of
from tests.client.typescript import rule_inputs as inputs
from tests.client.typescript.bridge import TypeScriptError, bridge_to

APIS = ["anthropic", "openai-responses", "openai-chat"]
REFUSED = "refused"
STARTED = {
    "id": "e",
    "time": inputs.NOW,
    "provider": "acme",
    "model": "asked",
    "agent": "mira",
    "session": "s",
    "requested": True,
    "ttl_seconds": 300,
    "latency_ms": 5,
    "bypass_reason": "size",
    "reuse_key": "a" * 16,
    "team": "search",
    "can_keep_alive": False,
}


@pytest.fixture(scope="module")
def typescript():
    with bridge_to("rules-bridge") as call:
        yield call


@pytest.fixture
def random():
    return Random(20)


def outcome(function, *values):
    try:
        return as_json(function(*values))
    except (ValueError, TypeScriptError):
        return REFUSED


def decide(bundle, question):
    decision = resolve(bundle, now=datetime.fromisoformat(inputs.NOW), **question)
    return as_json(decision)


def test_decisions(typescript, random):
    reasons = set()
    for _ in range(250):
        body = json.dumps(inputs.bundle(random))
        # Only a bundle's text can tell 300.0 from 300.
        questions = json.loads(json.dumps([inputs.question(random) for _ in range(6)]), parse_float=lambda _: 0.5)
        decisions = [decide(parse_bundle(body), question) for question in questions]
        assert typescript("decide", body, inputs.NOW, questions) == decisions, (body, questions)
        reasons |= {decision["bypass_reason"] for decision in decisions}
    assert reasons == {None, "off", "disabled", "capability", "retention", "ttl", "ambient", "reuse", "size"}


def test_which_bundles_are_refused(typescript, random):
    odd_values = [*inputs.ODD_VALUES, 1.0, "2026-02-30T10:00:00Z", "2026-12-25T10:00:00", "2026-12-25T24:00:00Z"]
    refusals = []
    for _ in range(500):
        bundle = inputs.bundle(random) | {"tenant_policy": {"defaults": {}}, "workspace_policy": {}}
        body = json.dumps(inputs.damaged(random, bundle, odd_values))
        refusals.append(outcome(parse_bundle, body) == REFUSED)
        assert (outcome(typescript, "parseBundle", body) == REFUSED) == refusals[-1], body
    assert set(refusals) == {True, False}


def test_the_row_of_a_model(typescript, random):
    body = json.dumps(inputs.shipped_bundle(random))
    catalog = parse_bundle(body).catalog
    names = [inputs.model_name(random) for _ in range(1500)]
    for name, found in zip(names, typescript("findModels", body, names), strict=True):
        assert found == [catalog.identity(*name), as_json(catalog.find(*name))], name


def test_labels(typescript, random):
    for _ in range(1000):
        text = inputs.label(random)
        limit = random.choice([NAME_LENGTH, ID_LENGTH, MODEL_LENGTH])
        names = dict.fromkeys(["agent", "seat", "provider", "model", "team", "user", "release"], text)
        assert typescript("asLabel", text, limit) == as_label(text, limit), ascii(text)
        assert typescript("nameAsLabel", text) == name_as_label(text), ascii(text)
        assert typescript("labelsToSend", names) == labels_to_send(names), ascii(text)


def test_the_length_from_which_a_label_is_a_credential(typescript):
    for start in inputs.CREDENTIAL_STARTS:
        texts = [f"{start}{'A' * length}." for length in range(7, 34)]
        labels = [as_label(text) for text in texts]
        assert [typescript("asLabel", text) for text in texts] == labels
        assert labels[0] == texts[0]
        assert labels[-1] != texts[-1]


def test_the_segment_that_changed(typescript, random):
    for _ in range(300):
        prompts = [inputs.segments(random), inputs.segments(random)]
        changed = first_changed_segment(*msgspec.convert(prompts, list[list[Segment]]))
        assert typescript("firstChangedSegment", *prompts) == changed, prompts


@pytest.mark.parametrize("api", APIS)
def test_usage(typescript, random, api):
    for _ in range(300):
        usage = inputs.usage(random, api)
        if random.random() < 0.2:
            usage = inputs.damaged(random, usage, [*inputs.ODD_VALUES, 2**31 - 1])
        assert outcome(typescript, "normaliseUsage", api, usage) == outcome(normalise_usage, api, usage), usage


def test_recorded_usage(typescript, shared_data):
    records = [json.loads(line) for line in (shared_data / "usages.jsonl").read_text().splitlines()]
    usages = [(format_of(record), record["usage"]) for record in records if format_of(record) in APIS]
    assert {api for api, _ in usages} == set(APIS)
    for api, usage in usages:
        assert typescript("normaliseUsage", api, usage) == as_json(normalise_usage(api, usage)), usage


@pytest.mark.parametrize("api", APIS)
def test_replies_and_their_events_in_each_version(typescript, random, api):
    for _ in range(300):
        received = [inputs.stream_event(random, api) for _ in range(random.randint(1, 3))]
        reply = read_reply(api, received, STARTED)
        assert typescript("readReply", api, received, STARTED) == reply, received
        event, version = random.choice(reply["calls"]), random.randint(1, EVENT_VERSION)
        assert typescript("asVersion", event, version) == as_version(event, version)


def test_durations(typescript):
    for value in [300, "300s", " 5M ", "1 h", "0", "1d", "1234567", 1.5, True, None, ["5m"]]:
        assert typescript("parseDuration", value) == parse_duration(value)
    for seconds in [59, 60, 5400, 7200]:
        assert typescript("spellDuration", seconds) == spell_duration(seconds)


def test_the_settings_and_the_words_for_reasons(typescript):
    tables = typescript("tables")
    assert list(tables["settings"]) == list(SETTINGS)
    for name, row in tables["settings"].items():
        assert row["keyUse"] == SETTINGS[name].key_use.name.lower()
        assert row.get("mayBeIgnored", False) == SETTINGS[name].may_be_ignored
        assert ("localLimitOrder" in row) == SETTINGS[name].binds_local_layers
    fixes = [(reason, fix.replace("wrap()", "fetch()")) for reason, (_, fix) in BYPASSES.items()]
    assert list(tables["fixes"].items()) == fixes
