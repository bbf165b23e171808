"""Every route of the API, with every role, a stranger's keys and no key."""

import re

import pytest
from django.urls import URLResolver, get_resolver

from tests.diagnostics.dashboard.pages import page_routes
from tests.holacache.routes import ROLES, TABLE, attempt, furnish
from tests.organisation import Organisation

METHODS = ("get", "post", "put", "patch", "delete")


def served_routes(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", str(entry.pattern))
        if isinstance(entry, URLResolver):
            yield from served_routes(entry, route)
        else:
            view = entry.callback.view_class
            yield from ((m.upper(), route) for m in METHODS if hasattr(view, m) and m in view.http_method_names)


def test_the_table_has_every_route():
    assert sorted(served_routes()) == sorted([*((method, route) for method, route, *_ in TABLE), *page_routes()])


@pytest.fixture(scope="class")
def furnished(class_db):
    acme, stranger = Organisation("acme"), Organisation("stranger")
    return furnish(acme), {role: acme.key(role).key for role in ROLES}, stranger


@pytest.mark.django_db
@pytest.mark.any_database
class TestEveryRoute:
    @pytest.mark.parametrize(
        ("method", "route", "allowed", "success", "data"), TABLE, ids=[" ".join(r[:2]) for r in TABLE]
    )
    def test_who_may_use_a_route(self, furnished, method, route, allowed, success, data):
        fill, role_keys, stranger = furnished
        keys = role_keys | {"no key": None, "unknown key": "hck_unknown"}
        expected = {role: success if role in allowed else 403 for role in ROLES} | {"no key": 401, "unknown key": 401}
        keys |= {"stranger's owner": stranger.owner.key, "stranger's agent": stranger.agent.key}
        if "{tenant}" in route:
            expected |= {"stranger's owner": 404, "stranger's agent": 404}
        else:
            expected |= {
                "stranger's owner": expected["owner"],
                "stranger's agent": 404 if "{run}" in route else success,
            }
        if allowed == "anyone":
            expected = dict.fromkeys(keys, success)

        assert {who: attempt(key, method, fill(route), data).status_code for who, key in keys.items()} == expected

        if "{tenant}" in route:
            foreign, missing = (
                attempt(stranger.owner.key, method, fill(route, slug), data) for slug in ("acme", "nobody")
            )
            assert foreign.content == missing.content
        if "{id}" in route:
            assert attempt(stranger.owner.key, method, fill(route, "stranger"), data).status_code == 404
