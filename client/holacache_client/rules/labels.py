"""What a label may be. Labels are the only text that holacache stores, so these checks keep prompts and secrets out."""

import hashlib
import json
import re
import string
import unicodedata
from functools import lru_cache
from itertools import groupby

from holacache_client.rules.errors import FieldError

# The most characters in a name, such as an agent's; in an id, such as a session's; and in a model id.
NAME_LENGTH = 64
ID_LENGTH = 128
MODEL_LENGTH = 256
# Local servers that copy Chat Completions number their replies from a small range, which would merge different calls.
SHORTEST_UNIQUE_ID = 16
_MADE_UP_ID_DIGITS = 32

PUNCTUATION = "_.:-"
_MODEL_PUNCTUATION = PUNCTUATION + "/@[]"
_PLAIN_CHARACTERS = frozenset(string.ascii_letters + string.digits + PUNCTUATION)
# A quick test that spares most labels the check of each character.
_is_plain = re.compile(r"[A-Za-z0-9_.:-]+").fullmatch

# More than this is a sentence, and may be a prompt.
_MOST_WORDS = 5
# The shortest text that the pattern below matches.
_SHORTEST_CREDENTIAL = 20
_find_credential = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        sk-[\w-]{17}                                # OpenAI, Anthropic, OpenRouter, DeepSeek
      | [sr]k_(?:live|test)_\w{12}                  # Stripe
      | (?:AKIA|ASIA)[A-Z0-9]{16}                   # AWS access key
      | ABSK\w{32} | bedrock-api-key-\w{16}         # Bedrock
      | AIza[\w-]{30} | ya29\.[\w-]{20}             # Google
      | gh[pousr]_[A-Za-z0-9]{20} | github_pat_\w{20} | glpat-[\w-]{20}
      | xox[abeprs]-[\w-]{15}                       # Slack
      | (?:hf|gsk|npm|hck)_[A-Za-z0-9]{28}          # Hugging Face, Groq, npm, holacache
      | (?:xai|pplx)-[A-Za-z0-9]{32}
      | eyJ[\w-]{8,}\.[\w-]{8,}\.                   # JSON Web Token
    )""",
    re.VERBOSE | re.ASCII,
).search

# Finds a URL, a file path or an email address.
_find_location = re.compile(
    r"""^/ | // | :/ | (?:^|/)\.                    # a root, scheme, drive, or dotted folder
      | ^(?:www\.|file:|mailto:|data:|[a-z]:[^/]*/|(?:home|users|usr|tmp|var|etc|mnt|opt|src)/)
      | ^[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}(?::\d+)?/(?:v\d+|api)(?:/|$)
      | ^(?:localhost|\d+(?:\.\d+){3}|[\w.-]+\.(?:com|net|org|io|local|internal))(?::\d+)?/
      | @[\w-]+\.[a-z]{2}                           # an email address
      | /.*\.(?:txt|md|pdf|csv|jsonl?|ya?ml|toml|env|pem|key|log|html?|py|[jt]s|docx?|xlsx?|bin|gguf|safetensors)$
    """,
    re.VERBOSE | re.IGNORECASE,
).search


def check_label(field: str, text: str, limit: int = NAME_LENGTH, punctuation: str = PUNCTUATION) -> None:
    """Raise a `FieldError` unless `text` is a label."""
    length = len(text)
    if not 0 < length <= limit:
        raise FieldError(field, f"must be 1 to {limit} characters long")
    if not _is_plain(text) and not _has_only_label_characters(text, punctuation):
        raise FieldError(field, f"may hold only letters, digits and {' '.join(punctuation)}")
    if length >= _SHORTEST_CREDENTIAL and _find_credential(text):
        raise FieldError(field, "looks like a credential")


def check_model(field: str, text: str) -> None:
    """Raise a `FieldError` unless `text` is a model id."""
    check_label(field, text, MODEL_LENGTH, _MODEL_PUNCTUATION)
    if _find_location(text):
        raise FieldError(field, "must be a model id, not a URL or a file path")


@lru_cache(maxsize=1024)
def as_label(text: str | None, limit: int = NAME_LENGTH) -> str | None:
    """The text or, where the server would refuse it, its SHA-256."""
    if text is None:
        return None
    try:
        if limit == MODEL_LENGTH:
            check_model("", text)
        else:
            check_label("", text, limit)
    except FieldError:
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
    return text


def is_placeholder(reply_id: str) -> bool:
    """Whether a reply's id is a plain word, such as a gateway gives to every reply."""
    is_word = len(reply_id) < SHORTEST_UNIQUE_ID and not any(character.isdigit() for character in reply_id)
    return is_word and not reply_id.startswith(("msg_", "resp_", "chatcmpl-"))


def made_up_id(prefix: str, facts: list[object]) -> str:
    """An id for a call that has none of its own. Stored calls go by these, so the way to make one cannot change."""
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
    return f"{prefix}_{digest[:_MADE_UP_ID_DIGITS]}"


def name_as_label(name: str) -> str | None:
    """Like `as_label`, but a name for people stays readable: "My Agent" becomes My-Agent."""
    if len(name) <= NAME_LENGTH and not _find_location(name):
        words = _words_in(name)
        if 0 < len(words) <= _MOST_WORDS:
            return as_label("-".join(words))
    return as_label(name)


def _words_in(name: str) -> list[str]:
    """The runs of characters that a label may hold."""
    runs = groupby(name, key=_is_label_character)
    return ["".join(characters) for is_allowed, characters in runs if is_allowed]


def _has_only_label_characters(text: str, punctuation: str) -> bool:
    # Of an email address, this leaves only the @ to check.
    others = set(text) - _PLAIN_CHARACTERS
    return all(_is_label_character(character, punctuation) for character in others)


def _is_label_character(character: str, punctuation: str = PUNCTUATION) -> bool:
    # Unicode's letters, marks and numbers. Hindi and Thai cannot be spelled without marks.
    return character in punctuation or unicodedata.category(character)[0] in "LMN"
