"""The other names that a model id implies, so that the catalog needs one row for all of its spellings."""

import re
from functools import lru_cache


class _Decoration:
    """A part of a model id that does not change which model it is. With no providers named, it applies to all."""

    def __init__(self, pattern: str, *providers: str) -> None:
        self.pattern = re.compile(pattern)
        self.providers = providers


# Removed in order, each from the result of the one before.
_DECORATIONS = (
    # A context size, as in [1m].
    _Decoration(r"\[\w+\]$"),
    # A gateway's prefix, a resource's path or an ARN.
    _Decoration(r"^(anthropic|openai|azure|azure_ai|deepseek)/", "anthropic", "openai", "azure", "deepseek"),
    _Decoration(r"^(.*/)?(models|gemini|google|vertex_ai|anthropic)/", "google", "vertex"),
    _Decoration(r"^(arn:.*:(foundation-model|inference-profile)/|bedrock/(converse/|invoke/)?)", "bedrock"),
    # A region.
    _Decoration(r"^(global|us|us-gov|eu|apac|au|ca|in|jp)\.", "bedrock"),
    # OpenRouter's prefix and variants.
    _Decoration(r"^openrouter/(?=.*/)", "openrouter"),
    _Decoration(r":(beta|thinking|nitro|floor|online|exacto)$", "openrouter"),
    # A version or a date.
    _Decoration(r"-v\d+(:\w+)*$", "bedrock"),
    _Decoration(r"(-v\d+)?@(\d{8}|default|latest)$|-(\d{8}|\d{4}-\d\d-\d\d|latest)$"),
    _Decoration(r"-(00\d|preview(-\d\d-\d+)?)$", "google", "vertex", "openrouter"),
)
# The major version has one digit, since Azure spells GPT-3.5 as gpt-35. A host or a fine-tune puts a prefix first.
_GPT_VERSION = re.compile(r"(?:^|[/.:])gpt-(\d)(?:\.(\d+))?(?![\w.])")
# The first to take `prompt_cache_options`.
_FIRST_WITH_BREAKPOINTS = (5, 6)


@lru_cache(maxsize=4096)
def gpt_family(model: str) -> tuple[int, int] | None:
    """The version of a GPT model that takes breakpoints, such as (6, 2) for `gpt-6.2-astra-law`. Else None."""
    match = _GPT_VERSION.search(model.lower())
    if match is None:
        return None
    version = (int(match[1]), int(match[2] or 0))
    if version < _FIRST_WITH_BREAKPOINTS:
        return None
    return version


@lru_cache(maxsize=4096)
def spellings(provider: str, model: str) -> tuple[str, ...]:
    """`model` itself, then ever plainer forms: without context size, path, region, version and date."""
    names = [model, model.lower()]
    for decoration in _DECORATIONS:
        if not decoration.providers or provider in decoration.providers:
            names.append(decoration.pattern.sub("", names[-1]))
    distinct = dict.fromkeys(names)
    return tuple(name for name in distinct if name)
