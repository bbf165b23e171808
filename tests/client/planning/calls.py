"""Plans a call that is given as plain data, as `client/typescript/test/plans.ts` does."""

import json
from datetime import UTC, datetime

from holacache_client import resolve, restricted, tainted
from holacache_client.planning.keys import Scope
from holacache_client.planning.planner import Hints
from holacache_client.planning.prompt import Position
from holacache_client.sensitive.memory import MARKED_TEXTS


def inputs_of(bundle, call):
    """The arguments of `plan_request`, as in a new process. Marked data is known only by its content."""
    MARKED_TEXTS.forget_all()
    for data in call.get("tainted", ()):
        tainted(data)
    for data in call.get("restricted", ()):
        restricted(data)
    decision = resolve(bundle, call["provider"], call["model"], now=datetime.now(UTC), agent="mira")
    scope = Scope(**call["scope"], sensitive_tools=frozenset(call.get("sensitive_tools", ())))
    hints = Hints()
    if given := call.get("hints"):
        hints = Hints(given["written"] and Position(**given["written"]), given["sensitive"])
    return call["api"], json.loads(call["request"]), decision, bundle, scope, hints


def in_order(text):
    """JSON in one spelling, which keeps the order of keys and tells 1 from 1.0."""
    return json.dumps(json.loads(text))
