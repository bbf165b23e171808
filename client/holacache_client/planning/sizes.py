"""Estimates of size, and the content whose size a request does not show."""

from typing import Any

from holacache_client.planning.prompt import USER_DATA_FIELDS

# A rough estimate, which needs no tokeniser.
BYTES_PER_TOKEN = 4
# An image costs about this much, however many bytes it has.
_MEDIA_BYTES = 1600 * BYTES_PER_TOKEN
_MEDIA_FIELDS = frozenset({"data", "bytes", "url", "image_url", "file_data"})
# These stand for content that the provider fetches or unpacks: files, earlier reasoning, and an MCP server's tools.
_REFERENCE_FIELDS = frozenset(
    {"file_id", "file_url", "audio_url", "video_id", "s3Location", "fileUri", "file_uri", "encrypted_content"}
    | {"server_label", "mcp_server_name"}
)
# A choice: a string with no space among this many first characters is taken for base64 or a URL.
_SAMPLED_CHARACTERS = 200


def counted_bytes(encoded: bytes, value: Any) -> int:
    """The bytes that count towards tokens. No image or file counts for more than `_MEDIA_BYTES`."""
    if len(encoded) < _MEDIA_BYTES:
        return len(encoded)
    return len(encoded) - _excess_media(value)


def has_unknown_size(value: Any) -> bool:
    """Whether it holds an image, a file or a reference, which may be far more tokens than the estimate."""
    if isinstance(value, list | tuple):
        return any(has_unknown_size(item) for item in value)
    if not isinstance(value, dict):
        return False
    if is_item_reference(value):
        return True
    for name, item in value.items():
        if not item or name in USER_DATA_FIELDS:
            continue
        if name in _REFERENCE_FIELDS or _is_media(name, item) or has_unknown_size(item):
            return True
    return False


def is_item_reference(item: dict[str, Any]) -> bool:
    """Whether it names an item that OpenAI has stored. Its `type` is optional."""
    return "id" in item and item.keys() <= {"id", "type"}


def _is_media(field: str, value: Any) -> bool:
    if field not in _MEDIA_FIELDS:
        return False
    if isinstance(value, str):
        # A document of plain text is in `data` too, and counts in full.
        return " " not in value[:_SAMPLED_CHARACTERS]
    return isinstance(value, bytes)


def _excess_media(value: Any, field: str = "") -> int:
    """The bytes by which the images and files in `value` each exceed `_MEDIA_BYTES`."""
    if isinstance(value, dict):
        return sum(_excess_media(item, name) for name, item in value.items())
    if isinstance(value, list):
        return sum(_excess_media(item) for item in value)
    if not _is_media(field, value):
        return 0
    length = len(value)
    if isinstance(value, bytes):
        # As base64.
        length = length * 4 // 3
    return max(length - _MEDIA_BYTES, 0)
