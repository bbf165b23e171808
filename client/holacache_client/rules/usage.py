"""Each provider's usage object, mapped to four disjoint counts. A count that was not reported stays None."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from holacache_client.rules.durations import FIVE_MINUTES, HALF_HOUR, HOUR, TWELVE_HOURS
from holacache_client.rules.errors import FieldError, field_error_from

# Every count fits a signed 32-bit integer.
COUNT_LIMIT = 2**31
Count = Annotated[int, Meta(ge=0, lt=COUNT_LIMIT)]
Seconds = Annotated[int, Meta(gt=0, lt=COUNT_LIMIT)]
UsageFormat = Literal[
    "holacache", "anthropic", "bedrock-converse", "openai-chat", "openai-responses", "gemini", "litellm"
]


class Usage(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Disjoint token counts. `cache_write_by_ttl` splits all or part of `cache_write` by TTL in seconds."""

    uncached: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    output: Count | None = None
    cache_write_by_ttl: dict[Seconds, Count | None] | None = None

    @property
    def total_input(self) -> int:
        return (self.uncached or 0) + (self.cache_read or 0) + (self.cache_write or 0)

    def normalised(self) -> "Usage":
        """The same counts, with the split in rising TTL order and without its empty entries."""
        split = self.cache_write_by_ttl
        if split is None:
            return self
        # `filter` skips the counts that are None. It is faster than a generator, and ingest runs this for each event.
        if self.cache_write is not None and sum(filter(None, split.values())) > self.cache_write:
            raise FieldError("usage.cache_write_by_ttl", "adds up to more than cache_write")
        rising = dict(sorted(split.items()))
        return from_exclusive(self.uncached, self.cache_read, self.cache_write, self.output, rising)


def _first_reported(*counts: int | None) -> int | None:
    """The count that one of several synonyms reports. Gateways zero the names that they do not use."""
    for count in counts:
        if count:
            return count
    if 0 in counts:
        return 0
    return None


def _add(count: int | None, other: int | None) -> int | None:
    """The sum, or None if neither count was reported."""
    if count is None:
        return other
    return count + (other or 0)


def from_exclusive(
    uncached: int | None,
    read: int | None,
    write: int | None,
    output: int | None,
    split: Mapping[int, int | None] | None = None,
) -> Usage:
    """Usage from an input count that leaves out the read and the write.

    `split` is the write by TTL, in rising TTL order. If it exceeds the write, the longest TTL's share is cut.
    """
    if not split:
        return Usage(uncached, read, write, output)
    if write is None:
        reported = [tokens for tokens in split.values() if tokens is not None]
        if reported:
            write = sum(reported)
    kept: dict[int, int | None] = {}
    room = write or 0
    for ttl, tokens in split.items():
        if tokens and room:
            share = min(tokens, room)
            kept[ttl] = share
            room -= share
    return Usage(uncached, read, write, output, kept or None)


def from_inclusive(
    total: int | None,
    read: int | None,
    write: int | None,
    output: int | None,
    split: Mapping[int, int | None] | None = None,
) -> Usage:
    """Usage from an input total that contains the read and the write. If they exceed it, the write is cut first."""
    if write is None and split:
        write = sum(tokens for tokens in split.values() if tokens) or None
    if total is None:
        return from_exclusive(None, read, write, output, split)
    uncached = total
    if read:
        read = min(read, uncached)
        uncached -= read
    if write:
        write = min(write, uncached)
        uncached -= write
    return from_exclusive(uncached, read, write, output, split)


class _EphemeralWrites(Struct, gc=False):
    """A write, split by TTL under Anthropic's names. LiteLLM uses them too."""

    ephemeral_5m_input_tokens: Count | None = None
    ephemeral_30m_input_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None
    ephemeral_12h_input_tokens: Count | None = None

    def by_ttl(self) -> dict[int, int | None]:
        return {
            FIVE_MINUTES: self.ephemeral_5m_input_tokens,
            HALF_HOUR: self.ephemeral_30m_input_tokens,
            HOUR: self.ephemeral_1h_input_tokens,
            TWELVE_HOURS: self.ephemeral_12h_input_tokens,
        }


class _AnthropicCounts(Struct, gc=False):
    """The counts that Anthropic gives for a whole call, and for each of its iterations."""

    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_creation: _EphemeralWrites | None = None

    def counts(self) -> Usage:
        write = self.cache_creation_input_tokens
        split = self.cache_creation
        usage = Usage(self.input_tokens, self.cache_read_input_tokens, write, self.output_tokens)
        if split is None or write == 0:
            return usage
        # Nearly every write is wholly of five minutes, and skipping the general case halves this function's time.
        if write and write == split.ephemeral_5m_input_tokens:
            usage.cache_write_by_ttl = {FIVE_MINUTES: write}
            return usage
        return from_exclusive(usage.uncached, usage.cache_read, write, usage.output, split.by_ttl())


class AnthropicIteration(_AnthropicCounts, gc=False):
    type: str | None = None
    model: str | None = None


class AnthropicUsage(_AnthropicCounts, gc=False):
    """The usage of Anthropic's Messages API."""

    iterations: list[AnthropicIteration] | None = None
    # These take any value, since an odd one is no reason to lose the counts.
    inference_geo: Any = None
    service_tier: Any = None
    speed: Any = None

    @property
    def special_tier(self) -> str | None:
        """The service tier, unless it is the standard one."""
        if self.speed == "fast":
            return "fast"
        if self.service_tier in ("batch", "priority"):
            return str(self.service_tier)
        return None

    @property
    def says_more_than_counts(self) -> bool:
        return bool(self.iterations or self.inference_geo == "us" or self.special_tier)

    def normalised(self) -> Usage:
        usage = self.counts()
        # Compaction is billed but missing from the top-level counts. Advisor turns are another model's.
        for iteration in self.iterations or ():
            if iteration.type == "compaction":
                usage = combined(usage, iteration.counts())
        return usage


def combined(usage: Usage, other: Usage) -> Usage:
    """The sum of two usages."""
    split = usage.cache_write_by_ttl or {}
    other_split = other.cache_write_by_ttl or {}
    return from_exclusive(
        _add(usage.uncached, other.uncached),
        _add(usage.cache_read, other.cache_read),
        _add(usage.cache_write, other.cache_write),
        _add(usage.output, other.output),
        {ttl: _add(split.get(ttl), other_split.get(ttl)) for ttl in sorted(split | other_split)},
    )


class _ConverseWrite(Struct, rename="camel", gc=False):
    ttl: str | None = None
    input_tokens: Count | None = None


class _Converse(Struct, rename="camel", gc=False):
    """The usage of Bedrock's Converse API."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_read_input_token_count: Count | None = None
    cache_write_input_tokens: Count | None = None
    cache_write_input_token_count: Count | None = None
    cache_details: list[_ConverseWrite] | None = None

    def normalised(self) -> Usage:
        read = _first_reported(self.cache_read_input_tokens, self.cache_read_input_token_count)
        write = _first_reported(self.cache_write_input_tokens, self.cache_write_input_token_count)
        split = None
        if self.cache_details:
            split = {FIVE_MINUTES: 0, HOUR: 0}
            for detail in self.cache_details:
                if detail.ttl == "5m":
                    split[FIVE_MINUTES] += detail.input_tokens or 0
                elif detail.ttl == "1h":
                    split[HOUR] += detail.input_tokens or 0
        return from_exclusive(self.input_tokens, read, write, self.output_tokens, split)


class _OpenAIWrites(Struct, gc=False):
    ttl_30m_tokens: Count | None = None
    ttl_12h_tokens: Count | None = None


class _InputDetails(Struct, frozen=True, gc=False):
    """OpenAI's breakdown of the input tokens."""

    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cache_write_tokens_details: _OpenAIWrites | None = None
    # LiteLLM's names.
    cache_creation_tokens: Count | None = None
    cache_creation_token_details: _EphemeralWrites | None = None

    def writes_by_ttl(self) -> dict[int, int | None] | None:
        if writes := self.cache_write_tokens_details:
            return {HALF_HOUR: writes.ttl_30m_tokens, TWELVE_HOURS: writes.ttl_12h_tokens}
        if self.cache_creation_token_details:
            return self.cache_creation_token_details.by_ttl()
        return None


_NO_DETAILS = _InputDetails()


class _Responses(Struct, gc=False):
    """The usage of OpenAI's Responses API."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_tokens_details: _InputDetails | None = None

    def normalised(self) -> Usage:
        details = self.input_tokens_details or _NO_DETAILS
        read = details.cached_tokens
        write = details.cache_write_tokens
        return from_inclusive(self.input_tokens, read, write, self.output_tokens, details.writes_by_ttl())


class _Chat(Struct, gc=False):
    """The usage of Chat Completions, and of the APIs that copy it."""

    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: _InputDetails | None = None
    # Where compatible APIs put the read: DeepSeek, Moonshot and Together, Mistral, Writer.
    prompt_cache_hit_tokens: Count | None = None
    cached_tokens: Count | None = None
    num_cached_tokens: Count | None = None
    prompt_token_details: _InputDetails | None = None

    def normalised(self) -> Usage:
        details = self.prompt_tokens_details or self.prompt_token_details or _NO_DETAILS
        read = details.cached_tokens
        if not read:
            read = _first_reported(read, self.prompt_cache_hit_tokens, self.cached_tokens, self.num_cached_tokens)
        write = details.cache_write_tokens
        return from_inclusive(self.prompt_tokens, read, write, self.completion_tokens, details.writes_by_ttl())


class _LiteLLM(Struct, gc=False):
    """LiteLLM's usage. Its `prompt_tokens` contains the read and the write, even for Claude."""

    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: _InputDetails | None = None
    # These repeat the details under Anthropic's names. They too are counted in `prompt_tokens`.
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None

    def normalised(self) -> Usage:
        details = self.prompt_tokens_details or _NO_DETAILS
        return from_inclusive(
            self.prompt_tokens,
            _first_reported(details.cached_tokens, self.cache_read_input_tokens),
            _first_reported(
                details.cache_write_tokens, details.cache_creation_tokens, self.cache_creation_input_tokens
            ),
            self.completion_tokens,
            details.writes_by_ttl(),
        )


class _Gemini(Struct, gc=False):
    """Gemini's usage. Camel case is the wire's spelling, and snake case the Python SDK's."""

    promptTokenCount: Count | None = None
    cachedContentTokenCount: Count | None = None
    toolUsePromptTokenCount: Count | None = None
    candidatesTokenCount: Count | None = None
    thoughtsTokenCount: Count | None = None
    totalTokenCount: Count | None = None
    prompt_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    tool_use_prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None

    def normalised(self) -> Usage:
        prompt = _first_reported(self.promptTokenCount, self.prompt_token_count)
        read = _first_reported(self.cachedContentTokenCount, self.cached_content_token_count)
        output = _first_reported(self.candidatesTokenCount, self.candidates_token_count)
        thoughts = self.thoughtsTokenCount or self.thoughts_token_count
        if prompt is None:
            return Usage(None, read, None, _add(output, thoughts))
        # Gemini omits zeros.
        read = min(read or 0, prompt)
        output = output or 0
        tool_use_prompt = self.toolUsePromptTokenCount or self.tool_use_prompt_token_count or 0
        total_input = prompt + tool_use_prompt
        reported_total = self.totalTokenCount or self.total_token_count
        # Some replies already count the thoughts among the candidates, and then the total adds up without them.
        if total_input + output != reported_total:
            output += thoughts or 0
        return Usage(total_input - read, read, None, output)


_DECODERS: dict[str, msgspec.json.Decoder[Any]] = {
    "holacache": msgspec.json.Decoder(Usage | None),
    "anthropic": msgspec.json.Decoder(AnthropicUsage | None),
    "bedrock-converse": msgspec.json.Decoder(_Converse | None),
    "openai-chat": msgspec.json.Decoder(_Chat | None),
    "openai-responses": msgspec.json.Decoder(_Responses | None),
    "gemini": msgspec.json.Decoder(_Gemini | None),
    "litellm": msgspec.json.Decoder(_LiteLLM | None),
}
_EXPECTATIONS = {"usage": "an object", "cache_write_by_ttl": "an object of token counts by TTL in seconds"}
_NOTHING = Usage()


def decode_reported(usage_format: str, text: bytes | msgspec.Raw) -> Any:
    """Read a usage object from JSON, as the struct of its own format. None for a null."""
    try:
        return _DECODERS[usage_format].decode(text)
    except msgspec.ValidationError as error:
        raise field_error_from(error, _EXPECTATIONS, "usage") from None


def counts_of(reported: Any) -> Usage | None:
    """The counts in what `decode_reported` returned. None if it holds no count that its format knows."""
    if reported is None:
        return None
    usage: Usage = reported.normalised()
    check_sums(usage)
    if usage == _NOTHING:
        return None
    return usage


def check_sums(usage: Usage) -> None:
    if max(usage.uncached or 0, usage.cache_read or 0, usage.cache_write or 0, usage.output or 0) >= COUNT_LIMIT:
        raise FieldError("usage", "adds up to a count of 2^31 or more")


def normalise_usage(usage_format: UsageFormat, usage: Mapping[str, Any]) -> Usage:
    """Map a provider's usage object to disjoint counts. Raises ValueError, naming the field, on a bad count."""
    if usage_format not in _DECODERS:
        raise FieldError("usage_format", f"must be one of {', '.join(_DECODERS)}")
    return counts_of(decode_reported(usage_format, msgspec.json.encode(usage))) or Usage()
