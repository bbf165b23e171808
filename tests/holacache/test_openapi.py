import re

import jsonschema
import pytest
from django.core.management import call_command

from tests.holacache.routes import OPERATIONS, attempt, furnish


def test_the_schema_is_valid_and_generates_no_warning(tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yaml")
    assert (tmp_path / "schema.yaml").stat().st_size


def test_the_schema_has_every_operation_and_its_answers_fit(acme, client):
    schema, fill = client.get("/api/v1/openapi.json").json(), furnish(acme)
    documented = [(method.upper(), route) for route, methods in schema["paths"].items() for method in methods]
    assert sorted(documented) == sorted(row[:2] for row in OPERATIONS)

    def check(instance, described):
        jsonschema.validate(instance, described["schema"] | {"components": schema["components"]})

    for method, route, allowed, success, data in OPERATIONS:
        operation = schema["paths"][route][method.lower()]
        assert operation["summary"]
        if "requestBody" in operation:
            check(data, operation["requestBody"]["content"]["application/json"])
        for key in (acme.agent.key if "agent" in allowed else acme.owner.key, None):
            response = attempt(key, method, fill(route), data)
            described = operation["responses"][str(response.status_code)]
            assert response.status_code in (success, 401)
            if response.streaming or response["Content-Type"].startswith("text/plain"):
                assert response["Content-Type"].partition(";")[0] in described["content"]
            elif response.content:
                check(response.json(), described["content"][response["Content-Type"]])


@pytest.mark.django_db
def test_the_reference_page_loads_nothing_from_outside(client):
    page = client.get("/api/v1/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) >= 3
    assert '"validatorUrl": null' in page
    for asset in assets:
        assert asset.startswith("/static/")
        assert b"".join(client.get(asset).streaming_content)
