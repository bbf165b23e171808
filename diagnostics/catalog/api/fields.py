"""What the bodies of a capability row and of a price have in common."""

# A TTL in seconds, as the key of a JSON object.
TTL_PATTERN = r"[1-9][0-9]{0,8}"
# A choice that bounds the note on where the figures come from.
SOURCE_LENGTH = 500
