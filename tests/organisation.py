"""A tenant, driven through the API as its users would drive it."""

import html
import io
import itertools
import json
import zipfile
from datetime import timedelta

from django.contrib.auth.models import User
from django.test import Client
from django.utils.html import strip_tags
from django_scopes import scope, scopes_disabled

from diagnostics.pipeline.job import process_batch
from diagnostics.retention.purge import purge_tenant
from diagnostics.storage.store import EventStore
from tenants.members import services as members
from tenants.models import Tenant, Workspace
from tenants.workspaces.enrolment import enrol
from tests.clock import START

M1_PRICE = {
    "provider": "acme",
    "model": "m1",
    "effective_from": "2026-01-01T00:00:00Z",
    "per_million": {"input": "2", "cache_read": "0.2", "cache_write": {"300": "2.5", "3600": "4"}, "output": "10"},
}
SONNET = {"provider": "anthropic", "model": "claude-sonnet-4-6"}
_ids = itertools.count()


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def event(seconds=0, read=0, write=0, uncached=0, **fields):
    usage = {"uncached": uncached, "cache_read": read, "cache_write": write}
    return {"id": f"e{next(_ids):06}", "time": at(seconds), "provider": "acme", "model": "m1", "usage": usage} | fields


def faults(response, status=400):
    """A problem document's causes, by field."""
    assert response.status_code == status, response.content
    assert response["Content-Type"] == "application/problem+json"
    return {error["field"]: error["detail"] for error in response.json()["errors"]}


def content_of(response):
    assert response.status_code == 200
    return response.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _as_content(body):
    if body is None:
        return b""
    if isinstance(body, bytes):
        return body
    return json.dumps(body)


class Api:
    def __init__(self, key, prefix=""):
        self.key, self.prefix = key, prefix

    def send(self, method, path, body=None, headers=None, **query):
        url = path if path.startswith(("/", "http")) else f"/api/v1/{self.prefix}{path}"
        credentials = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        headers = credentials | (headers or {})
        return Client().generic(method, url, _as_content(body), "application/json", headers=headers, query_params=query)

    def ok(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.status_code < 300, response.content
        return response.json() if response.content else None

    def get(self, path, **options):
        return self.ok("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.ok("POST", path, body, **options)

    def put(self, path, body, **options):
        return self.ok("PUT", path, body, **options)

    def download(self, path, **query):
        return content_of(self.send("GET", path, **query))

    def all_of(self, path, **query):
        page = self.get(path, **query)
        results = page["results"]
        while page["next"]:
            page = self.get(page["next"])
            results += page["results"]
        return results


class Visitor(Client):
    """A signed-in person. A path with no leading slash is within the tenant."""

    def __init__(self, user, tenant, **options):
        super().__init__(**options)
        self.user, self.prefix = user, f"/t/{tenant}/"
        self.force_login(user)

    def generic(self, method, path, *arguments, **options):
        return super().generic(method, path if path.startswith("/") else self.prefix + path, *arguments, **options)

    def read(self, path, **query):
        response = self.get(path, query)
        assert response.status_code == 200, words_of(response)
        return words_of(response)

    def submit(self, path, **fields):
        """The words of the page that follows."""
        return words_of(self.post(path, fields, follow=True))


def words_of(response):
    return " ".join(html.unescape(strip_tags(response.text.replace("<", " <"))).split())


class Organisation:
    def __init__(self, slug):
        keys = enrol(slug, "prod", "command:init")
        self.slug = slug
        self.owner, self.agent = Api(keys.admin_key, f"tenants/{slug}/"), Api(keys.agent_key)
        with scopes_disabled():
            self.id = Tenant.objects.get(slug=slug).id

    def scope(self):
        return scope(tenant=self.id)

    def key(self, role, **fields):
        in_workspace = role in ("agent", "reporter")
        fields = ({"workspace": "prod"} if in_workspace else {}) | fields
        key = self.owner.post("keys", {"name": role, "role": role, **fields})["key"]
        return Api(key, "" if in_workspace else self.owner.prefix)

    def member(self, role, email=None, **options):
        email = email or f"{role}@{self.slug}.example"
        user, _ = User.objects.get_or_create(username=email, email=email)
        with self.scope():
            members.add_member(members.actor_for(user, self.id), user, role)
        return Visitor(user, self.slug, **options)

    def new_workspace(self, slug):
        self.owner.post("workspaces", {"slug": slug})
        return self.key("agent", workspace=slug)

    def consent(self, provider="anthropic", max_retention_seconds=3600, **fields):
        return self.owner.post(
            "consents", {"provider": provider, "max_retention_seconds": max_retention_seconds, **fields}
        )

    def decide(self, **question):
        return self.agent.get("decision", **SONNET | question)

    def report(self, *events, through=None):
        answer = (through or self.agent).post("events", {"events": events})
        assert answer["rejected"] == []
        return answer

    def run_job(self, batch_size=1000, batches=1000):
        with self.scope():
            for workspace in Workspace.objects.all():
                for _ in range(batches):
                    if not process_batch(EventStore(workspace), batch_size):
                        break

    def purge(self):
        with self.scope():
            purge_tenant()

    def actions(self):
        return [entry["action"] for entry in self.owner.all_of("audit")]

    def summary(self, **filters):
        self.run_job()
        summary = self.owner.get("summary", **filters)
        assert summary["pending"] == 0
        return summary
