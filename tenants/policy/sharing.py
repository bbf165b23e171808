"""The choice that a first policy should make: who shares a cache entry. The default can multiply an agent's bill."""

from typing import NamedTuple

from holacache_client.rules.documents import Document, blocks
from holacache_client.rules.settings import SWITCHED_ON


class SharingChoice(NamedTuple):
    title: str
    # As a policy spells it.
    setting: str
    # What it costs, and what it protects.
    effect: str


SHARE_INSTRUCTIONS = SharingChoice(
    "Share instructions (suggested)",
    "share_instructions: true",
    "Tools and system prompt are paid for once and each history stays apart,"
    " but a session can tell that another sent the same instructions.",
)
SHARE_NOTHING = SharingChoice(
    "Share nothing",
    "sharing: session",
    "No session can tell what another sent, but each pays to write the instructions again,"
    " so short conversations can cost over 10 times as much.",
)
SHARE_EVERYTHING = SharingChoice(
    "Share everything",
    "sharing: workspace",
    "It costs least, but any session can tell that another sent the same conversation.",
)
SHARING_CHOICES = (SHARE_INSTRUCTIONS, SHARE_NOTHING, SHARE_EVERYTHING)
SUGGESTED_SHARING = {"sharing": "session", "share_instructions": True}


def chooses_sharing(*documents: Document) -> bool:
    """Whether any of the documents sets or locks either setting, anywhere."""
    for document in documents:
        names = set(document.get("locked", []))
        for block in blocks(document):
            names.update(block.settings)
        if not names.isdisjoint(SUGGESTED_SHARING):
            return True
    return False


def turns_caching_on(*documents: Document) -> bool:
    for document in documents:
        for block in blocks(document):
            if block.settings.get("mode") in SWITCHED_ON:
                return True
    return False
