"""What an empty workspace shows: the three steps, and snippets that are ready to paste."""

import json
import shlex
from typing import Any

from holacache_client.rules.documents import blocks
from tenants.bundle.services import build_bundle
from tenants.web.base import InTenant


def first_steps(page: InTenant) -> dict[str, Any]:
    workspace = page.workspace.slug
    bundle = build_bundle(page.workspace.id).bundle
    modes = {
        block.settings.get("mode") for each in (bundle.tenant_policy, bundle.workspace_policy) for block in blocks(each)
    }
    return {
        "consented": sorted({consent.provider for consent in bundle.consents}),
        "has_policy": bool(modes & {"automatic", "expert"}),
        "consent_url": page.action("new-consent"),
        "policy_url": page.action("edit-settings", workspace=workspace),
        "key_url": page.action("new-key", workspace=workspace, role="agent"),
        "snippets": snippets(page.server_url),
    }


def snippets(server_url: str, key: str | None = None) -> dict[str, str]:
    """Without a key, they take it from HOLACACHE_KEY."""
    url, secret = shlex.quote(server_url), key or "$HOLACACHE_KEY"
    variables = f"HOLACACHE_URL={url}" + (f" HOLACACHE_KEY={key}" if key else "")
    arguments = f"url={json.dumps(server_url)}" + (f", key={json.dumps(key)}" if key else "")
    return {
        "Python": f"""\
import anthropic
from holacache_client import Holacache

cache = Holacache(agent="my-agent", {arguments})
claude = cache.wrap(anthropic.Anthropic(), session="first-session")
claude.messages.create(model="claude-sonnet-4-6", max_tokens=50, messages=[{{"role": "user", "content": "Hello"}}])""",
        "curl": f"""\
curl {url}/api/v1/events \\
  -H "Authorization: Bearer {secret}" -H "Content-Type: application/json" \\
  -d '{{"events": [{{"id": "first-event", "time": "'$(date -u +%FT%TZ)'", "agent": "my-agent",
       "provider": "anthropic", "model": "claude-sonnet-4-6",
       "usage": {{"uncached": 1000, "cache_read": 9000}}}}]}}'""",
        "Claude Code's logs": f"{variables} holacache import claude-code ~/.claude/projects",
    }
