"""The routes that list, refresh, apply and undo advice."""

from diagnostics.advice.items import Item, best_among, ranked, total_saving
from diagnostics.advice.models import Advice
from diagnostics.advice.services import apply_advice, find_item, is_refreshing, request_refresh, undo_advice
from diagnostics.advice.ttl_costs import TtlCosts, ttl_costs
from diagnostics.reports.api import Range, TargetFilters
from diagnostics.storage.selection import Selection
from tenants.api.fields import Flag, Input, WorkspaceSlug
from tenants.api.pagination import Page
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import READERS, WRITERS


class Refresh(Range):
    workspace = WorkspaceSlug(required=False)


class Confirmation(Input):
    widen_sharing = Flag(default=False, help_text="Needed for advice of the kind share_instructions.")


class AdviceList(Page[Item], kw_only=True):
    """`saving_usd` sums the best open item of each seat and model."""

    saving_usd: str
    is_refreshing: bool


def _advice_list(**filters: object) -> AdviceList:
    # Asked before the list is read. Otherwise a job that ended in between would make an old list look up to date.
    is_unfinished = is_refreshing()
    items = ranked(Advice.objects.filter(**filters))
    return AdviceList(items, saving_usd=total_saving(best_among(items)), is_refreshing=is_unfinished)


class AllAdvice(TenantView):
    @endpoint(READERS, query=TargetFilters)
    def get(self) -> AdviceList:
        """List the advice: the open items by saving, then the applied and undone ones."""
        return _advice_list(**self.query)


class AdviceRefresh(TenantView):
    @endpoint(WRITERS, query=Refresh, body=Refresh)
    def post(self) -> AdviceList:
        """Work the advice out again.

        For the last 30 days, or a range. Beyond 100,000 calls a job does it, and `is_refreshing` says so.
        """
        request_refresh(self.caller.tenant_id, self.query | self.body)
        return _advice_list()


class TtlCostList(TenantView):
    @endpoint(READERS, query=Refresh)
    def get(self) -> Page[TtlCosts]:
        """List what each model's latest calls would have cost at each of its TTLs."""
        return Page(ttl_costs(Selection.of(self.query)))


class OneAdvice(TenantView):
    @endpoint(READERS)
    def get(self) -> Item:
        """Read a piece of advice."""
        return find_item(self.kwargs["id"])


class Application(TenantView):
    @endpoint(WRITERS, body=Confirmation, refusals=(409,))
    def post(self) -> Item:
        """Apply advice, as one revision of the workspace's policy.

        It is refused if the policy has changed since the advice was worked out.
        """
        return apply_advice(self.caller.actor, self.kwargs["id"], **self.body)


class Undoing(TenantView):
    @endpoint(WRITERS, refusals=(409,))
    def post(self) -> Item:
        """Undo applied advice, as a new revision."""
        return undo_advice(self.caller.actor, self.kwargs["id"])
