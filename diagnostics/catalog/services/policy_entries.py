"""Takes a model out of a workspace's policy without widening its caching anywhere."""

from copy import deepcopy
from datetime import datetime
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from holacache_client.rules.bundle import Bundle, LiveConsent
from holacache_client.rules.decision import Decision, resolve
from holacache_client.rules.documents import Block, Document, blocks
from holacache_client.rules.layers import DEFAULT_SOURCE
from holacache_client.rules.settings import SETTINGS, SWITCHED_OFF

# Where no admin has chosen a mode, an agent's own llm.yaml may turn caching on.
_LOCAL_LAYERS: tuple[list[Document], ...] = ([], [{"defaults": {"mode": "automatic"}}])


class _Caller(NamedTuple):
    """None stands for any agent, or any seat, that the policy does not name."""

    agent: str | None
    seat: str | None


class PrunedPolicy(NamedTuple):
    document: Document
    # The paths of the entries that were removed, and of those that had to stay.
    removed_paths: list[str]
    kept_paths: list[str]


def without_model(bundle: Bundle, provider: str, model: str, now: datetime) -> PrunedPolicy:
    """The workspace's policy, with each of the model's entries cut down as far as it can be."""
    entries = _entries_of_model(bundle, provider, model)
    names = {model, bundle.catalog.identity(provider, model)}
    names.update(_model_name(entry) for entry in entries)
    # A consent that is granted tomorrow must not find caching any wider either.
    any_consent = LiveConsent(id="any", provider=provider, max_retention_seconds=None)

    def decisions(document: Document, callers: list[_Caller]) -> list[Decision]:
        """Each decision that the document could make for the model, always in the same order."""
        trial_bundles = [
            replace(bundle, workspace_policy=document),
            replace(bundle, workspace_policy=document, consents=[any_consent]),
        ]
        return [
            resolve(trial, provider, name, now=now, agent=caller.agent, seat=caller.seat, local=local)
            for trial, name, caller, local in product(trial_bundles, names, callers, _LOCAL_LAYERS)
        ]

    document = bundle.workspace_policy
    removed_paths = []
    kept_paths = []
    for entry in entries:
        callers = _callers_under(bundle, entry)
        before = decisions(document, callers)
        for remainder in _possible_remainders(entry):
            candidate = _with_entry(document, entry, remainder)
            after = decisions(candidate, callers)
            widens_caching = any(_is_wider(new, old) for new, old in zip(after, before, strict=True))
            if not widens_caching:
                break
        document = candidate
        if remainder is None:
            removed_paths.append(entry.path)
        else:
            kept_paths.append(entry.path)
    return PrunedPolicy(document, removed_paths, kept_paths)


def _entries_of_model(bundle: Bundle, provider: str, model: str) -> list[Block]:
    """The model's entries in the workspace's policy, under any of its names and at any level."""
    identity = bundle.catalog.identity(provider, model)
    entries = []
    for block in blocks(bundle.workspace_policy):
        is_of_provider = (block.target or "").startswith(f"{provider}/")
        if is_of_provider and bundle.catalog.identity(provider, _model_name(block)) == identity:
            entries.append(block)
    return entries


def _model_name(entry: Block) -> str:
    _, _, model = (entry.target or "").partition("/")
    return model


def _possible_remainders(entry: Block) -> list[Document | None]:
    """What may be left of an entry, the least first. The last is all of it, which changes nothing."""
    mode = entry.settings.get("mode")
    if mode in SWITCHED_OFF:
        return [None, {"mode": mode}, entry.settings]
    return [None, entry.settings]


def _is_wider(new: Decision, old: Decision) -> bool:
    """Whether the new decision allows more caching than the old, in any way.

    A limit counts even where nothing is cached today, since caching may be turned on later.
    """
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
    callers = {_Caller(None, None)}
    for document in (bundle.tenant_policy, bundle.workspace_policy):
        for agent, agent_node in document.get("agents", {}).items():
            callers.add(_Caller(agent, None))
            callers.update(_Caller(agent, seat) for seat in agent_node.get("seats", {}))
    return [caller for caller in callers if _reaches(entry, caller)]


def _reaches(entry: Block, caller: _Caller) -> bool:
    return entry.agent in (None, caller.agent) and entry.seat in (None, caller.seat)


def _with_entry(document: Document, entry: Block, settings: Document | None) -> Document:
    """A copy in which the entry has these settings or, with None, is gone."""
    document = deepcopy(document)
    # An entry's keys end with "models" and its target.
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
