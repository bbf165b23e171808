"""Classes a call by the consents that were in force at its own time."""

from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Q

from diagnostics.storage.calls import END_OF_TIME, SECOND, Call, to_micros
from diagnostics.storage.models.findings import UNKNOWN_RETENTION, Verdict
from diagnostics.storage.series import OVERFLOW
from holacache.catalog.capabilities import SHIPPED_CATALOG
from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.consents import CacheUse, accepts_retention, applies_to, retention_of_marker
from holacache_client.rules.dimensions import (
    PolicyTarget,
)
from tenants.consent.models import Consent
from tenants.consent.services import end_of, terms_of
from tenants.workspaces.models import Workspace

_VIOLATIONS = (Verdict.VIOLATION, Verdict.VIOLATION_WITHIN_LEASE)
_LONGEST_COMMIT_SECONDS = 1


class _Term(NamedTuple):
    start: int
    end: int
    limit: int | None
    was_revoked: bool

    @classmethod
    def of(cls, consent: Consent) -> "_Term":
        end = end_of(consent)
        was_revoked = end is not None and end == consent.revoked_at
        return cls(
            to_micros(consent.recorded_at),
            to_micros(end) if end else END_OF_TIME,
            consent.max_retention_seconds,
            was_revoked,
        )


class _Model:
    def __init__(self, capability: Capability | None, only_on_request: bool, terms: list[_Term]) -> None:
        self.capability, self.only_on_request, self.terms = capability, only_on_request, terms
        self._retentions: dict[tuple[Any, ...], int | None] = {}

    def retention(self, call: Call, was_asked: bool) -> int | None:
        """The longest that any of the call's TTLs lets the provider keep the prefix."""
        facts = (call.ttl_seconds, call.write_split and (*call.writes(),), was_asked)
        if facts not in self._retentions:
            ttls = {*(facts[1] or ()), *([call.ttl_seconds] if was_asked and call.ttl_seconds else [])} or {0}
            kept = [retention_of_marker(self.capability, ttl) for ttl in ttls]
            self._retentions[facts] = None if None in kept else max(seconds or 0 for seconds in kept)
        return self._retentions[facts]


class ConsentClassifier:
    def __init__(self, workspace: Workspace, catalog: Capabilities) -> None:
        self._catalog, self._enrolled = catalog, to_micros(workspace.created_at)
        self._consents = list(
            Consent.objects.filter(Q(workspace=None) | Q(workspace=workspace)).select_related("workspace")
        )
        self._workspace = workspace
        self._models: dict[tuple[str, str], _Model] = {}

    def classify(self, call: Call, target: PolicyTarget) -> None:
        model = self._models.get((target.provider, target.model)) or self._learn(target.provider, target.model)
        was_cached = bool(call.cache_read or call.cache_write)
        was_asked = bool(call.requested) or (was_cached and model.only_on_request)
        verdict = retention = None
        if was_asked or was_cached:
            retention = model.retention(call, was_asked)
            verdict = self._verdict(call.time, model.terms, retention, was_asked).value
            if verdict in _VIOLATIONS and target.model == OVERFLOW and self._may_have_consent(target.provider):
                verdict = Verdict.UNVERIFIABLE.value
        if call.verdict in _VIOLATIONS and verdict not in _VIOLATIONS:
            # Only a consent that the first judgement could not see lifts a violation. An edit of the catalog does not.
            unseen = (call.received - _LONGEST_COMMIT_SECONDS) * SECOND
            kept = None if call.retention == UNKNOWN_RETENTION else call.retention
            late = (term for term in model.terms if unseen <= term.start <= call.time)
            if not any(accepts_retention(term.limit, kept) for term in late):
                return
        call.verdict = verdict
        call.retention = UNKNOWN_RETENTION if verdict and retention is None else retention

    def _may_have_consent(self, provider: str) -> bool:
        """For a call that has lost its model, or its provider too, to the cap on series."""
        return any(provider in (consent.provider, OVERFLOW) for consent in self._consents)

    def _verdict(self, time: int, terms: list[_Term], retention: int | None, was_asked: bool) -> Verdict:
        if time < self._enrolled:
            return Verdict.BEFORE_ENROLMENT
        has_consent = False
        for term in terms:
            if term.start <= time < term.end:
                if accepts_retention(term.limit, retention):
                    return Verdict.COVERED
                has_consent = True
        if has_consent and retention is None:
            return Verdict.UNVERIFIABLE
        if not was_asked:
            return Verdict.UNREQUESTED
        lease = settings.LEASE_SECONDS * SECOND
        revoked = (term for term in terms if term.was_revoked and term.end <= time < term.end + lease)
        is_excused = any(accepts_retention(term.limit, retention) for term in revoked)
        return Verdict.VIOLATION_WITHIN_LEASE if is_excused else Verdict.VIOLATION

    def _learn(self, provider: str, model: str) -> _Model:
        capability = self._catalog.find(provider, model)
        # The shipped row too, so that no row of the tenant's can turn a violation into the provider's doing.
        rows = (capability, SHIPPED_CATALOG.find(provider, model))
        use = CacheUse(self._workspace.slug, provider, model)
        terms = [_Term.of(consent) for consent in self._consents if applies_to(terms_of(consent), self._catalog, use)]
        learnt = _Model(capability, any(row and row.caching == "explicit" for row in rows), terms)
        return self._models.setdefault((provider, model), learnt)
