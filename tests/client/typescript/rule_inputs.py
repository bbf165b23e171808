"""Generated inputs for the rules. Each function draws from a seeded `Random`, and most of what it draws is valid."""

import copy
import json

from holacache_client.rules.shipped_capabilities import SHIPPED
from tests.cases import cases
from tests.client.replies import as_json

BUNDLE = cases("resolver", section="bundle")
NOW = cases("resolver", section="now")
ODD_VALUES = [None, True, False, 0, 1, -1, 1.5, 2**31, "", "7", "future", [], ["off"], {}, {"constructor": 1}]
# With those that every JavaScript object inherits.
NAMES = ["mira", "mira", "mira", "constructor", "__proto__", "toString", "é.7"]
# UTF-16 and code points put the last two in different orders.
ALIASES = ["paid-alias", "paid-\uff21", "paid-\U0001d400"]
MODELS = ["paid", "paid", "PAID", "paid-20261225", "free", "daylong", "opaque", "plain", "constructor", *ALIASES]
SETTINGS = {
    "mode": ["automatic", "automatic", "automatic", "expert", "expert", "off", "disabled"],
    "breakpoints": [[], ["tools"], ["system.0", "system", "turn.1", "turn.2", "turn.3"], ["turn.1\n"]],
    "ttl_seconds": [300, 300, 1800, 3600],
    "min_prefix_tokens": [0, 4000],
    "expected_reuses": [0, 1, 2],
    "strategy": ["designed", "within_run"],
    "sharing": ["session", "principal", "workspace"],
    "share_instructions": [False, True],
    "caller_markers": ["keep", "replace"],
    "keep_alive_seconds": [0, 600, 7200],
}
CREDENTIAL_STARTS = [
    *["sk-", "rk_live_", "AKIA", "ABSK", "bedrock-api-key-", "AIza", "ya29."],
    *["ghp_", "github_pat_", "glpat-", "xoxb-", "hck_", "xai-", "eyJ12345678."],
]
LABEL_PARTS = [
    *"aZ7_.:-/@+ \t\n\u00a0\u200d",
    # Letters with odd cases, other scripts and digits, two characters beyond U+FFFF, and half of one.
    *"\u0130\u0131\u017fé中हिं٣½😀\U0001d400\ud83d",
    *["[1m]", "www.", "home/", "//", "c:", "localhost", "10.0.0.1", "example.com", ":80", "/v1", "/api"],
    *[".JSON", ".py", "file:", "me@host.org", "A" * 16, "b" * 31, "\U0001d400" * 31],
    *CREDENTIAL_STARTS,
]
MODEL_PREFIXES = [
    *["anthropic/", "openai/", "azure_ai/", "models/", "projects/p/google/", "bedrock/converse/", "us.", "us-gov."],
    *["openrouter/", "ft:", "arn:aws:bedrock:us-east-1:1:inference-profile/eu."],
]
MODEL_SUFFIXES = [
    *["[1m]", "[é]", "-v1:0", "-v2@20261225", "@default", "-20261225", "-2026-12-25", "-latest", "-001"],
    *["-preview-05-20", ":beta", "-law", "é"],
]


def some(random, share=0.5, **choices):
    """An object with some of these fields, each with one of its values."""
    return {name: random.choice(values) for name, values in choices.items() if random.random() < share}


def damaged(random, value, odd_values=ODD_VALUES):
    """A copy in which one value, at any depth, is odd, missing or under another name."""
    value = json.loads(json.dumps(value))
    places = list(_places_in(value))
    if not places:
        return value
    holder, key = random.choice(places)
    holder[key] = copy.deepcopy(random.choice(odd_values))
    if isinstance(holder, dict) and random.random() < 0.3:
        holder[random.choice(NAMES)] = holder.pop(key)
    return value


def _places_in(holder):
    if isinstance(holder, list | dict):
        for key in range(len(holder)) if isinstance(holder, list) else holder:
            yield holder, key
            yield from _places_in(holder[key])


def _settings(random):
    return some(random, 0.15, **SETTINGS)


def _models(random):
    names = random.sample([*MODELS, "*", "*"], random.randrange(6))
    return {f"{random.choice(['acme', 'acme', 'ACME', 'other'])}/{name}": _settings(random) for name in names}


def _agent(random):
    seats = {random.choice(NAMES): _settings(random) | some(random, models=[_models(random)])}
    flags = some(random, 0.3, ambient=[True, False], unlisted_seats=["inherit", "off"])
    return flags | some(random, defaults=[_settings(random)], models=[_models(random)], seats=[seats])


def document(random):
    policy = some(
        random,
        defaults=[_settings(random) | {"mode": random.choice(SETTINGS["mode"])}],
        models=[_models(random)],
        agents=[{random.choice(NAMES): _agent(random)}],
        locked=[random.sample(list(SETTINGS), 2)],
        paid_write_providers=[[], ["ACME"], ["other"]],
    )
    if random.random() < 0.2:
        return damaged(random, policy, [*ODD_VALUES, 300.0])
    return policy


def _consent(random):
    terms = some(
        random,
        0.25,
        provider=["other"],
        workspace=["prod", "dev"],
        model=MODELS,
        expires_at=[NOW, "2026-12-25T10:00:00.5Z", "2026-12-25T10:30:00+01:00", "2026-12-25T09:30:00-01:00"],
    )
    limit = random.choice([None, 300, 900, 3600, 86400])
    return {"id": random.choice(ALIASES), "provider": "acme", "max_retention_seconds": limit} | terms


def tenant_row(random, provider, names):
    rules = some(
        random,
        0.7,
        aliases=[random.sample(names, 2)],
        caching=["explicit", "implicit", "both", "none", "future"],
        marker=["anthropic", "openai", "bedrock-converse"],
        ttl_seconds=[[], [300], [60, 300, 3600]],
        default_ttl_seconds=[None, 300, 3600],
        retention_seconds=[None, {"default": 60}, {"300": None, "default": 900}, {"300": 300, "3600": 7200}],
        paid_write=[True, False],
        break_even_reuses=[{"300": 2}, {"3600": 1}],
        max_breakpoints=[0, 4],
    )
    if rules.get("ttl_seconds"):
        # The server takes no row whose default is not among its TTLs.
        rules["default_ttl_seconds"] = random.choice(rules["ttl_seconds"])
    return {"provider": provider, "model": random.choice(names), "origin": "tenant"} | rules


def bundle(random):
    paid, *others = BUNDLE["capabilities"]
    own_rows = [tenant_row(random, "acme", MODELS) for _ in range(random.randrange(3))]
    tenant_policy = BUNDLE["tenant_policy"] | document(random)
    optional = {"path": ["tenant_policy", "defaults"], "name": "keep_alive_seconds", "value": 600}
    optional |= some(random, 0.2, name=["future", "mode", "constructor"], value=[True, 7201, "off"])
    return BUNDLE | {
        "tenant_policy": tenant_policy,
        "workspace_policy": document(random),
        "consents": [_consent(random) for _ in range(random.randrange(5))],
        "capabilities": [paid | {"aliases": ALIASES}, *others, *own_rows],
        "optional_settings": [optional] if isinstance(tenant_policy["defaults"], dict) else [],
    }


def question(random):
    local = [document(random) for _ in range(random.choice([0, 0, 1, 2]))]
    target = some(random, 0.8, agent=NAMES, seat=NAMES, prefix_tokens=[1023, 1024, 9000])
    return {"provider": random.choice(["acme", "Acme"]), "model": random.choice(MODELS), "local": local} | target


def shipped_bundle(random):
    own_rows = [
        tenant_row(random, row.provider, [row.model, *row.aliases, "own"]) for row in random.sample(SHIPPED, 30)
    ]
    return BUNDLE | {"capabilities": as_json(SHIPPED) + own_rows}


def model_name(random):
    row = random.choice(SHIPPED)
    name = random.choice([row.model, row.model.upper(), *row.aliases])
    parts = some(random, 0.4, prefix=MODEL_PREFIXES, suffix=MODEL_SUFFIXES, last=MODEL_SUFFIXES)
    return [row.provider, parts.get("prefix", "") + name + parts.get("suffix", "") + parts.get("last", "")]


def label(random):
    return "".join(random.choices(LABEL_PARTS, k=random.choice([0, 1, 2, 2, 3, 3, 4, 6, 12])))


def segments(random):
    ids = ["tools", "system.0", "system.2", "system.10", "system", "turn.0", "turn.2", "turn.10"]
    return [{"id": name, "hash": random.choice("aaaaaAb") * 16} for name in ids if random.random() < 0.7]


def _counts(random, names, share=0.7):
    return some(random, share, **dict.fromkeys(names.split(), (None, 0, 0, 7, 300, 300, 5000)))


def _ephemeral_writes(random):
    return _counts(random, " ".join(f"ephemeral_{ttl}_input_tokens" for ttl in ("5m", "30m", "1h", "12h")), 0.5)


def _anthropic_counts(random):
    counts = _counts(random, "input_tokens output_tokens cache_read_input_tokens cache_creation_input_tokens")
    return counts | some(random, cache_creation=[_ephemeral_writes(random)])


def _iteration(random):
    types = ["message", "message", "fallback_message", "compaction", "advisor_message"]
    return _anthropic_counts(random) | some(random, 0.9, type=types, model=["asked", "second", "a third", None])


def _input_details(random):
    splits = some(
        random,
        0.3,
        cache_write_tokens_details=[_counts(random, "ttl_30m_tokens ttl_12h_tokens")],
        cache_creation_token_details=[_ephemeral_writes(random)],
    )
    return _counts(random, "cached_tokens cache_write_tokens") | splits


def usage(random, api):
    if api == "anthropic":
        iterations = [_iteration(random) for _ in range(random.randrange(6))]
        extras = some(random, 0.3, speed=["fast"], service_tier=["batch", "standard"], inference_geo=["us", "global"])
        return _anthropic_counts(random) | extras | some(random, iterations=[iterations])
    details = [_input_details(random), _input_details(random), None]
    if api == "openai-responses":
        return _counts(random, "input_tokens output_tokens") | some(random, 0.9, input_tokens_details=details)
    reads = _counts(random, "prompt_cache_hit_tokens cached_tokens num_cached_tokens", 0.3)
    counts = _counts(random, "prompt_tokens completion_tokens") | reads
    return counts | some(random, prompt_tokens_details=details, prompt_token_details=details)


def stream_event(random, api):
    """It has the fields of every API, so that each is seen to ignore the others'."""
    categories = [{"category": "bio"}, {"category": "cyber"}, None]
    block = {
        "type": "fallback",
        "to": {"model": random.choice(["asked", "second"])},
        "trigger": random.choice(categories),
    }
    ending = some(random, stop_reason=["refusal", "end_turn"], stop_details=categories, content=[[block], "text"])
    changes = ["system_changed", "input_changed", "verbosity_changed", "unavailable", "constructor"]
    body = ending | some(random, 0.8, usage=[usage(random, api)])
    body |= some(
        random,
        0.15,
        id=["r-1", "r-2", "", None],
        status=["completed", "failed", "cancelled"],
        error=[None, {}, {"code": 500}],
        service_tier=["Flex", None],
        diagnostics=[{"cache_miss_reason": {"type": random.choice(changes)}}, None],
        prompt_cache_diagnostics=[{"reason": random.choice(changes)}],
        choices=[[], [{"finish_reason": None}], [{"finish_reason": "stop"}]],
    )
    types = ["message_stop", "message_delta", "response.completed", "response.incomplete", "response.failed", "error"]
    data = random.choice([body, body, {"message": body}, {"response": body}])
    return data | some(random, 0.3, type=types, delta=[ending], content_block=[block])
