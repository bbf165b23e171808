"""The policy settings, one row each.

Document checks, the JSON Schema, the policy form, local limits, replays, the reuse key, the bundle and a model's
deletion all read `SETTINGS`.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from holacache_client.rules.segments import MAX_SEGMENTS, SEGMENT_ID
from holacache_client.rules.usage import COUNT_LIMIT

# From the narrowest to the widest.
SHARING = ("session", "principal", "workspace")
SWITCHED_ON = ("automatic", "expert")
SWITCHED_OFF = ("off", "disabled")
LONGEST_KEEP_ALIVE_SECONDS = 7200


@dataclass(frozen=True)
class ChoiceType:
    """One of a few words. `labels` has each of them, with what a form shows for it."""

    labels: Mapping[str, str]

    def accepts(self, value: object) -> bool:
        return isinstance(value, str) and value in self.labels

    @property
    def expected(self) -> str:
        return f"one of {', '.join(self.labels)}"

    @property
    def schema(self) -> dict[str, Any]:
        return {"enum": list(self.labels)}


@dataclass(frozen=True)
class NumberType:
    lowest: int
    highest: int = COUNT_LIMIT - 1

    def accepts(self, value: object) -> bool:
        # Not `isinstance`, to which true and false are numbers.
        return type(value) is int and self.lowest <= value <= self.highest

    @property
    def expected(self) -> str:
        return f"a whole number from {self.lowest} to {self.highest}"

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "integer", "minimum": self.lowest, "maximum": self.highest}


class FlagType:
    expected = "true or false"
    schema: dict[str, Any] = {"type": "boolean"}

    def accepts(self, value: object) -> bool:
        return isinstance(value, bool)


class SegmentIdsType:
    expected = f"a list of at most {MAX_SEGMENTS} segment ids: tools, system, system.N or turn.N"
    schema: dict[str, Any] = {
        "type": "array",
        "maxItems": MAX_SEGMENTS,
        "items": {"type": "string", "pattern": f"^({SEGMENT_ID.pattern})$"},
    }

    def accepts(self, value: object) -> bool:
        if not isinstance(value, list) or len(value) > MAX_SEGMENTS:
            return False
        return all(isinstance(item, str) and SEGMENT_ID.fullmatch(item) for item in value)


ValueType = ChoiceType | NumberType | FlagType | SegmentIdsType

# Takes a new value and the old one. True if the new one lets more be cached, for longer, or among more callers.
IsWider = Callable[[Any, Any], bool]


def _later_in(*narrowest_first: object) -> IsWider:
    return lambda new, old: narrowest_first.index(new) > narrowest_first.index(old)


def _higher_or_unset(new: int | None, old: int | None) -> bool:
    return old is not None and (new is None or new > old)


def _lower_or_unset(new: int | None, old: int | None) -> bool:
    return (new or 0) < (old or 0)


def _has_more(new: list[str], old: list[str]) -> bool:
    return not set(new) <= set(old)


def _only_through_its_gate(new: object, old: object) -> bool:
    return False


class KeyUse(Enum):
    """Whether a setting is part of the reuse key."""

    # Only for the settings of 0.1.0. For a new one, it would change every key, and every cache would start cold.
    ALWAYS = auto()
    UNLESS_DEFAULT = auto()
    NEVER = auto()


@dataclass(frozen=True, kw_only=True)
class Setting:
    type: ValueType
    default: Any = None
    title: str
    help: str
    is_wider: IsWider
    # Whether an agent's own llm.yaml is barred from widening what the server set.
    binds_local_layers: bool = False
    is_replayed: bool = False
    key_use: KeyUse = KeyUse.NEVER
    # A client turns caching off when a policy has a setting that it does not know. That is right for one that
    # restricts. One that an old client may safely ignore travels apart from the policy, in `optional_settings`.
    may_be_ignored: bool = False


SETTINGS: dict[str, Setting] = {
    "mode": Setting(
        type=ChoiceType(
            {
                "off": "Off: requests go out untouched",
                "automatic": "Automatic: boundaries are chosen for you",
                "expert": "Expert: you name the breakpoints",
                "disabled": "Disabled: the provider is asked not to cache",
            }
        ),
        default="off",
        title="Mode",
        help="Whether holacache adds cache markers, and who chooses where they go.",
        is_wider=_later_in("disabled", "off", "expert", "automatic"),
        is_replayed=True,
        key_use=KeyUse.ALWAYS,
    ),
    "breakpoints": Setting(
        type=SegmentIdsType(),
        default=(),
        title="Breakpoints",
        help="For expert mode: the segments to mark, such as tools, system.",
        is_wider=_has_more,
        key_use=KeyUse.ALWAYS,
    ),
    "ttl_seconds": Setting(
        type=NumberType(lowest=1),
        title="TTL",
        help="How long an entry lives after its last use. It must be one that the model lists.",
        is_wider=_higher_or_unset,
        is_replayed=True,
        key_use=KeyUse.ALWAYS,
    ),
    "min_prefix_tokens": Setting(
        type=NumberType(lowest=0),
        title="Minimum prefix",
        help="In tokens. A shorter prefix is not cached. The model's own minimum still holds.",
        is_wider=_lower_or_unset,
        is_replayed=True,
        key_use=KeyUse.ALWAYS,
    ),
    "expected_reuses": Setting(
        type=NumberType(lowest=0),
        title="Expected reuses",
        help="How often a written prefix will be read. Too few to repay a write turns caching off.",
        is_wider=_only_through_its_gate,
        key_use=KeyUse.ALWAYS,
    ),
    "strategy": Setting(
        type=ChoiceType({"designed": "Reuse across runs", "within_run": "Reuse within a run"}),
        default="designed",
        title="Strategy",
        help="Whether a later run may read what an earlier run cached.",
        is_wider=_later_in("within_run", "designed"),
        key_use=KeyUse.ALWAYS,
    ),
    "sharing": Setting(
        type=ChoiceType({name: f"One {name}" for name in SHARING}),
        default="session",
        title="Sharing",
        help="Who may read the same cache entry.",
        is_wider=_later_in(*SHARING),
        binds_local_layers=True,
        is_replayed=True,
        key_use=KeyUse.ALWAYS,
    ),
    "share_instructions": Setting(
        type=FlagType(),
        default=False,
        title="Share instructions",
        help="The whole workspace shares the cached tools and system prompt. Sharing then applies only to the history.",
        is_wider=_later_in(False, True),
        binds_local_layers=True,
        is_replayed=True,
        key_use=KeyUse.ALWAYS,
    ),
    "caller_markers": Setting(
        type=ChoiceType({"keep": "Keep them", "replace": "Replace them with the policy's"}),
        default="keep",
        title="The agent's own markers",
        help="What happens to cache markers that are already in the request.",
        is_wider=_later_in("replace", "keep"),
        key_use=KeyUse.ALWAYS,
    ),
    "keep_alive_seconds": Setting(
        type=NumberType(lowest=0, highest=LONGEST_KEEP_ALIVE_SECONDS),
        default=0,
        title="Keep-alive",
        help="In seconds. How long after a session's last call the client renews its entry, if the agent opts in.",
        is_wider=operator.gt,
        is_replayed=True,
        may_be_ignored=True,
    ),
}

# These two belong to a whole agent, so they are not layered as settings are.
AMBIENT = FlagType()
UNLISTED_SEATS = ChoiceType({"inherit": "Inherit", "off": "Off"})


def replayed_settings() -> dict[str, Setting]:
    return {name: setting for name, setting in SETTINGS.items() if setting.is_replayed}
