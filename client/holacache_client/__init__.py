"""holacache for agents. Only the names in `__all__` are public."""

from holacache_client.calls.plan import Plan
from holacache_client.client import Holacache
from holacache_client.config import CacheConfig, CachePolicy, load_cache_config
from holacache_client.prefixes.difference import Difference, assert_same_prefix, first_difference
from holacache_client.rules.bundle import Bundle, parse_bundle
from holacache_client.rules.decision import Decision, resolve
from holacache_client.rules.usage import Usage, normalise_usage
from holacache_client.sensitive.marks import restricted, tainted
from holacache_client.state.call_log import Outbox
from holacache_client.state.runs import RunSummary

__all__ = [
    "Bundle",
    "CacheConfig",
    "CachePolicy",
    "Decision",
    "Difference",
    "Holacache",
    "Outbox",
    "Plan",
    "RunSummary",
    "Usage",
    "assert_same_prefix",
    "first_difference",
    "load_cache_config",
    "normalise_usage",
    "parse_bundle",
    "resolve",
    "restricted",
    "tainted",
]
