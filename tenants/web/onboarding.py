"""What an empty workspace shows: the three steps, and snippets that are ready to paste."""

import json
import shlex
from typing import Any

from holacache_client.rules.bundle import Bundle
from holacache_client.rules.documents import blocks
from tenants.bundle.services import build_bundle
from tenants.web.base import TenantPage


def first_steps(page: TenantPage) -> dict[str, Any]:
    """The context of first_steps.html."""
    workspace = page.workspace.slug
    bundle = build_bundle(page.workspace.id).bundle
    return {
        "consented": sorted({consent.provider for consent in bundle.consents}),
        "has_policy": _turns_caching_on(bundle),
        "consent_url": page.action("new-consent"),
        "policy_url": page.action("edit-settings", workspace=workspace),
        "key_url": page.action("new-key", workspace=workspace, role="agent"),
        "snippets": snippets(page.server_url),
    }


def _turns_caching_on(bundle: Bundle) -> bool:
    for policy in (bundle.tenant_policy, bundle.workspace_policy):
        for block in blocks(policy):
            if block.settings.get("mode") in ("automatic", "expert"):
                return True
    return False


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
