"""What an empty workspace shows: the three steps, and snippets that are ready to paste."""

import json
import shlex
from typing import Any

from tenants.bundle.services import build_bundle
from tenants.policy.sharing import SHARING_CHOICES, chooses_sharing, turns_caching_on
from tenants.web.base import TenantPage


def first_steps(page: TenantPage) -> dict[str, Any]:
    """The context of first_steps.html."""
    workspace = page.workspace.slug
    bundle = build_bundle(page.workspace.id).bundle
    policies = (bundle.tenant_policy, bundle.workspace_policy)
    return {
        "consented": sorted({consent.provider for consent in bundle.consents}),
        "is_caching_on": turns_caching_on(*policies),
        "has_policy": turns_caching_on(*policies) and chooses_sharing(*policies),
        "sharing_choices": SHARING_CHOICES,
        "consent_url": page.action("new-consent"),
        "policy_url": page.action("edit-settings", workspace=workspace),
        "key_url": page.action("new-key", workspace=workspace, role="agent"),
        "snippets": snippets(page.server_url),
    }


def snippets(server_url: str, key: str | None = None) -> dict[str, str]:
    """Examples that send a first event, by title. Without a key, they take it from HOLACACHE_KEY."""
    return {
        "Python": _python_snippet(server_url, key),
        "curl": _curl_snippet(server_url, key),
        "Claude Code's logs": _import_snippet(server_url, key),
    }


def _python_snippet(server_url: str, key: str | None) -> str:
    arguments = f"url={json.dumps(server_url)}"
    if key:
        arguments += f", key={json.dumps(key)}"
    return f"""\
import anthropic
from holacache_client import Holacache

cache = Holacache(agent="my-agent", {arguments})
claude = cache.wrap(anthropic.Anthropic(), session="first-session")
claude.messages.create(model="claude-sonnet-4-6", max_tokens=50, messages=[{{"role": "user", "content": "Hello"}}])"""


def _curl_snippet(server_url: str, key: str | None) -> str:
    url = shlex.quote(server_url)
    secret = key or "$HOLACACHE_KEY"
    return f"""\
curl {url}/api/v1/events \\
  -H "Authorization: Bearer {secret}" -H "Content-Type: application/json" \\
  -d '{{"events": [{{"id": "first-event", "time": "'$(date -u +%FT%TZ)'", "agent": "my-agent",
       "provider": "anthropic", "model": "claude-sonnet-4-6",
       "usage": {{"uncached": 1000, "cache_read": 9000}}}}]}}'"""


def _import_snippet(server_url: str, key: str | None) -> str:
    variables = f"HOLACACHE_URL={shlex.quote(server_url)}"
    if key:
        variables += f" HOLACACHE_KEY={key}"
    return f"{variables} holacache import claude-code ~/.claude/projects"
