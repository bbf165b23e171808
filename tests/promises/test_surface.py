import json

import pytest

from tests.promises.surface import SNAPSHOT, breaks, surface

KEYS = "POST /api/v1/tenants/{tenant}/keys"


def recorded():
    return json.loads(SNAPSHOT.read_text())


def test_nothing_that_was_released_is_removed_or_narrowed():
    current = surface()
    assert sorted(breaks(recorded(), current)) == []
    assert current == recorded(), "Something was added. Record it with: make snapshot"


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda now: now["operations"].pop(KEYS), f"{KEYS} is gone"),
        (lambda now: now["schemas"]["NewKey"]["required"].append("agent"), "agent is now required"),
        (lambda now: now["schemas"]["NewKey"]["properties"]["name"].update(maxLength=9), "name has a tighter limit"),
        (lambda now: now["schemas"]["NewKey"]["properties"]["role"]["enum"].pop(), "role has lost a value"),
        (lambda now: now["schemas"]["MintedKey"]["properties"].pop("key"), "201 key is gone"),
        (lambda now: now["schemas"]["MintedKey"]["properties"]["key"].update(type=["string", "null"]), "another type"),
        (lambda now: now["callables"]["holacache serve"].pop("--port"), "serve --port is gone"),
        (lambda now: now["callables"]["holacache report"]["--tenant"].update(required=True), "is now required"),
        (lambda now: now["callables"]["Holacache"]["config"].update(place=2), "config has moved"),
        (
            lambda now: now["operations"][f"{KEYS}/{{id}}/rotate"]["requestBody"].update(required=True),
            "requires a body",
        ),
        (lambda now: now["callables"].pop("Holacache.wrap"), "Holacache.wrap is gone"),
        (lambda now: now["schemas"]["NewKey"]["properties"].update(note={"type": "string"}), None),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(change, found):
    changed = recorded()
    change(changed)
    causes = list(breaks(recorded(), changed))
    if found is None:
        assert causes == []
    else:
        assert any(found in cause for cause in causes)
