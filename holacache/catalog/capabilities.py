"""The shipped capability rows, as the server uses them. They live in the client, whose importers need them too."""

import hashlib

import msgspec

from holacache_client.rules.shipped_capabilities import AS_OF, SHIPPED, SHIPPED_CATALOG

__all__ = ["AS_OF", "SHIPPED", "SHIPPED_CATALOG", "SHIPPED_DIGEST"]

# Part of every bundle's ETag, so that an upgrade reaches clients.
SHIPPED_DIGEST = hashlib.sha256(msgspec.json.encode(SHIPPED)).hexdigest()
