"""Classifies a call by the consents that were in force at its own time."""

from typing import NamedTuple

from django.conf import settings
from django.db.models import Q

from diagnostics.storage.calls import END_OF_TIME, SECOND, Call, to_micros
from diagnostics.storage.models.findings import RENEWAL_VERDICTS, UNKNOWN_RETENTION, Verdict
from diagnostics.storage.series import OVERFLOW
from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.consents import CacheUse, accepts_retention, applies_to, retention_of_marker
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.keep_alive import retention_with_renewals
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG
from holacache_client.rules.writes import UNSTATED_TTL
from tenants.consent.models import Consent
from tenants.consent.services import end_of, terms_of
from tenants.workspaces.models import Workspace

_VIOLATIONS = frozenset(verdict.value for verdict in Verdict if verdict.label == "violations")
# A choice: how long after it was recorded a consent may still have been uncommitted, and so unseen by the job.
_LONGEST_COMMIT_SECONDS = 1
# Asks `retention_of_marker` for the model's default.
_NO_TTL = 0


class _ConsentPeriod(NamedTuple):
    """When a consent was in force, in microseconds, and the longest retention that it accepts."""

    start: int
    end: int
    max_retention: int | None
    was_revoked: bool

    @classmethod
    def of(cls, consent: Consent) -> "_ConsentPeriod":
        start = to_micros(consent.recorded_at)
        end = end_of(consent)
        if end is None:
            return cls(start, END_OF_TIME, consent.max_retention_seconds, was_revoked=False)
        return cls(start, to_micros(end), consent.max_retention_seconds, was_revoked=end == consent.revoked_at)


class _ModelFacts:
    """What the catalog and the consents say of one model."""

    def __init__(
        self, capability: Capability | None, caches_only_on_request: bool, periods: list[_ConsentPeriod]
    ) -> None:
        self.capability = capability
        self.caches_only_on_request = caches_only_on_request
        self.periods = periods
        # By the arguments of `_longest_retention`.
        self._retentions: dict[tuple[tuple[int, ...], int | None], int | None] = {}

    def retention(self, call: Call, was_requested: bool) -> int | None:
        """The longest that any of the call's TTLs lets the provider keep the prefix. None if that is not known."""
        written_ttls: tuple[int, ...] = ()
        if call.write_split:
            written_ttls = tuple(call.writes())
        requested_ttl = None
        if was_requested:
            requested_ttl = call.ttl_seconds
        if call.purpose and not requested_ttl:
            requested_ttl = call.last_write_ttl
        key = (written_ttls, requested_ttl)
        if key not in self._retentions:
            self._retentions[key] = self._longest_retention(written_ttls, requested_ttl)
        return self._retentions[key]

    def worst_case_retention(self) -> int | None:
        """For a write whose TTL nobody reported. It may have been any that the model offers."""
        offered = self.capability.ttl_seconds if self.capability else []
        return self._longest_retention(tuple(offered), requested_ttl=None)

    def _longest_retention(self, written_ttls: tuple[int, ...], requested_ttl: int | None) -> int | None:
        ttls = set(written_ttls)
        if requested_ttl:
            ttls.add(requested_ttl)
        if not ttls:
            ttls.add(_NO_TTL)
        retentions = []
        for ttl in ttls:
            retention = retention_of_marker(self.capability, ttl)
            if retention is None:
                return None
            retentions.append(retention)
        return max(retentions)


class ConsentClassifier:
    """Gives a workspace's calls their verdicts. It reads the consents once, so make a new one for each batch."""

    def __init__(self, workspace: Workspace, catalog: Capabilities) -> None:
        self._workspace = workspace
        self._catalog = catalog
        self._enrolled_at = to_micros(workspace.created_at)
        consents = Consent.objects.filter(Q(workspace=None) | Q(workspace=workspace))
        self._consents = list(consents.select_related("workspace"))
        # By provider and model.
        self._models: dict[tuple[str, str], _ModelFacts] = {}

    def classify(self, call: Call, target: PolicyTarget) -> None:
        """Set the call's `verdict` and `retention`. It has neither if it did not use the cache or ask to."""
        model = self._models.get((target.provider, target.model))
        if model is None:
            model = self._look_up(target.provider, target.model)
            self._models[target.provider, target.model] = model
        was_cached = bool(call.cache_read or call.cache_write)
        was_requested = bool(call.requested or call.purpose) or (was_cached and model.caches_only_on_request)

        verdict = None
        retention = None
        if was_requested or was_cached:
            retention = _with_time_kept(call, model.retention(call, was_requested))
            verdict = self._verdict(call.time, model.periods, retention, was_requested).value
            if verdict == Verdict.COVERED and UNSTATED_TTL in call.writes():
                # The default TTL is covered, but the write may have had a longer one.
                retention = _with_time_kept(call, model.worst_case_retention())
                if self._verdict(call.time, model.periods, retention, was_requested) != Verdict.COVERED:
                    verdict = Verdict.UNVERIFIABLE.value
                    retention = None
            if verdict == Verdict.COVERED and call.purpose and call.renewed_time is None:
                # The TTL alone is covered, but nothing shows how long the prompt had been kept already.
                verdict = Verdict.UNVERIFIABLE.value
                retention = None
            if verdict in _VIOLATIONS and target.model == OVERFLOW and self._may_have_consent(target.provider):
                verdict = Verdict.UNVERIFIABLE.value
            if retention is None:
                retention = UNKNOWN_RETENTION
            if call.purpose:
                verdict = RENEWAL_VERDICTS.get(verdict, verdict)

        # Only a consent that the first classification could not see lifts a violation. An edit of the catalog does not.
        would_lift_violation = call.verdict in _VIOLATIONS and verdict not in _VIOLATIONS
        if would_lift_violation and not _has_late_consent(call, model.periods):
            return
        call.verdict = verdict
        call.retention = retention

    def _may_have_consent(self, provider: str) -> bool:
        """Whether any consent could cover a call that has lost its model, or its provider too, to the cap on series."""
        return any(provider in (consent.provider, OVERFLOW) for consent in self._consents)

    def _verdict(self, time: int, periods: list[_ConsentPeriod], retention: int | None, was_requested: bool) -> Verdict:
        if time < self._enrolled_at:
            return Verdict.BEFORE_ENROLMENT
        has_consent = False
        for period in periods:
            if period.start <= time < period.end:
                if accepts_retention(period.max_retention, retention):
                    return Verdict.COVERED
                has_consent = True
        if has_consent and retention is None:
            return Verdict.UNVERIFIABLE
        if not was_requested:
            return Verdict.UNREQUESTED
        lease = settings.LEASE_SECONDS * SECOND
        for period in periods:
            was_just_revoked = period.was_revoked and period.end <= time < period.end + lease
            if was_just_revoked and accepts_retention(period.max_retention, retention):
                return Verdict.VIOLATION_WITHIN_LEASE
        return Verdict.VIOLATION

    def _look_up(self, provider: str, model: str) -> _ModelFacts:
        capability = self._catalog.find(provider, model)
        # The shipped row counts too, so that no row of the tenant's can turn a violation into the provider's doing.
        rows = (capability, SHIPPED_CATALOG.find(provider, model))
        caches_only_on_request = any(row is not None and row.caching == "explicit" for row in rows)
        use = CacheUse(self._workspace.slug, provider, model)
        consents = [consent for consent in self._consents if applies_to(terms_of(consent), self._catalog, use)]
        periods = [_ConsentPeriod.of(consent) for consent in consents]
        return _ModelFacts(capability, caches_only_on_request, periods)


def _with_time_kept(call: Call, retention: int | None) -> int | None:
    """A renewal adds the whole seconds since its session's last real call to its TTL's retention."""
    if call.renewed_time is None:
        return retention
    return retention_with_renewals(retention, (call.time - call.renewed_time) // SECOND)


def _has_late_consent(call: Call, periods: list[_ConsentPeriod]) -> bool:
    """Whether a consent accepts the call, but began too late for the job to be sure to see it when the call arrived."""
    unseen_from = (call.received - _LONGEST_COMMIT_SECONDS) * SECOND
    retention = call.retention
    if retention == UNKNOWN_RETENTION:
        retention = None
    for period in periods:
        is_late = unseen_from <= period.start <= call.time
        if is_late and accepts_retention(period.max_retention, retention):
            return True
    return False
