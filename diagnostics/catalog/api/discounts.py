"""The routes for discounts."""

from diagnostics.catalog.services.discounts import DiscountInfo, add_discount
from diagnostics.pricing.models import Discount
from tenants.api.fields import Amount, Input, Provider, Time
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import READERS, WRITERS


class NewDiscount(Input):
    provider = Provider()
    percent = Amount("0", "100", help_text="Off the list prices. 0 ends an earlier discount.")
    effective_from = Time()


class Discounts(TenantView):
    @endpoint(READERS, query=PageQuery)
    def get(self) -> Page[DiscountInfo]:
        """List discounts."""
        return paginate(self, Discount.objects.all(), DiscountInfo.of)

    @endpoint(WRITERS, body=NewDiscount, status=201)
    def post(self) -> DiscountInfo:
        """Add a discount on a provider's list prices.

        Raw events from `effective_from` on are repriced. Your own prices stay as they are. To correct a discount, add
        another with the same `effective_from`.
        """
        return add_discount(self.caller.actor, **self.body)
