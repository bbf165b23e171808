"""What an empty workspace shows: the three steps, and snippets that are ready to paste."""

import json
import shlex
from typing import Any

from django.utils import timezone

from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision, consents_for, resolve
from holacache_client.rules.documents import blocks
from tenants.bundle.services import build_bundle
from tenants.consent.reach import is_covered
from tenants.policy.sharing import SHARING_CHOICES, chooses_sharing, turns_caching_on
from tenants.web.base import TenantPage

_PROVIDER = "anthropic"
_MODEL = "claude-sonnet-4-6"


def first_steps(page: TenantPage) -> dict[str, Any]:
    """The context of first_steps.html. A step is done only if a call would really cache."""
    workspace = page.workspace.slug
    bundle = build_bundle(page.workspace.id).bundle
    policies = (bundle.tenant_policy, bundle.workspace_policy)
    models = _consented_models(bundle)
    decisions = _decisions(bundle, models)
    would_cache = any(decision.will_cache for decision in decisions)
    obstacle = ""
    if turns_caching_on(*policies) and not would_cache:
        obstacle = decisions[0].explanation if decisions else "It needs a consent."
    return {
        "consented": sorted({provider for provider, _ in models}),
        "has_idle_consent": bool(bundle.consents) and not models,
        "is_caching_on": would_cache,
        "has_policy": would_cache and chooses_sharing(*policies),
        "obstacle": obstacle,
        "must_choose_sharing": turns_caching_on(*policies) and not chooses_sharing(*policies),
        "sharing_choices": SHARING_CHOICES,
        "consent_url": page.action("new-consent"),
        "policy_url": page.action("edit-settings", workspace=workspace),
        "key_url": page.action("new-key", workspace=workspace, role="agent"),
        "snippets": snippets(page.server_url, bundle),
    }


def _consented_models(bundle: Bundle) -> list[tuple[str, str]]:
    """The provider and the name of each model that a consent lets cache."""
    now = timezone.now()
    models = []
    for row in bundle.catalog.rows:
        if not row.can_cache:
            continue
        consents = consents_for(bundle, row.provider, row.model, now)
        if any(is_covered(row, consent.max_retention_seconds) for consent in consents):
            models.append((row.provider, row.model))
    return models


def _decisions(bundle: Bundle, models: list[tuple[str, str]]) -> list[Decision]:
    """For these models, and each agent and seat that a policy names. Those that a policy turns on come first."""
    now = timezone.now()
    all_blocks = [*blocks(bundle.tenant_policy), *blocks(bundle.workspace_policy)]
    callers = dict.fromkeys((block.agent, block.seat) for block in all_blocks)
    decisions = []
    for agent, seat in callers:
        for provider, model in models:
            decisions.append(resolve(bundle, provider, model, now=now, agent=agent, seat=seat))
    return sorted(decisions, key=lambda decision: decision.mode == "off")


def snippets(server_url: str, bundle: Bundle, key: str | None = None) -> dict[str, str]:
    """Examples that send a first event, by title. Without a key, they take it from HOLACACHE_KEY."""
    return {
        "Python": _python_snippet(server_url, key),
        "curl": _curl_snippet(server_url, bundle, key),
        "Claude Code's logs": _import_snippet(server_url, key),
    }


def _python_snippet(server_url: str, key: str | None) -> str:
    arguments = f"url={json.dumps(server_url)}"
    if key:
        arguments += f", key={json.dumps(key)}"
    return f"""\
# First, in a clone of holacache: pip install ./client anthropic
import anthropic
from holacache_client import Holacache

cache = Holacache(agent="my-agent", {arguments})
claude = cache.wrap(anthropic.Anthropic(), session="first-session")
# A provider caches only a long prompt. The first call writes this one, and the second reads it.
system = "Answer in one short sentence. " * 700
for question in ("What is a cache?", "What is a token?"):
    messages = [{{"role": "user", "content": question}}]
    claude.messages.create(model="{_MODEL}", max_tokens=50, system=system, messages=messages)"""


def _curl_snippet(server_url: str, bundle: Bundle, key: str | None) -> str:
    url = shlex.quote(server_url)
    secret = key or "$HOLACACHE_KEY"
    # A made-up read that no consent covers would be a violation, and those are kept for good.
    usage = {"uncached": 10000, "cache_read": 0, "cache_write": 0}
    if (_PROVIDER, _MODEL) in _consented_models(bundle):
        usage = {"uncached": 1000, "cache_read": 9000}
    return f"""\
curl {url}/api/v1/events \\
  -H "Authorization: Bearer {secret}" -H "Content-Type: application/json" \\
  -d '{{"events": [{{"id": "sample-'$(date +%s)-$RANDOM'", "time": "'$(date -u +%FT%TZ)'",
       "agent": "my-agent", "provider": "{_PROVIDER}", "model": "{_MODEL}",
       "usage": {json.dumps(usage)}}}]}}'"""


def _import_snippet(server_url: str, key: str | None) -> str:
    variables = f"HOLACACHE_URL={shlex.quote(server_url)}"
    if key:
        variables += f" HOLACACHE_KEY={key}"
    return f"""\
# First, in a clone of holacache: pip install ./client
{variables} holacache-agent import claude-code"""
