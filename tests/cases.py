"""The published cases of `client/cases/`. Every caller of a rule passes them."""

import hashlib
import json

import pytest

from tests.paths import REPOSITORY


def cases(rule, section="cases"):
    return json.loads((REPOSITORY / f"client/cases/{rule}.json").read_text())[section]


def every_case(rule, where=lambda case: True, section="cases"):
    selected = [case for case in cases(rule, section) if where(case)]
    assert selected
    return pytest.mark.parametrize("case", selected, ids=lambda case: case["name"])


def short_hash(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def segments_of(prompt):
    """The segments of a loss case's prompt. Each hash covers all that comes before it."""
    parts = {"tools": prompt["tools"], "system": prompt["system"]}
    parts |= {f"turn.{number}": word for number, word in enumerate(prompt["turns"])}
    prefix = []
    segments = []
    for segment_id, word in parts.items():
        if word is not None:
            prefix.append((segment_id, word))
            segments.append({"id": segment_id, "hash": short_hash(prefix)})
    return segments


def policy_of(case):
    """The policy of a gate case, for the agent mira."""
    models = {f"{case['provider']}/{case['model']}": case["settings"]}
    return {"models": models, "agents": {"mira": {"ambient": case["ambient"]}}}
