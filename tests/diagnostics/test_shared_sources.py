"""The public cases of logs and telemetry as they really come, each with its right figures."""

import json
from decimal import Decimal

import pytest

from tests.client.importers.logs import import_into
from tests.otlp import JSON, PROTOBUF, Exporter, encoded


def figures(tenant, workspace):
    summary = tenant.summary(workspace=workspace, group_by="provider")
    tokens = summary["tokens"]
    return {
        "calls": summary["calls"],
        "input_tokens": tokens["uncached"] + tokens["cache_read"] + tokens["cache_write"],
        **{f"{name}_tokens": tokens[name] for name in ("cache_read", "cache_write", "output")},
        "cost_usd": Decimal(summary["input_cost_usd"] or "NaN"),
        "reasons": summary["invalidation_reasons"],
        "providers": sorted(group["provider"] for group in summary["groups"]),
        "runs": sorted(run["calls"] for run in tenant.owner.all_of("runs", workspace=workspace)),
    }


@pytest.mark.any_database
def test_each_case_gives_its_figures_however_often_it_is_sent(acme, shared_data):
    cases = sorted(shared_data.parent.glob("cases/sources/*/case.json"))
    assert len(cases) >= 21
    for path in cases:
        case, folder = json.loads(path.read_text()), path.parent
        acme.agent = acme.new_workspace(folder.name)
        for media_type in (JSON, PROTOBUF):
            if signal := case["how"].partition("otlp-")[2]:
                body = encoded(signal, json.loads((folder / "input.json").read_text()), media_type)
                assert Exporter(acme.agent.key, media_type).post(signal, body) == (200, {})
            else:
                import_into(acme, case["how"], folder / "logs")
        expected = {name: Decimal(value) if name == "cost_usd" else value for name, value in case["expect"].items()}
        found = figures(acme, folder.name)
        assert {name: found[name] for name in expected} == expected, folder.name
    assert "Unused telemetry" not in acme.member("viewer").read("")
