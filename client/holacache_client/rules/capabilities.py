"""What each model can cache, and how a model id finds its row."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from holacache_client.rules.model_ids import gpt_family, spellings

CACHING_KINDS = ("explicit", "implicit", "both", "none")
MARKERS = ("anthropic", "bedrock-converse", "openai", "openai-key", "openrouter", "gemini", "none")

# A write that lives this long or less costs 1.25 times the input rate at every provider that charges for one,
# which one read repays. Longer ones cost 2 or 2.5 times, which takes two.
_SHORT_TTL_SECONDS = 1800


class Capability(Struct, frozen=True, kw_only=True):
    """How one model caches. Strings are open, so that an old client can read a newer server's rows."""

    provider: str
    model: str
    aliases: list[str] = []
    caching: str = "none"
    marker: str = "none"
    ttl_seconds: list[int] = []
    default_ttl_seconds: int | None = None
    retention_seconds: dict[str, int | None] | None = None
    min_prefix_tokens: int = 0
    max_breakpoints: int = 0
    paid_write: bool = False
    break_even_reuses: dict[str, int] = {}
    can_disable: bool = False
    policy_url: str | None = None
    source: str | None = None
    as_of: str | None = None
    origin: Literal["shipped", "tenant"] = "shipped"

    @property
    def can_cache(self) -> bool:
        return self.caching in CACHING_KINDS and self.caching != "none"

    def retention(self, ttl_seconds: int | None) -> int | None:
        """How long the provider may keep a prefix after its last use, or None if that is not known."""
        by_ttl = self.retention_seconds or {}
        ttl = ttl_seconds if ttl_seconds in self.ttl_seconds else self.default_ttl_seconds
        if ttl in self.ttl_seconds and str(ttl) in by_ttl:
            return by_ttl[str(ttl)]
        if ttl == self.default_ttl_seconds:
            return by_ttl.get("default")
        # `default` is the retention at the default TTL, and says nothing of a longer one.
        return None

    def reuses_to_break_even(self, ttl_seconds: int | None) -> int:
        """How many reads repay the premium of one write."""
        if str(ttl_seconds) in self.break_even_reuses:
            return self.break_even_reuses[str(ttl_seconds)]
        if (ttl_seconds or 0) <= _SHORT_TTL_SECONDS:
            return 1
        return 2


def no_laxer_than(shipped: Capability, own: Capability) -> Capability:
    """A tenant's row, with the retention and the write premium that the shipped row obliges it to have."""
    if not shipped.can_cache:
        return own
    retention = {str(ttl): _longer_retention(shipped, own, ttl) for ttl in own.ttl_seconds}
    retention["default"] = _longer_retention(shipped, own, None)
    paid_write = own.paid_write or shipped.paid_write
    if all(seconds is None for seconds in retention.values()):
        return replace(own, retention_seconds=None, paid_write=paid_write)
    return replace(own, retention_seconds=retention, paid_write=paid_write)


def _longer_retention(shipped: Capability, own: Capability, ttl: int | None) -> int | None:
    """The longer of the two rows' retentions at a TTL, or None if either is not known."""
    # A request that names no TTL gets the provider's default, whatever the tenant's row calls the default.
    shipped_retention = shipped.retention(ttl)
    own_retention = own.retention(ttl)
    if shipped_retention is None or own_retention is None:
        return None
    asked_ttl = ttl
    if shipped.ttl_seconds and not own.ttl_seconds:
        # A row that lists no TTLs still has its default in every decision, and agents may ask for that.
        asked_ttl = own.default_ttl_seconds
    return max(shipped_retention, own_retention, asked_ttl or 0)


class _Index:
    """Rows of one origin, by their ids and their aliases."""

    def __init__(self, rows: Iterable[Capability]) -> None:
        self.exact = {(row.provider, row.model): row for row in rows}
        self._by_any_name: dict[tuple[str, str], Capability] = {}
        for row in self.exact.values():
            for alias in row.aliases:
                self._by_any_name[row.provider, alias] = row
        self._by_any_name |= self.exact

    def by_alias(self, provider: str, model: str) -> Capability | None:
        for name in spellings(provider, model):
            if row := self._by_any_name.get((provider, name)):
                return row
        return None

    def by_family(self, provider: str, model: str) -> Capability | None:
        """A row for a variant such as `gpt-6.2-astra-law`, which is another model but caches as its family does."""
        family = gpt_family(model)
        if family is None:
            return None
        for row in self.exact.values():
            if row.provider == provider and gpt_family(row.model) == family:
                return replace(row, model=spellings(provider, model)[-1], aliases=[])
        return None


class Capabilities:
    """The catalog: the shipped rows and one tenant's."""

    def __init__(self, rows: Iterable[Capability]) -> None:
        self.rows = list(rows)
        self._own = _Index(row for row in self.rows if row.origin == "tenant")
        self._shipped = _Index(row for row in self.rows if row.origin == "shipped")

    def find(self, provider: str, model: str) -> Capability | None:
        """By the tenant's exact id, the shipped exact id, the tenant's alias, the shipped alias, then the family."""
        own = self._own.exact.get((provider, model))
        if own is None and (provider, model) not in self._shipped.exact:
            own = self._own.by_alias(provider, model)
        shipped = self._shipped.by_alias(provider, model)
        if own is None and shipped is not None:
            # A tenant's row for a shipped model also serves the shipped aliases of that model.
            own = self._own.exact.get((provider, shipped.model))
        if own is None:
            return shipped or self._shipped.by_family(provider, model)
        # The name that was asked for and the tenant's id for it may each lead to a shipped row.
        for floor in (shipped, self._shipped.by_alias(provider, own.model)):
            if floor is not None:
                own = no_laxer_than(floor, own)
        return own

    def canonical(self, provider: str, model: str) -> str:
        """The id of the model's row."""
        row = self.find(provider, model)
        if row is None:
            return model
        return row.model

    def identity(self, provider: str, model: str) -> str:
        """Equal for two names of one model, even where the tenant has a row for only one of them."""
        canonical = self.canonical(provider, model)
        shipped = self._shipped.by_alias(provider, canonical)
        if shipped is None:
            return canonical
        return shipped.model
