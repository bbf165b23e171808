"""The published cases of planning, which every client passes."""

import json

import msgspec
import pytest

from holacache_client.planning.planner import plan_request
from holacache_client.rules.bundle import parse_bundle
from tests.client.planning.calls import in_order, inputs_of
from tests.paths import REPOSITORY

PUBLISHED = json.loads((REPOSITORY / "client/cases/planning.json").read_bytes())


@pytest.mark.parametrize("case", PUBLISHED["cases"], ids=lambda case: case["name"])
def test_planning(case):
    served = PUBLISHED["bundle"] | {"workspace_policy": {"defaults": case["settings"]}}
    served["consents"] = case.get("consents", served["consents"])
    planned = plan_request(*inputs_of(parse_bundle(json.dumps(served).encode()), case))
    assert case["expect"] | {"sent": in_order(case["expect"]["sent"])} == {
        "sent": json.dumps(planned.request),
        "bypass_reason": planned.bypass_reason,
        "reuse_key": planned.reuse_key,
        "ttl_seconds": planned.ttl_seconds,
        "prefix_tokens": planned.prefix_tokens,
        "segments": msgspec.to_builtins(planned.segments),
    }
