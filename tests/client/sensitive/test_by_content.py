"""Marked text ends the prefix after a framework has made a plain string of it, and no other text does."""

import gc
import json
import pickle
import random
from dataclasses import asdict, dataclass

import pytest

from holacache_client import restricted, tainted
from holacache_client.sensitive import memory
from holacache_client.sensitive.memory import MARKED_TEXTS
from tests.client.conversations import LONG, Conversation, text
from tests.client.planning.requests import planned, request_for
from tests.client.routes import DIALECTS

SECRET = 'Zoë\'s "salary" is\n€84,000 \\ a year'
COPIES = {
    "copied": "".join,
    "trimmed": lambda marked: marked.strip(),
    "embedded": lambda marked: f"The tool said: {marked}. Go on.",
    "in JSON": lambda marked: json.dumps({"result": [marked]}),
    "in JSON with accents": lambda marked: json.dumps({"result": marked}, ensure_ascii=False),
    "in JSON twice": lambda marked: json.dumps({"body": json.dumps([marked])}),
    "in JSON, printed": lambda marked: str({"body": json.dumps({"a": marked})}),
    "printed": lambda marked: str({"result": marked}),
}


def loop_with(result, **fields):
    steps = [("user", "Look."), ("tools", ["Public."]), ("tools", [result]), ("tools", ["Public too."])]
    return Conversation(**{"system": LONG * 2, "steps": steps} | fields)


def stable_turns(conversation, route="anthropic"):
    """How many turns are in the prefix that may be cached."""
    segments = planned(request_for(conversation, route), route).segments
    return sum(segment.id.startswith("turn") for segment in segments)


# The user's turn, one call with its result, and the next call.
BEFORE_THE_RESULT, WHOLE_LOOP = 4, 7


@pytest.mark.parametrize("route", DIALECTS)
@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_a_plain_copy_ends_the_prefix(route, copy):
    assert stable_turns(loop_with(copy(f" {SECRET}\n")), route) == WHOLE_LOOP
    plain = copy(restricted(f" {SECRET}\n"))
    gc.collect()
    assert (type(plain), stable_turns(loop_with(plain), route)) == (str, BEFORE_THE_RESULT)


@pytest.mark.parametrize(
    ("data", "copy", "ends_the_prefix"),
    [
        ("Ann", "Ann", True),
        ("Ann", '{"who": "Ann"}', True),
        ('pa"ss', 'pa"ss', True),
        ('"No"', '"No"', True),
        ("pass\\", "pass\\", True),
        ('pa"ss', "pa", False),
        ("Ann", "Annual report, for Ann to read", False),
        ("thank you", "I said thank you twice", False),
        ("078-05-1120", "Her number is 078-05-1120.", True),
        ("ann@acme.example", "Write to ann@acme.example today", True),
        ("工资是八万四千元", json.dumps(["她的工资是八万四千元整"]), True),
        ("A long text that starts alike, and ends in one way.", "A long text that starts alike, and ends so.", False),
        ({"salary": 84000, "grade": 7}, '{"salary": 84000, "grade": 7}', True),
        ({"name": "Annabel Lee-Smith", "age": 7}, "Dear Annabel Lee-Smith,", True),
        ({"type": "tool_result", "tool_use_id": "call_1_0", "content": "Elsewhere."}, "Public.", False),
        ({"functionResponse": {"name": "fig", "response": {"r": "No"}}}, "Public.", False),
        ("user", "Public.", False),
        ("content", "Public.", False),
        (":", "Public.", False),
        ("a" * 3000 + "b" + "a" * 9000, "a" * 12_010, False),
        ("\ud800 is half of a pair", "So: \ud800 is half of a pair", True),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_what_counts_as_a_copy(data, copy, ends_the_prefix):
    tainted(data)
    assert stable_turns(loop_with(copy)) == (BEFORE_THE_RESULT if ends_the_prefix else WHOLE_LOOP)


def test_the_prefix_ends_at_the_block_and_not_at_its_message():
    result = "".join(restricted(SECRET))
    request = request_for(Conversation(steps=[("user", "Look."), ("tools", ["Public.", result])]))
    first, second = planned(request).request["messages"][-1]["content"]
    assert ("cache_control" in first, "cache_control" in second) == (True, False)


def test_a_copy_in_a_templates_variable_ends_all_caching():
    request = request_for(Conversation(), "responses")
    request["prompt"] = {"id": "p", "variables": {"page": "".join(tainted(SECRET))}}
    assert planned(request, "responses").bypass_reason == "sensitivity"


def test_a_users_short_answer_does_not_mark_a_tool_that_has_the_same_word():
    tainted(text("fig"))
    assert stable_turns(Conversation(steps=[("user", "Look."), ("reply", "Done."), ("user", "More.")])) == 2


@pytest.mark.parametrize(("mark", "bypass_reason"), [(tainted, None), (restricted, "sensitivity")])
def test_only_confidential_text_ends_the_caching_of_instructions_that_already_held_it(mark, bypass_reason):
    question = "How do I reset my password?"
    request = request_for(Conversation(f"{question} Open Settings. {LONG}"))
    assert planned(request).bypass_reason is None
    pickle.loads(pickle.dumps(mark(question)))
    assert planned(request).bypass_reason == bypass_reason
    assert planned(request_for(Conversation(f"{LONG} They ask: {question}"))).bypass_reason == "sensitivity"


def test_any_number_of_marks_gives_the_same_answer_as_a_plain_search():
    rng = random.Random(13)
    texts = [f"Record {rng.getrandbits(64)} " + "x" * rng.randrange(40) + "." for _ in range(300)]
    results = [f"{'y' * rng.randrange(9)}{rng.choice(texts)}{'z' * rng.randrange(9)}" for _ in range(40)]
    marked = []
    # Few new marks are looked for one by one, and many through the index.
    for batch in (1, 5, 100, 2, 150):
        marked += [restricted(texts[len(marked) + number]) for number in range(batch)]
        for result in results:
            assert MARKED_TEXTS.occur_in(result.encode(), "turn") == any(secret in result for secret in marked)


def test_past_the_limit_it_forgets_only_what_is_neither_held_nor_in_use(monkeypatch):
    monkeypatch.setattr(memory, "MOST_REMEMBERED", 5)
    monkeypatch.setattr(memory, "_MOST_SEARCHED_ONE_BY_ONE", 1)
    MARKED_TEXTS.forget_all()
    held = restricted("Secret 1 is held")
    for name in ("Secret 2 is in use", "Secret 3 is idle"):
        restricted(name)
    for number in range(20):
        restricted(f"Another secret, number {number}")
        assert MARKED_TEXTS.occur_in(b"Secret 2 is in use", "turn")
    assert MARKED_TEXTS.occur_in(held.encode(), "turn")
    assert not MARKED_TEXTS.occur_in(b"Secret 3 is idle", "turn")


@pytest.mark.parametrize("function", ["tainted", "_marked"])
def test_a_pickle_of_the_first_release_keeps_its_mark(function):
    loaded = pickle.loads(f"cholacache_client.sensitive\n{function}\n(VA page from the web.\ntR.".encode())
    assert stable_turns(loop_with(loaded)) == BEFORE_THE_RESULT


def test_a_dataclass_is_marked():
    @dataclass(frozen=True)
    class Payee:
        name: str
        iban: str

    payee = restricted(Payee("Ann", "DE02120300000000202051"))
    assert payee == Payee("Ann", "DE02120300000000202051")
    assert stable_turns(loop_with(json.dumps(asdict(payee)))) == BEFORE_THE_RESULT


def test_marked_json_is_known_after_a_framework_has_parsed_it():
    parsed = json.loads(restricted('{"iban": "DE02120300000000202051", "limit": 9}'))
    assert stable_turns(loop_with(f"The account is {parsed['iban']}.")) == BEFORE_THE_RESULT
