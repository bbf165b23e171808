"""The routes that agents read: the bundle, decisions, capabilities and consents."""

from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotModified
from django.utils import timezone

from holacache_client.rules.bundle import Bundle, LiveConsent, with_optional_settings_apart
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.decision import Decision, resolve
from holacache_client.rules.errors import FieldError
from tenants.api.fields import Input, Label, ModelId, Provider, WholeNumber
from tenants.api.pagination import Page
from tenants.api.problems import DATABASE_ERRORS, problem_for
from tenants.api.schema import header
from tenants.api.views import AgentView, TenantView, endpoint, entity_tags
from tenants.bundle.services import build_bundle, bundle_tag, is_from_the_future, start_epoch
from tenants.capabilities.services import tenant_catalog
from tenants.errors import Forbidden, Refused
from tenants.keys.callers import identify
from tenants.keys.roles import AGENTS, READERS


def answer_if_unchanged(request: HttpRequest) -> HttpResponse | None:
    """Nearly every poll finds nothing new. Answered here, it takes a third of the time that DRF would."""
    if_none_match = request.META.get("HTTP_IF_NONE_MATCH")
    if not if_none_match or request.method not in ("GET", "HEAD"):
        return None
    try:
        caller = identify(request.META.get("HTTP_AUTHORIZATION", ""))
    except (Refused, *DATABASE_ERRORS) as error:
        return problem_for(error)
    tag = bundle_tag(caller.workspace_id, caller.epoch, caller.revision, caller.lapsed_consents)
    is_up_to_date = if_none_match.strip() == "*" or tag in entity_tags(if_none_match)
    if caller.role in AGENTS and is_up_to_date:
        return HttpResponseNotModified(headers={"ETag": f'"{tag}"', "Cache-Control": "no-store"})
    return None


class Poll(AgentView):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if response := answer_if_unchanged(request):
            return response
        return super().dispatch(request, *args, **kwargs)

    @endpoint(AGENTS, headers=[header("If-None-Match", "The ETag of the bundle in hand.")], not_modified=True)
    def get(self) -> Bundle:
        """Fetch the bundle.

        It holds all that an agent needs to decide. A 304 renews the lease.
        """
        caller = self.caller
        for held_tag in entity_tags(self.request.headers.get("If-None-Match", "")):
            if is_from_the_future(held_tag, caller.workspace_id, caller.epoch, caller.revision):
                start_epoch(caller.actor, ending=caller.epoch)
        bundle, tag = build_bundle(caller.workspace_id)
        self.headers["ETag"] = f'"{tag}"'
        return with_optional_settings_apart(bundle)


class DecisionQuery(Input):
    provider = Provider()
    model = ModelId()
    agent = Label(required=False, help_text="Defaults to the agent that the key is bound to.")
    seat = Label(required=False)
    prefix_tokens = WholeNumber(required=False, help_text="The stable prefix's size, for the size gate.")


class Decisions(AgentView):
    @endpoint(AGENTS, query=DecisionQuery)
    def get(self) -> Decision:
        """Decide whether and how one call may cache."""
        question: dict[str, Any] = {"agent": self.caller.agent} | self.query
        if self.caller.agent not in (None, question["agent"]):
            raise Forbidden(FieldError("agent", "is not the agent that this key is bound to"))
        bundle = build_bundle(self.caller.workspace_id).bundle
        return resolve(bundle, now=timezone.now(), **question)


class WorkspaceDecisions(TenantView):
    @endpoint(READERS, query=DecisionQuery)
    def get(self) -> Decision:
        """Decide as an agent in this workspace would."""
        bundle = build_bundle(self.named_workspace().id).bundle
        return resolve(bundle, now=timezone.now(), **self.query)


class CapabilityQuery(Input):
    provider = Provider(required=False)
    model = ModelId(required=False, help_text="Any of the model's names.")


class CapabilityList(AgentView):
    @endpoint(AGENTS, query=CapabilityQuery)
    def get(self) -> Page[Capability]:
        """List the capability rows in force."""
        catalog = tenant_catalog()
        wanted_provider = self.query.get("provider")
        wanted_model = self.query.get("model")
        # Each provider and model once, in the catalog's order. A wanted model is looked up at every provider.
        names = dict.fromkeys((row.provider, wanted_model or row.model) for row in catalog.rows)
        rows = []
        for provider, model in names:
            if wanted_provider not in (None, provider):
                continue
            if row := catalog.find(provider, model):
                rows.append(row)
        return Page(rows)


class LiveConsents(AgentView):
    @endpoint(AGENTS)
    def get(self) -> Page[LiveConsent]:
        """List the live consents that reach this workspace."""
        return Page(build_bundle(self.caller.workspace_id).bundle.consents)
