"""The `cache:` block of an agent's llm.yaml, and the environment variables that override it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from holacache_client.notices import logger
from holacache_client.rules.durations import parse_duration

POLICIES = ("designed", "within_run", "off")
# By the first word of a model's name.
_VENDORS = {"claude": "anthropic", "gpt": "openai", "gemini": "google", "deepseek": "deepseek"}


@dataclass(frozen=True)
class CachePolicy:
    """How one seat caches. A `ttl_seconds` of None leaves the TTL to the server's policy or the model."""

    policy: str = "off"
    ttl_seconds: int | None = None

    @property
    def enabled(self) -> bool:
        return self.policy != "off"

    def emits_markers(self, *, agent_is_ambient: bool, provider_is_paid_write: bool) -> bool:
        """Whether this seat's calls are marked. An ambient agent would pay for writes that it never reads."""
        return self.enabled and not (agent_is_ambient and provider_is_paid_write)


@dataclass(frozen=True)
class CacheConfig:
    """One agent's local cache settings."""

    agent: str | None
    # Whether the file counts as a policy layer. A broken file does, and one with no `cache:` block does not.
    governs: bool = False
    agent_is_ambient: bool = False
    _providers: frozenset[str] = frozenset()
    _seats: dict[str, CachePolicy] = field(default_factory=dict)

    def cache_policy_for(self, seat: str | None) -> CachePolicy:
        """The seat's policy in the file, unless the environment overrides it. An unknown seat or policy is off."""
        if seat is None:
            return CachePolicy()
        listed = self._seats.get(str(seat), CachePolicy())
        override = self._override(seat)
        if override is None:
            return listed
        if override not in POLICIES:
            override = "off"
        return CachePolicy(override, listed.ttl_seconds)

    def paid_write_providers(self) -> frozenset[str]:
        return self._providers

    def provider_is_paid_write(self, model_id: str) -> bool:
        """Whether the id names a listed provider, as host or as vendor: `anthropic/…`, `us.anthropic.…`, `claude-…`."""
        words = re.split(r"[/:.]", str(model_id).strip().lower())
        vendors = (_VENDORS.get(word.partition("-")[0]) for word in words)
        return not self._providers.isdisjoint([*words, *vendors])

    def local_layer(self, seat: str | None, mode_is_unset: bool) -> dict[str, Any] | None:
        """The policy document that stands for this configuration in one seat, or None where it adds nothing."""
        if not self.governs and self._override(seat) is None:
            return None
        policy = self.cache_policy_for(seat)
        settings: dict[str, Any] = {}
        if policy.enabled:
            settings["strategy"] = policy.policy
            if mode_is_unset:
                settings["mode"] = "automatic"
            if policy.ttl_seconds:
                settings["ttl_seconds"] = policy.ttl_seconds
        else:
            settings["mode"] = "off"
        entry = {"ambient": self.agent_is_ambient, "defaults": settings}
        return {"paid_write_providers": sorted(self._providers), "agents": {self.agent: entry}}

    def _override(self, seat: str | None) -> str | None:
        """The policy that the variable AGENT_CACHE_SEAT names, if it is set."""
        if self.agent is None or seat is None:
            return None
        variable = re.sub(r"[^A-Z0-9]", "_", f"{self.agent}_CACHE_{seat}".upper())
        return os.environ.get(variable, "").strip().lower() or None


def load_cache_config(path: str | os.PathLike[str] | None, *, agent: str | None = None) -> CacheConfig:
    """Read a file, with no server. What cannot be read is logged, and is `off`."""
    if path is None:
        return CacheConfig(agent)
    try:
        return read_cache_config(Path(path), agent)
    except Exception as error:
        logger.warning("holacache: caching is off, because %s cannot be used: %s", path, error)
        return CacheConfig(agent, governs=True)


def read_cache_config(path: Path, agent: str | None) -> CacheConfig:
    """Read a file. If it cannot be used, raise a ValueError that quotes nothing of it."""
    try:
        return _ConfigFile(path.expanduser()).read(agent)
    except Exception as error:
        raise ValueError(_cause(error)) from None


def listed_seats(config: CacheConfig) -> dict[str, CachePolicy]:
    """The seats as the file has them, whatever the environment says."""
    return config._seats


class _InvalidConfig(ValueError):
    """The file is YAML, but its `cache:` block is wrong. The message is safe to show."""


class _ConfigFile:
    """Reads the `cache:` block of one file.

    It works on YAML's nodes and builds values only for that block, so tags elsewhere, such as !env, cannot break it.
    """

    def __init__(self, path: Path) -> None:
        import yaml

        self._path = path
        self._loader = yaml.SafeLoader(path.read_bytes())

    def read(self, agent: str | None) -> CacheConfig:
        root = self._loader.get_single_node()
        if root is None:
            return CacheConfig(agent)
        block = self._entries(root, "the file", only="cache").get("cache")
        if block is None:
            return CacheConfig(agent)

        fields = self._entries(block, "cache")
        seat_nodes = {}
        if "seats" in fields:
            seat_nodes = self._entries(fields.pop("seats"), "cache.seats")
        values = self._values(fields)
        unknown = values.keys() - {"ambient", "paid_write_providers"}
        if unknown:
            raise _InvalidConfig(
                f"cache.{min(unknown)} is not known; the fields are ambient, paid_write_providers and seats"
            )
        is_ambient = _ambient_flag(values.get("ambient"))
        providers = _provider_names(values.get("paid_write_providers"))
        seats = {name: self._seat_policy(name, node) for name, node in seat_nodes.items()}
        return CacheConfig(agent, governs=True, agent_is_ambient=is_ambient, _providers=providers, _seats=seats)

    def _seat_policy(self, name: str, node: Any) -> CachePolicy:
        """Read a seat, which is a mapping or only a policy's name. A wrong one is logged, and is off."""
        fields = {"policy": node}
        if _is_mapping(node):
            fields = self._entries(node, f"cache.seats.{name}")
        given = self._values(fields)
        policy = str(given.get("policy")).strip().lower()
        if given.get("policy") is False:
            # YAML reads an unquoted off as false.
            policy = "off"
        ttl = parse_duration(given.get("ttl"))
        ttl_is_valid = ttl is not None or given.get("ttl") is None
        fields_are_known = given.keys() <= {"policy", "ttl"}
        if policy in POLICIES and ttl_is_valid and fields_are_known:
            return CachePolicy(policy, ttl)
        line = node.start_mark.line + 1
        expected = f"a policy ({', '.join(POLICIES)}) and at most a ttl, such as 5m or 1h"
        logger.warning("holacache: %s, line %d: seat %s is off. It takes %s.", self._path, line, name, expected)
        return CachePolicy()

    def _entries(self, node: Any, where: str, only: str | None = None) -> dict[str, Any]:
        """A mapping's nodes, by the keys as they were typed, so that a seat may be called `on` or `1`.

        With `only`, every other key is ignored.
        """
        if node.tag.endswith(":null"):
            return {}
        if not _is_mapping(node):
            raise _InvalidConfig(f"line {node.start_mark.line + 1}: {where} must be a mapping")
        names = [key.value for key, _ in node.value if only in (None, key.value)]
        if repeated := _first_repeated(names):
            raise _InvalidConfig(f"{where} has {repeated} twice")
        self._loader.flatten_mapping(node)
        return {key.value: value for key, value in node.value if only in (None, key.value)}

    def _values(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self._loader.construct_object(node, deep=True) for name, node in nodes.items()}


def _is_mapping(node: Any) -> bool:
    import yaml

    return isinstance(node, yaml.MappingNode)


def _first_repeated(names: list[str]) -> str | None:
    for name in names:
        # YAML's merge key may come more than once.
        if name != "<<" and names.count(name) > 1:
            return name
    return None


def _ambient_flag(value: object) -> bool:
    spelled = str(value).lower()
    if spelled not in ("true", "false", "none"):
        raise _InvalidConfig("cache.ambient must be true or false")
    return spelled == "true"


def _provider_names(value: object) -> frozenset[str]:
    """Read a list of names, or a single name."""
    if not value:
        return frozenset()
    if isinstance(value, str):
        value = [value]
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise _InvalidConfig("cache.paid_write_providers must be a list of names")
    return frozenset(name.strip().lower() for name in value)


def _cause(error: Exception) -> str:
    """Why the file cannot be used. PyYAML's own message will not do: it quotes the line, and the file may hold keys."""
    if mark := getattr(error, "problem_mark", None):
        return f"line {mark.line + 1} is not valid YAML"
    if isinstance(error, _InvalidConfig):
        return str(error)
    if hasattr(error, "encoding"):
        return "it is not text in UTF-8"
    return str(getattr(error, "strerror", None) or type(error).__name__)
