"""Watches an HTTP response as the SDK, or the caller, reads it."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from holacache_client.calls.plan import Plan

# A server-sent event ends with a blank line.
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
# The longest ending has four bytes, so up to three of them may have come with earlier chunks.
_ENDING_OVERLAP = 3
_DATA = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)
# Nearly every event is a delta of text, and is passed on unparsed.
_OF_INTEREST = re.compile(rb'"(?:usage"\s*:\s*\{|finish_reason"\s*:\s*"|error"|message_stop"|response"\s*:)|\[DONE\]')

# A frame of an AWS event stream starts with its length, its headers' length and a checksum. The headers, the payload
# and another checksum follow.
_FRAME_LENGTH = slice(0, 4)
_HEADERS_LENGTH = slice(4, 8)
_HEADERS_START = 12
_CHECKSUM_BYTES = 4


class _FramePayload(msgspec.Struct):
    """Bedrock wraps each of Anthropic's events in a frame, as base64 inside JSON."""

    event: bytes = msgspec.field(name="bytes")


def take_json(plan: Plan, text: bytes | str) -> Any:
    """Give the plan a reply or an event. Returns the parsed object, or None if the text is not a JSON object."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        data = msgspec.json.decode(text)
        if isinstance(data, dict):
            plan.take(data)
            return data
    return None


def finish_with(plan: Plan, body: bytes | str) -> None:
    """End the call with the whole body of its reply."""
    data = take_json(plan, body)
    if plan.reply.status:
        plan.finish(plan.reply.status)
    elif data is None:
        plan.finish("failed")
    else:
        plan.finish("ok")


class ResponseWatcher:
    """Replaces a response's `iter_bytes` and `close`, through which every way to read it or to leave it goes."""

    def __init__(self, response: Any, plan: Plan, is_stream: bool, hides_usage: bool) -> None:
        """With `hides_usage`, the reader is not shown the usage chunk, which only holacache asked for."""
        self._plan = plan
        self._is_stream = is_stream
        self._hides_usage = hides_usage
        self._is_aws = "amazon.eventstream" in response.headers.get("content-type", "")
        self._buffer = bytearray()
        self._is_awaiting_chunk = False
        # Until the reply's id is known, every event is parsed.
        self._has_id = False

        self._chunks = response.iter_bytes
        self._async_chunks = response.aiter_bytes
        self._close = response.close
        self._async_close = response.aclose
        response.iter_bytes = self.iter_bytes
        response.aiter_bytes = self.aiter_bytes
        response.close = self.close
        response.aclose = self.aclose
        plan.is_streaming = True

    def iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
        try:
            self._is_awaiting_chunk = True
            for chunk in self._chunks(chunk_size):
                self._is_awaiting_chunk = False
                yield from self._pass_on(chunk)
                self._is_awaiting_chunk = True
            yield from self._finish()
        except BaseException as error:
            self._plan.fail(error)
            raise

    async def aiter_bytes(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
        chunks = self._async_chunks(chunk_size)
        try:
            self._is_awaiting_chunk = True
            async for chunk in chunks:
                self._is_awaiting_chunk = False
                for part in self._pass_on(chunk):
                    yield part
                self._is_awaiting_chunk = True
            for part in self._finish():
                yield part
        except BaseException as error:
            self._plan.fail(error)
            raise
        finally:
            await chunks.aclose()

    def close(self) -> None:
        self._note_close()
        self._close()

    async def aclose(self) -> None:
        self._note_close()
        await self._async_close()

    def _note_close(self) -> None:
        # A response also closes itself at its end, or on an error, just before we learn of either.
        if not self._is_awaiting_chunk:
            self._plan.finish("cancelled")

    def _pass_on(self, chunk: bytes) -> Iterator[bytes]:
        """Yield a stream one event at a time, so that nothing counts as seen before its reader has asked for it."""
        search_from = max(len(self._buffer) - _ENDING_OVERLAP, 0)
        self._buffer += chunk
        if not self._is_stream:
            yield chunk
            return
        while length := self._first_event_length(search_from):
            event = bytes(self._buffer[:length])
            del self._buffer[:length]
            search_from = 0
            is_shown = self._take_event(event)
            if is_shown:
                yield event

    def _first_event_length(self, search_from: int) -> int:
        """The length of the first event in the buffer, or 0 if that event is not whole yet."""
        if self._is_aws:
            # No frame is shorter than the field that gives its length.
            length = max(int.from_bytes(self._buffer[_FRAME_LENGTH]), _FRAME_LENGTH.stop)
            if length > len(self._buffer):
                return 0
            return length
        ending = _EVENT_END.search(self._buffer, search_from)
        if ending is None:
            return 0
        return ending.end()

    def _take_event(self, event: bytes) -> bool:
        """Give the plan one event. Returns whether the reader is to be shown it."""
        plan = self._plan
        data = None
        if self._is_aws:
            self._take_frame(event)
        elif not self._has_id or _OF_INTEREST.search(event):
            text = b"\n".join(_DATA.findall(event))
            if text.startswith(b"[DONE]"):
                plan.finish(plan.reply.status or "ok")
            data = take_json(plan, text)
            self._has_id = plan.reply.id is not None
        if plan.reply.status:
            plan.finish(plan.reply.status)
        is_usage_chunk = data and data.get("usage") and not data.get("choices")
        return not (self._hides_usage and is_usage_chunk)

    def _take_frame(self, frame: bytes) -> None:
        payload_start = _HEADERS_START + int.from_bytes(frame[_HEADERS_LENGTH])
        try:
            payload = msgspec.json.decode(frame[payload_start:-_CHECKSUM_BYTES], type=_FramePayload)
            take_json(self._plan, payload.event)
        except msgspec.DecodeError:
            headers = frame[_HEADERS_START:payload_start]
            if b"exception" in headers:
                self._plan.finish("failed")

    def _finish(self) -> Iterator[bytes]:
        """End the call once the response has run out, and yield a last event that had no ending."""
        rest = bytes(self._buffer)
        self._buffer = bytearray()
        if not self._is_stream:
            finish_with(self._plan, rest)
            return
        is_shown = False
        if rest:
            is_shown = self._take_event(rest)
        self._plan.finish(self._plan.reply.status_at_end())
        if is_shown:
            yield rest
