"""The pure planner, with a bundle made to measure."""

from datetime import UTC, datetime

from holacache_client import resolve
from holacache_client.planning.keys import Scope
from holacache_client.planning.planner import plan_request
from tests.client.fakes.control import bundle_with
from tests.client.routes import ROUTES

SESSION = Scope(session="s")


def planned(request, route="anthropic", bundle=None, scope=SESSION, hints=None, **settings):
    route, bundle = ROUTES.get(route, route), bundle or bundle_with(**settings)
    decision = resolve(bundle, route.provider, route.model, now=datetime.now(UTC), agent="mira")
    return plan_request(route.api, request, decision, bundle, scope, hints)


def request_for(conversation, name="anthropic"):
    return conversation.request(ROUTES[name].api, ROUTES[name].model)


def marked(plan):
    return [segment.id for segment in plan.segments if segment.marked]
