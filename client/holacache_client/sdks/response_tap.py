"""Taps an HTTP response as the SDK, or the caller, reads it."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from typing import Any

import msgspec

from holacache_client.sdks.watch import Watch

# A server-sent event ends with a blank line.
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
# The longest ending has four bytes, so up to three of them may have come with earlier chunks.
_ENDING_OVERLAP = 3
_DATA = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)
# Nearly every event is a delta of text, and is passed on unparsed.
_OF_INTEREST = re.compile(rb'"(?:usage"\s*:\s*\{|finish_reason"\s*:\s*"|error"|message_stop"|response"\s*:)|\[DONE\]')
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')

# A frame of an AWS event stream starts with its length, its headers' length and a checksum. The headers, the payload
# and another checksum follow.
_FRAME_LENGTH = slice(0, 4)
_HEADERS_LENGTH = slice(4, 8)
_HEADERS_START = 12
_CHECKSUM_BYTES = 4


class _FramePayload(msgspec.Struct):
    """Bedrock wraps each of Anthropic's events in a frame, as base64 inside JSON."""

    event: bytes = msgspec.field(name="bytes")


class ResponseTap:
    """Replaces a response's `iter_bytes` and `close`, through which every way to read it or to leave it goes."""

    def __init__(self, response: Any, watch: Watch, is_stream: bool, hides_usage: bool) -> None:
        """With `hides_usage`, the reader is not shown the usage chunk, which only holacache asked for."""
        self._watch = watch
        self._is_stream = is_stream
        self._hides_usage = hides_usage
        self._is_aws = "amazon.eventstream" in response.headers.get("content-type", "")
        self._buffer = bytearray()
        self._is_awaiting_chunk = False

        self._chunks = response.iter_bytes
        self._async_chunks = response.aiter_bytes
        self._close = response.close
        self._async_close = response.aclose
        response.iter_bytes = self.iter_bytes
        response.aiter_bytes = self.aiter_bytes
        response.close = self.close
        response.aclose = self.aclose
        watch.plan.is_streaming = True

    def iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
        with self._watch.noting_failure():
            self._is_awaiting_chunk = True
            for chunk in self._chunks(chunk_size):
                self._is_awaiting_chunk = False
                yield from self._pass_on(chunk)
                self._is_awaiting_chunk = True
            yield from self._finish()

    async def aiter_bytes(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
        async with aclosing(self._async_chunks(chunk_size)) as chunks:
            with self._watch.noting_failure():
                self._is_awaiting_chunk = True
                async for chunk in chunks:
                    self._is_awaiting_chunk = False
                    for part in self._pass_on(chunk):
                        yield part
                    self._is_awaiting_chunk = True
                for part in self._finish():
                    yield part

    def close(self) -> None:
        self._note_close()
        self._close()

    async def aclose(self) -> None:
        self._note_close()
        await self._async_close()

    def _note_close(self) -> None:
        # A response also closes itself at its end, or on an error, just before we learn of either.
        if not self._is_awaiting_chunk:
            self._watch.finish("cancelled")

    def _pass_on(self, chunk: bytes) -> Iterator[bytes]:
        """Yield a stream one event at a time, so that nothing counts as seen before its reader has asked for it."""
        search_from = max(len(self._buffer) - _ENDING_OVERLAP, 0)
        self._buffer += chunk
        if not self._is_stream:
            yield chunk
            return
        while event := self._pop_event(search_from):
            search_from = 0
            yield from self._show(event)

    def _pop_event(self, search_from: int) -> bytes:
        """Take the first event out of the buffer, if it is whole. After a fault, take all: the reader must get it."""
        length = len(self._buffer)
        with self._watch.guarded():
            length = self._first_event_length(search_from)
        event = bytes(self._buffer[:length])
        del self._buffer[:length]
        return event

    def _show(self, event: bytes) -> Iterator[bytes]:
        """Give the plan one event, and yield it unless it is hidden from the reader."""
        with self._watch.guarded():
            self._take_event(event)
        is_hidden = False
        if self._hides_usage:
            with self._watch.guarded():
                is_hidden = _is_usage_chunk(event)
        if not is_hidden:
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

    def _take_event(self, event: bytes) -> None:
        reply = self._watch.plan.reply
        if self._is_aws:
            self._take_frame(event)
        # Until the reply's id is known, every event is parsed.
        elif reply.id is None or _OF_INTEREST.search(event):
            data = _data_of(event)
            if data.startswith(b"[DONE]"):
                self._watch.finish(reply.status or "ok")
            self._watch.take_event(data)

    def _take_frame(self, frame: bytes) -> None:
        payload_start = _HEADERS_START + int.from_bytes(frame[_HEADERS_LENGTH])
        try:
            payload = msgspec.json.decode(frame[payload_start:-_CHECKSUM_BYTES], type=_FramePayload)
            self._watch.take_event(payload.event)
        except msgspec.DecodeError:
            headers = frame[_HEADERS_START:payload_start]
            if b"exception" in headers:
                self._watch.finish("failed")

    def _finish(self) -> Iterator[bytes]:
        """End the call once the response has run out, and yield a last event that had no ending."""
        rest = bytes(self._buffer)
        self._buffer = bytearray()
        if not self._is_stream:
            self._watch.take_whole(rest)
            return
        shown = []
        if rest:
            shown = list(self._show(rest))
        self._watch.run_out()
        yield from shown


def _data_of(event: bytes) -> bytes:
    return b"\n".join(_DATA.findall(event))


def _is_usage_chunk(event: bytes) -> bool:
    """Whether this is the chunk that `include_usage` adds to a Chat Completions stream."""
    if _HAS_USAGE.search(event):
        with suppress(msgspec.DecodeError):
            chunk = msgspec.json.decode(_data_of(event))
            return bool(chunk.get("usage")) and not chunk.get("choices")
    return False
