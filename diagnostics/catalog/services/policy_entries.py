"""Takes a model out of a workspace's policy without turning its caching on anywhere."""

from copy import deepcopy
from datetime import datetime
from functools import reduce
from operator import getitem, le

from msgspec.structs import replace

from holacache_client.rules.bundle import Bundle, LiveConsent
from holacache_client.rules.decision import resolve
from holacache_client.rules.documents import SHARING, SWITCHED_OFF, Block, Document, blocks
from holacache_client.rules.layers import DEFAULT_SOURCE
from holacache_client.rules.usage import COUNT_LIMIT


def without_model(bundle: Bundle, provider: str, model: str, now: datetime) -> tuple[Document, list[str], list[str]]:
    """The new document, the paths that were removed, and the paths that had to stay."""
    catalog, document = bundle.catalog, bundle.workspace_policy
    entries = [
        (block, name)
        for block in blocks(document)
        if block.target and block.target.startswith(f"{provider}/")
        if catalog.identity(provider, name := block.target.partition("/")[2]) == catalog.identity(provider, model)
    ]
    names = {model, *(name for _, name in entries)}
    # A consent that is granted tomorrow must not find caching turned on either.
    consented = replace(bundle, consents=[LiveConsent(id="any", provider=provider, max_retention_seconds=None)])

    def restraints(candidate: Document, entry: Block) -> list[int]:
        """How far each caller is held back, in each way. More is stricter."""
        held: list[int] = []
        for base in (bundle, consented):
            trial = replace(base, workspace_policy=candidate)
            for agent, seat in _callers_under(bundle, entry):
                for name in names:
                    decision = resolve(trial, provider, name, now=now, agent=agent, seat=seat)
                    explicit = decision.mode in SWITCHED_OFF and decision.sources["mode"] != DEFAULT_SOURCE
                    silent = not decision.emit_markers
                    # Where nothing is cached, the limits on caching make no difference.
                    limits = (decision.min_prefix_tokens or 0, -SHARING.index(decision.sharing))
                    held += [silent, decision.suppress_caching, explicit]
                    held += [COUNT_LIMIT if silent else limit for limit in limits]
        return held

    removed: list[str] = []
    kept: list[str] = []
    for entry, _ in entries:
        mode = entry.settings.get("mode")
        choices = [None, *([{"mode": mode}] if mode in SWITCHED_OFF else []), entry.settings]
        before = restraints(document, entry)
        settings = next(
            each for each in choices if all(map(le, before, restraints(_with(document, entry, each), entry)))
        )
        document = _with(document, entry, settings)
        (removed if settings is None else kept).append(entry.path)
    return document, removed, kept


def _callers_under(bundle: Bundle, entry: Block) -> set[tuple[str | None, str | None]]:
    """Each agent and seat that a policy tells apart, among those that the entry reaches. None stands for the rest."""
    callers: set[tuple[str | None, str | None]] = {(None, None)}
    for document in (bundle.tenant_policy, bundle.workspace_policy):
        for agent, fields in document.get("agents", {}).items():
            callers |= {(agent, seat) for seat in (None, *fields.get("seats", {}))}
    return {(agent, seat) for agent, seat in callers if entry.agent in (None, agent) and entry.seat in (None, seat)}


def _with(document: Document, entry: Block, settings: Document | None) -> Document:
    document = deepcopy(document)
    *path, _, target = entry.keys
    owner = reduce(getitem, path, document)
    if settings is not None:
        owner["models"][target] = settings
        return document
    del owner["models"][target]
    if not owner["models"]:
        del owner["models"]
    return document
