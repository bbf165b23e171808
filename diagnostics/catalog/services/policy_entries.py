"""Takes a model out of a workspace's policy without widening its caching anywhere."""

from copy import deepcopy
from datetime import datetime
from itertools import product

from msgspec.structs import replace

from holacache_client.rules.bundle import Bundle, LiveConsent
from holacache_client.rules.decision import Decision, resolve
from holacache_client.rules.documents import Block, Document, blocks
from holacache_client.rules.layers import DEFAULT_SOURCE
from holacache_client.rules.settings import SETTINGS, SWITCHED_OFF

# Where no admin has chosen a mode, an agent's own llm.yaml may turn caching on.
_LOCAL_LAYERS: tuple[list[Document], ...] = ([], [{"defaults": {"mode": "automatic"}}])

# An agent and a seat. None stands for any that the policy does not name.
_Caller = tuple[str | None, str | None]


def without_model(bundle: Bundle, provider: str, model: str, now: datetime) -> tuple[Document, list[str], list[str]]:
    """The new document, the paths that were removed, and the paths that had to stay."""
    entries = _entries_of_model(bundle, provider, model)
    names = {model, bundle.catalog.identity(provider, model), *map(_model_name, entries)}
    # A consent that is granted tomorrow must not find caching any wider either.
    any_consent = LiveConsent(id="any", provider=provider, max_retention_seconds=None)

    def decisions(document: Document, callers: list[_Caller]) -> list[Decision]:
        bundles = [
            replace(bundle, workspace_policy=document, consents=consents)
            for consents in (bundle.consents, [any_consent])
        ]
        return [
            resolve(trial, provider, name, now=now, agent=agent, seat=seat, local=local)
            for trial, name, (agent, seat), local in product(bundles, names, callers, _LOCAL_LAYERS)
        ]

    document = bundle.workspace_policy
    removed: list[str] = []
    kept: list[str] = []
    for entry in entries:
        callers = _callers_under(bundle, entry)
        before = decisions(document, callers)
        for remainder in _possible_remainders(entry):
            candidate = _with_entry(document, entry, remainder)
            if not any(map(_is_wider, decisions(candidate, callers), before)):
                break
        document = candidate
        if remainder is None:
            removed.append(entry.path)
        else:
            kept.append(entry.path)
    return document, removed, kept


def _entries_of_model(bundle: Bundle, provider: str, model: str) -> list[Block]:
    """Under any of its names, at any level."""
    identity = bundle.catalog.identity(provider, model)
    of_provider = [
        block for block in blocks(bundle.workspace_policy) if (block.target or "").startswith(f"{provider}/")
    ]
    return [block for block in of_provider if bundle.catalog.identity(provider, _model_name(block)) == identity]


def _model_name(entry: Block) -> str:
    return (entry.target or "").partition("/")[2]


def _possible_remainders(entry: Block) -> list[Document | None]:
    """What may be left of an entry, the least first. The last is all of it, which changes nothing."""
    mode = entry.settings.get("mode")
    if mode in SWITCHED_OFF:
        return [None, {"mode": mode}, entry.settings]
    return [None, entry.settings]


def _is_wider(new: Decision, old: Decision) -> bool:
    """In any way. A limit counts even where nothing is cached today, since caching may be turned on later."""
    return (
        (new.emit_markers and not old.emit_markers)
        or (old.suppress_caching and not new.suppress_caching)
        or (_is_switched_off_by_an_admin(old) and not _is_switched_off_by_an_admin(new))
        or any(setting.is_wider(getattr(new, name), getattr(old, name)) for name, setting in SETTINGS.items())
    )


def _is_switched_off_by_an_admin(decision: Decision) -> bool:
    return decision.mode in SWITCHED_OFF and decision.sources["mode"] != DEFAULT_SOURCE


def _callers_under(bundle: Bundle, entry: Block) -> list[_Caller]:
    """Each agent and seat that a policy tells apart, among those that the entry reaches."""
    callers: set[_Caller] = {(None, None)}
    for document in (bundle.tenant_policy, bundle.workspace_policy):
        for agent, node in document.get("agents", {}).items():
            callers |= {(agent, seat) for seat in (None, *node.get("seats", {}))}
    return [(agent, seat) for agent, seat in callers if entry.agent in (None, agent) and entry.seat in (None, seat)]


def _with_entry(document: Document, entry: Block, settings: Document | None) -> Document:
    """A copy in which the entry has these settings or, with None, is gone."""
    document = deepcopy(document)
    *owner_keys, _, target = entry.keys
    owner = document
    for key in owner_keys:
        owner = owner[key]
    if settings is not None:
        owner["models"][target] = settings
        return document
    del owner["models"][target]
    if not owner["models"]:
        del owner["models"]
    return document
