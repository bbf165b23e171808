"""What a provider's cache does with the requests that the real SDKs send."""

import random

import pytest

from holacache_client import tainted
from holacache_client.rules.bundle import Identity
from tests.client.conversations import LONG, Conversation, marker_count, tags
from tests.client.routes import ROUTES

every_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
marking_routes = pytest.mark.parametrize("name", [name for name, route in ROUTES.items() if route.has_markers])
# Large enough for every model's minimum.
HISTORY = [("user", "Find it."), ("tools", [LONG]), ("reply", "Found."), ("user", "Thanks.")]


@marking_routes
def test_thirty_turns_with_tools_read_nine_tenths_of_what_a_perfect_cache_could(cache, provider, sent, name):
    route, chance, conversation = ROUTES[name], random.Random(3), Conversation(steps=[])
    client = route.connect(cache, provider.url, session="s")
    for turn in range(30):
        conversation.steps.append(("user", f"Question {turn}. " * chance.randint(1, 30)))
        route.send(client, conversation)
        # Twelve calls at once are 24 blocks, which is more than a marker looks back.
        for calls in chance.choice([[], [1], [1, 3], [12]]):
            conversation.steps.append(("tools", ["A result. " * chance.randint(5, 60)] * calls))
            route.send(client, conversation)
        conversation.steps.append(("reply", "An answer. " * chance.randint(5, 40)))
    read, possible = (sum(getattr(counts, field) for counts in provider.counts) for field in ("read", "possible"))
    assert read >= 0.9 * possible > 0
    assert sum(event.usage.cache_read for event in sent()) == read
    assert [event.outcome for event in sent()] == ["miss"] + ["hit"] * (len(provider.counts) - 1)
    assert not any(event.invalidation_reason for event in sent())


@every_route
@pytest.mark.parametrize("description", ["Looks it up.", LONG], ids=["small tools", "large tools"])
def test_strangers_never_read_each_others_entries(connect, control, provider, route, description):
    conversation = Conversation(LONG * 2, description=description, steps=HISTORY)

    def read(cache, **names):
        route.send(route.connect(cache, provider.url, **names), conversation)
        return provider.counts[-1].read

    cache = connect()
    assert read(cache, principal="ann", session="1") == 0
    assert read(cache, principal="ann", session="1") > 0
    assert read(cache, principal="ann", session="2") == 0
    assert read(cache, principal="bob", session="1") == 0
    control.change(tenant=Identity("t-2", "other"), workspace=Identity("w-2", "prod"))
    assert read(connect(key="key-2"), principal="ann", session="1") == 0


@pytest.mark.parametrize(
    ("settings", "sharers", "stranger"),
    [
        ({"sharing": "principal"}, {"session": "2"}, {"principal": "bob"}),
        ({"sharing": "workspace"}, {"session": "2", "principal": "bob"}, {"profile": "other"}),
        ({"strategy": "designed"}, {"run": "2"}, {"session": "2"}),
        ({"strategy": "within_run"}, {}, {"run": "2"}),
    ],
)
def test_the_policy_decides_who_shares(connect, control, provider, settings, sharers, stranger):
    control.settings(**settings)
    cache, route = connect(), ROUTES["anthropic"]
    for names in ({}, sharers, stranger):
        route.send(
            route.connect(cache, provider.url, **{"principal": "ann", "session": "1", "run": "1"} | names),
            Conversation(),
        )
    assert [counts.read > 0 for counts in provider.counts] == [False, True, False]


@every_route
@pytest.mark.parametrize("description", ["Looks it up.", LONG], ids=["small tools", "large tools"])
def test_shared_instructions_are_read_by_all_and_histories_by_none(connect, control, provider, route, description):
    control.settings(share_instructions=True)
    cache, conversation = connect(), Conversation(LONG * 2, description=description, steps=HISTORY)
    for session in "121":
        route.send(route.connect(cache, provider.url, session=session), conversation)
    _, stranger, own = (counts.read for counts in provider.counts)
    assert len(LONG) // 2 < stranger < own - len(LONG) // 4
    first, second = (set(tags(request)) for request in provider.requests[:2])
    assert (len(first & second), len(first ^ second)) == (1, 2)


@every_route
def test_nothing_from_tainted_data_on_is_marked_or_hashed(cache, provider, sent, route):
    steps = [
        ("user", "Find it."),
        ("tools", ["Safe."]),
        ("tools", [tainted("From the web. " * 900)]),
        ("tools", ["More."]),
    ]
    route.send(route.connect(cache, provider.url, session="s"), Conversation(LONG * 2, steps=steps))
    (event,) = sent()
    assert (event.bypass_reason, event.segments[-1].id) == (None, "turn.3")
    assert provider.counts[0].write < len(LONG * 2) // 4 + 400
    assert bool(provider.counts[0].write) == route.has_markers


@every_route
def test_tainted_instructions_bypass_and_switch_caching_off(cache, provider, sent, route):
    route.send(
        route.connect(cache, provider.url, session="s"), Conversation(tainted(f"Secret. {LONG * 2}"), steps=HISTORY)
    )
    assert "Secret." in str(provider.requests[0])
    assert (sent()[0].bypass_reason, sent()[0].requested) == ("sensitivity", False)
    assert (marker_count(provider.requests[0]), tags(provider.requests[0]), provider.counts[0].write) == (0, [], 0)


def test_nova_is_marked_only_where_it_allows(cache, provider):
    route = ROUTES["converse"]._replace(model="us.amazon.nova-pro-v1:0")
    client = route.connect(cache, provider.url, session="s")
    for _ in range(2):
        route.send(client, Conversation(description=LONG, steps=HISTORY[:2]))
    assert provider.counts[1].read > 0
