"""The models that genai-prices lacks, each with a listed model that is known to cost the same."""

import re
from decimal import Decimal
from typing import NamedTuple

from holacache_client.rules.model_ids import spellings

# At the same host. Opus and Sonnet 5.6 are from Anthropic's API guides, and Mythos from litellm 1.114.2.
_SAME_RATES = {
    re.compile(r"(claude-(?:opus|sonnet)-5[-.])6(?![\w.])"): r"\g<1>5",
    re.compile(r"(?<!/)claude-mythos-(5(?:-1)?)(?![\w.]|-\d\b)"): r"claude-fable-\1",
}
# litellm 1.114.2 lists these at their vendors' own rates.
_VENDORS_MODELS = {
    ("openrouter", "anthropic/claude-fable-5.2"): ("anthropic", "claude-fable-5-2"),
    ("openrouter", "openai/gpt-6.2-astra"): ("openai", "gpt-6.2-astra"),
    ("openrouter", "openai/gpt-6.2-sol"): ("openai", "gpt-6.2-sol"),
    ("openrouter", "google/gemini-4-hydrogen"): ("google", "gemini-4-hydrogen"),
    ("bedrock", "openai.gpt-6-cyber"): ("openai", "gpt-6-cyber"),
}
# What Bedrock adds for any id but a `global.` one.
_REGIONAL_FACTOR = Decimal("1.1")


class Equivalent(NamedTuple):
    provider: str
    model: str
    factor: Decimal = Decimal(1)


def equivalent_of(provider: str, model: str, canonical: str) -> Equivalent | None:
    """`canonical` is the model's id in the catalog."""
    if vendors_model := _VENDORS_MODELS.get((provider, canonical)):
        is_regional = provider == "bedrock" and "global." not in model
        if is_regional:
            return Equivalent(*vendors_model, _REGIONAL_FACTOR)
        return Equivalent(*vendors_model)
    # The id as given comes first, since its region decides the price.
    for name in (*spellings(provider, model), canonical):
        for pattern, replacement in _SAME_RATES.items():
            if pattern.search(name):
                return Equivalent(provider, pattern.sub(replacement, name))
    return None
