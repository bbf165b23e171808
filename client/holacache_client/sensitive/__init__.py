"""Data that must not be cached: how it is marked, and how it is recognised after a framework has copied it."""

# A marked string that 0.1.0 pickled, as in a framework's checkpoint, names one of these two in this module.
from holacache_client.sensitive.marks import _marked, tainted

__all__ = ["_marked", "tainted"]
