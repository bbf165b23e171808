"""The published vectors, which were computed from the documented rules with hmac and json alone."""

import json

import pytest

from holacache_client.planning.keys import Scope
from tests.client.conversations import Conversation, tags
from tests.client.fakes.control import bundle_with
from tests.client.planning.requests import planned, request_for
from tests.paths import REPOSITORY

VECTORS = json.loads((REPOSITORY / "client/cases/keys.json").read_bytes())
KEYED = {"hashing_key": VECTORS["hashing_key"]}


@pytest.mark.parametrize("case", VECTORS["reuse_keys"], ids=lambda case: case["name"])
def test_reuse_keys_and_tags(case):
    plan = planned(
        request_for(Conversation()), bundle=bundle_with(KEYED, **case["settings"]), scope=Scope(**case["scope"])
    )
    assert (plan.reuse_key, tags(plan.request)) == (case["reuse_key"], [case["tag"]])


@pytest.mark.parametrize("case", VECTORS["segments"], ids=lambda case: case["name"])
def test_segment_hashes(case):
    segments = planned(case["request"], case["api"].removeprefix("openai-"), bundle_with(KEYED)).segments
    assert [(each.id, each.hash) for each in segments] == [(each["id"], each["hash"]) for each in case["segments"]]


def test_the_principals_hash(connect, control):
    control.change(**KEYED)
    with connect() as cache:
        cache.report(cache.plan("anthropic", request_for(Conversation()), principal=VECTORS["principal"]["name"]), {})
    assert control.events[0].principal == VECTORS["principal"]["hash"]
