"""The routes for liveness and readiness probes."""

from typing import Any

from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request

from tenants.api.problems import PROBLEM_TYPE, Problem
from tenants.api.schema import schema_of
from tenants.api.views import ApiView, json_response


class Health(Struct):
    status: str


class Liveness(ApiView):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.method == "GET":
            # This skips DRF, to be the empty view that the benchmarks compare a poll with.
            return json_response(Health("ok"))
        return super().dispatch(request, *args, **kwargs)

    @extend_schema(summary="Check that the process answers", tags=["health"], responses={200: schema_of(Health)})
    def get(self, request: Request) -> HttpResponse:
        return json_response(Health("ok"))


class Readiness(ApiView):
    @extend_schema(
        summary="Check that the database answers",
        tags=["health"],
        responses={200: schema_of(Health), (503, PROBLEM_TYPE): schema_of(Problem)},
    )
    def get(self, request: Request) -> HttpResponse:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
        return json_response(Health("ok"))
