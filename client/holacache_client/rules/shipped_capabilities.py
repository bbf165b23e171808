"""The shipped capability rows. A vendor's models are listed once, and each host adds its own ids and rules."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.durations import FIVE_MINUTES, HALF_HOUR, HOUR, TWELVE_HOURS

AS_OF = "2026-12-25"

_TEN_MINUTES = 600
_DAY = 86400

# The most cache breakpoints that a request may have, at every provider that takes them.
_MAX_BREAKPOINTS = 4
# Vertex asks more of this one model than the Gemini API does.
_ARGON_MIN_PREFIX_ON_VERTEX = 6144

# Each provider's own account of its caching: where the facts come from, and what to read before consenting.
_GUIDES = {
    "anthropic": "https://platform.claude.com/docs/en/build-with-claude/prompt-caching",
    "openai": "https://developers.openai.com/api/docs/guides/prompt-caching",
    "google": "https://ai.google.dev/gemini-api/docs/caching",
    "bedrock": "https://docs.aws.amazon.com/bedrock/latest/userguide/prompt-caching.html",
    "vertex": "https://docs.cloud.google.com/gemini-enterprise-agent-platform/models/context-cache/context-cache-overview",
    "azure": "https://learn.microsoft.com/en-us/azure/foundry/openai/how-to/prompt-caching",
    "openrouter": "https://openrouter.ai/docs/guides/best-practices/prompt-caching",
    "deepseek": "https://api-docs.deepseek.com/guides/kv_cache/",
}
# Notes on where a model's minimum prefix comes from.
_LITELLM = "minimum prefix from litellm 1.114.2"
_ASSUMED = "minimum prefix assumed"


class _Model(NamedTuple):
    name: str
    min_prefix_tokens: int
    # Where the minimum comes from, if not from the vendor's guide.
    note: str | None = None


def _models(min_prefix_tokens: int, names: str, note: str | None = None) -> list[_Model]:
    """Models that share a minimum prefix. `names` are separated by spaces."""
    return [_Model(name, min_prefix_tokens, note) for name in names.split()]


_CLAUDE = [
    *_models(512, "opus-5-6 sonnet-5-6", _ASSUMED),
    *_models(512, "opus-5-5 sonnet-5-5 haiku-5-5 fable-5-2 fable-5-1 mythos-5-2 mythos-5-1", _LITELLM),
    *_models(512, "opus-5 fable-5 mythos-5"),
    *_models(1024, "opus-4-8 sonnet-5 sonnet-4-6 sonnet-4-5"),
    *_models(2048, "opus-4-7"),
    *_models(4096, "opus-4-6 opus-4-5 haiku-4-5"),
]
# The clouds have no 1-hour TTL for these.
_OLDER_CLAUDE = [
    *_models(1024, "opus-4-1 opus-4 sonnet-4", _LITELLM),
    *_models(1024, "3-7-sonnet 3-5-sonnet", _ASSUMED),
    *_models(2048, "3-5-haiku", _ASSUMED),
]
_GPT_WITH_BREAKPOINTS = _models(
    1024,
    """gpt-6.3-astra gpt-6.2-astra gpt-6.2-sol gpt-6.1-sol gpt-6.1-terra gpt-6-astra gpt-6-sol gpt-6-luna gpt-6-cyber
    gpt-5.6-sol gpt-5.6-terra gpt-5.6-luna gpt-5.6-cyber""",
)
_OLDER_GPT = _models(
    1024,
    """gpt-5.5 gpt-5.4 gpt-5.4-mini gpt-5.4-nano gpt-5.3-chat gpt-5.3-codex gpt-5.2 gpt-5.2-chat gpt-5.2-codex
    gpt-5.1 gpt-5.1-chat gpt-5.1-codex gpt-5.1-codex-max gpt-5.1-codex-mini gpt-5 gpt-5-chat gpt-5-codex gpt-5-mini
    gpt-5-nano gpt-4.1 gpt-4.1-mini gpt-4.1-nano gpt-4o gpt-4o-mini o4-mini o3 o3-mini o1""",
)
_GPT_WITHOUT_CACHE = _models(0, "gpt-4-turbo gpt-4 gpt-3.5-turbo")
_GEMINI = [
    *_models(4096, "gemini-4-argon gemini-4-carbon gemini-4-hydrogen gemini-4-neon", _LITELLM),
    *_models(4096, "gemini-3.8-flash gemini-3.7-flash gemini-3.6-flash gemini-3.5-flash gemini-3.1-pro-preview"),
    *_models(4096, "gemini-3.5-flash-lite gemini-3.1-flash-lite gemini-3-pro-preview gemini-3-flash-preview", _ASSUMED),
    *_models(2048, "gemini-2.5-pro gemini-2.5-flash"),
    *_models(2048, "gemini-2.5-flash-lite", _ASSUMED),
]
_NOVA = [
    *_models(1024, "nova-pro"),
    *_models(1536, "nova-lite nova-micro"),
    *_models(1024, "nova-premier nova-2-lite", _ASSUMED),
]
_DEEPSEEK = _models(1024, "deepseek-v4-pro deepseek-v4-flash deepseek-flash deepseek-chat deepseek-reasoner", _ASSUMED)
_DEEPSEEK_ON_OPENROUTER = _models(1024, "deepseek-v4-pro deepseek-v4-flash deepseek-v4.1-flash deepseek-chat", _ASSUMED)

_ALIASES = {
    "claude-opus-4": ["claude-opus-4-0"],
    "claude-sonnet-4": ["claude-sonnet-4-0"],
    "gpt-5.6-sol": ["gpt-5.6"],
    "gemini-3.1-pro-preview": ["gemini-3.1-pro-preview-customtools"],
}


def _explicit_caching(*ttls: int, **other_rules: Any) -> dict[str, Any]:
    """Rules for caching only where the request says, and forgetting at the TTL. The first TTL is the default."""
    default_ttl = ttls[0]
    retention = {str(ttl): ttl for ttl in ttls}
    retention["default"] = default_ttl
    return {
        "caching": "explicit",
        "ttl_seconds": list(ttls),
        "default_ttl_seconds": default_ttl,
        "retention_seconds": retention,
        "max_breakpoints": _MAX_BREAKPOINTS,
        "can_disable": True,
        **other_rules,
    }


# OpenAI's TTL is a minimum and it states no ceiling, so the 24 hours of its older models are assumed.
_GPT_RULES = {
    "caching": "both",
    "marker": "openai",
    "ttl_seconds": [HALF_HOUR, TWELVE_HOURS],
    "default_ttl_seconds": HALF_HOUR,
    "retention_seconds": {str(HALF_HOUR): _DAY, str(TWELVE_HOURS): _DAY, "default": _DAY},
    "max_breakpoints": _MAX_BREAKPOINTS,
    "paid_write": True,
    "can_disable": True,
}
_OLDER_GPT_RULES = {
    "caching": "implicit",
    "marker": "openai-key",
    "default_ttl_seconds": HALF_HOUR,
    "retention_seconds": {"default": _DAY},
}


def _row(provider: str, vendor: str, model: _Model, names: list[str], rules: dict[str, Any]) -> Capability:
    """The row of a vendor's model at the provider that hosts it. The first name is its id, and the rest aliases."""
    model_id, *aliases = _without_repeats(names)
    sources = [_GUIDES[provider], _GUIDES[vendor]]
    if model.note:
        sources.append(model.note)
    return Capability(
        provider=provider,
        model=model_id,
        aliases=aliases,
        min_prefix_tokens=model.min_prefix_tokens,
        policy_url=_GUIDES[provider],
        source="; ".join(_without_repeats(sources)),
        as_of=AS_OF,
        **rules,
    )


def _without_repeats(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _with_aliases(name: str) -> list[str]:
    return [name, *_ALIASES.get(name, [])]


def _claude_rows() -> Iterator[Capability]:
    for model in _CLAUDE + _OLDER_CLAUDE:
        name = f"claude-{model.name}"
        names = _with_aliases(name)
        rules = _explicit_caching(FIVE_MINUTES, HOUR, marker="anthropic", paid_write=True)
        cloud_rules = rules
        if model in _OLDER_CLAUDE:
            cloud_rules = _explicit_caching(FIVE_MINUTES, marker="anthropic", paid_write=True)
        bedrock_rules = cloud_rules | {"marker": "bedrock-converse"}
        openrouter_rules = rules | {"marker": "openrouter"}
        yield _row("anthropic", "anthropic", model, names, rules)
        yield _row("vertex", "anthropic", model, names, cloud_rules)
        yield _row("azure", "anthropic", model, names, cloud_rules)
        yield _row("bedrock", "anthropic", model, [f"anthropic.{name}", *names], bedrock_rules)
        yield _row("openrouter", "anthropic", model, _claude_names_on_openrouter(model), openrouter_rules)


def _claude_names_on_openrouter(model: _Model) -> list[str]:
    """OpenRouter writes the version with a dot, and in dated ids puts it before the family."""
    words = model.name.split("-")
    (family,) = [word for word in words if word.isalpha()]
    version = ".".join(word for word in words if word.isdigit())
    family_first = f"anthropic/claude-{family}-{version}"
    version_first = f"anthropic/claude-{version}-{family}"
    vendor_name = f"anthropic/claude-{model.name}"
    # The id keeps the order of the vendor's own name.
    if words[0] == family:
        return [family_first, version_first, vendor_name]
    return [version_first, family_first, vendor_name]


def _gpt_rows() -> Iterator[Capability]:
    for model in _GPT_WITH_BREAKPOINTS:
        yield from _rows_of_gpt(model, _GPT_RULES, azure_rules=_GPT_RULES)
        # No source says how long Bedrock keeps these.
        bedrock_rules = _GPT_RULES | {"retention_seconds": None}
        bedrock_names = [f"openai.{model.name}", *_with_aliases(model.name)]
        yield _row("bedrock", "openai", model, bedrock_names, bedrock_rules)
    for model in _OLDER_GPT:
        azure_rules = dict(_OLDER_GPT_RULES)
        if model.name != "gpt-5.5":
            # Azure keeps the models before 5.5 in memory, for about ten idle minutes.
            azure_rules["default_ttl_seconds"] = _TEN_MINUTES
        yield from _rows_of_gpt(model, _OLDER_GPT_RULES, azure_rules)
    for model in _GPT_WITHOUT_CACHE:
        yield from _rows_of_gpt(model, rules={}, azure_rules={})


def _rows_of_gpt(model: _Model, rules: dict[str, Any], azure_rules: dict[str, Any]) -> Iterator[Capability]:
    """One model's rows at the three providers that host every GPT model."""
    names = _with_aliases(model.name)
    yield _row("openai", "openai", model, names, rules)
    yield _row("azure", "openai", model, names, azure_rules)
    yield _row("openrouter", "openai", model, [f"openai/{name}" for name in names], rules)


def _gemini_rows() -> Iterator[Capability]:
    """holacache uses only Gemini's implicit cache, whose life and retention Google does not state."""
    for model in _GEMINI:
        names = _with_aliases(model.name)
        if model.name.endswith("-preview"):
            names.append(model.name.removesuffix("-preview"))
        rules = {"caching": "both", "marker": "gemini"}
        if model.name.startswith("gemini-4"):
            rules["caching"] = "implicit"
        on_vertex = model
        if model.name == "gemini-4-argon":
            on_vertex = model._replace(min_prefix_tokens=_ARGON_MIN_PREFIX_ON_VERTEX)
        yield _row("google", "google", model, names, rules)
        yield _row("vertex", "google", on_vertex, names, rules)
        yield _row("openrouter", "google", model, [f"google/{name}" for name in names], {"caching": "implicit"})


def _nova_rows() -> Iterator[Capability]:
    for model in _NOVA:
        rules = _explicit_caching(FIVE_MINUTES, marker="bedrock-converse")
        yield _row("bedrock", "bedrock", model, [f"amazon.{model.name}"], rules)


def _deepseek_rows() -> Iterator[Capability]:
    rules = {"caching": "implicit"}
    for model in _DEEPSEEK:
        yield _row("deepseek", "deepseek", model, [model.name], rules)
    for model in _DEEPSEEK_ON_OPENROUTER:
        yield _row("openrouter", "deepseek", model, [f"deepseek/{model.name}"], rules)


SHIPPED: list[Capability] = sorted(
    [*_claude_rows(), *_gpt_rows(), *_gemini_rows(), *_nova_rows(), *_deepseek_rows()],
    key=lambda row: (row.provider, row.model),
)
SHIPPED_CATALOG = Capabilities(SHIPPED)
