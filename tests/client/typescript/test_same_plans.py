"""For one bundle and request, the two clients send the same request and say the same of it."""

import json
import random
from collections import Counter

import msgspec
import pytest

from holacache_client.planning.keys import HASH_BYTES, Hasher, canonical_json
from holacache_client.planning.planner import plan_request
from holacache_client.planning.safeguards import unplanned
from tests.client.planning.calls import in_order, inputs_of
from tests.client.typescript.bridge import bridge_to
from tests.client.typescript.generated_calls import NUMBERS, generated_bundle, generated_call

SEEDS = range(200)


@pytest.fixture(scope="module")
def typescript():
    with bridge_to("plans") as call:
        yield call


def pythons_plan(bundle, call):
    api, request, decision, bundle, scope, hints = inputs = inputs_of(bundle, call)
    planned = plan_request(*inputs)
    may_be_sensitive = bool(call["restricted"] or scope.sensitive_tools or hints.sensitive)
    written = planned.hints.written
    return {
        "sent": json.dumps(planned.request),
        "unplanned": json.dumps(unplanned(api, request, decision, bundle, may_be_sensitive)),
        "bypassReason": planned.bypass_reason,
        "explanation": planned.explanation,
        "requested": planned.requested,
        "ttlSeconds": planned.ttl_seconds,
        "prefixTokens": planned.prefix_tokens,
        "reuseKey": planned.reuse_key,
        "segments": msgspec.to_builtins(planned.segments),
        "hashes": [link[:HASH_BYTES].hex() for link in planned.hashes],
        "firstTurn": planned.first_turn,
        "parametersHash": Hasher(bundle.hashing_key).digest(planned.parameters),
        "hints": {"written": written and written._asdict(), "sensitive": planned.hints.sensitive},
        "warnings": planned.warnings,
    }


def numerals(text):
    found = []
    json.loads(text, parse_int=found.append, parse_float=found.append)
    return sorted(found)


def test_generated_calls_are_planned_alike(typescript):
    reasons = Counter()
    for seed in SEEDS:
        chance = random.Random(seed)
        call = generated_call(chance)
        bundle = generated_bundle(chance, call["provider"])
        expected = pythons_plan(bundle, call)
        served = msgspec.json.encode(bundle).decode()
        plan = typescript("planAfresh", served, call)
        # This time it reuses the pieces that it kept.
        assert typescript("planAfresh", served, call) == plan, seed
        assert numerals(plan["sent"]) == numerals(call["request"]), seed
        if expected["bypassReason"] == "off":
            assert plan["sent"] == call["request"], seed
        plan |= {"sent": in_order(plan["sent"]), "unplanned": in_order(plan["unplanned"])}
        for name, value in expected.items():
            assert plan[name] == value, (seed, name)
        reasons[plan["bypassReason"]] += 1
    assert reasons[None] > len(SEEDS) / 4
    assert reasons.keys() >= {"off", "disabled", "retention", "ttl", "partition", "sensitivity", "breakpoints", "size"}


def test_numbers_are_hashed_alike(typescript):
    chance = random.Random(1)
    floats = [f"{chance.randint(1, 10 ** chance.randint(1, 18))}e{chance.randint(-30, 30)}" for _ in range(2000)]
    text = f"[{', '.join([*NUMBERS, *floats, '5e-324', '1e999', '0.0'])}]"
    assert typescript("canonical", text).split(",") == canonical_json(json.loads(text)).decode().split(",")
