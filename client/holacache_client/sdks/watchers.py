"""Watches an HTTP response as the SDK, or the caller, reads it."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from holacache_client.calls.plan import Plan

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_DATA = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)
# Nearly every event is a delta of text, and is passed on unparsed.
_OF_INTEREST = re.compile(rb'"(?:usage"\s*:\s*\{|finish_reason"\s*:\s*"|error"|message_stop"|response"\s*:)|\[DONE\]')


class _Chunk(msgspec.Struct):
    event: bytes = msgspec.field(name="bytes")


def take_json(plan: Plan, text: bytes | str) -> Any:
    """The parsed object, or None for anything else."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        if isinstance(data := msgspec.json.decode(text), dict):
            plan.take(data)
            return data
    return None


def finish_with(plan: Plan, body: bytes | str) -> None:
    is_json = take_json(plan, body) is not None
    plan.finish(plan.reply.status or ("ok" if is_json else "failed"))


class ResponseWatcher:
    """Every way to read a response goes through `iter_bytes`, and every way to leave it through `close`."""

    def __init__(self, response: Any, plan: Plan, is_stream: bool, hides_usage: bool) -> None:
        self._plan, self._is_stream, self._hides_usage = plan, is_stream, hides_usage
        self._is_aws = "amazon.eventstream" in response.headers.get("content-type", "")
        self._buffer = bytearray()
        self._is_pulling = self._has_begun = False
        self._chunks, self._async_chunks = response.iter_bytes, response.aiter_bytes
        self._close, self._async_close = response.close, response.aclose
        response.iter_bytes, response.aiter_bytes = self.iter_bytes, self.aiter_bytes
        response.close, response.aclose = self.close, self.aclose
        plan.is_streaming = True

    def iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
        try:
            self._is_pulling = True
            for chunk in self._chunks(chunk_size):
                self._is_pulling = False
                yield from self._pass_on(chunk)
                self._is_pulling = True
            yield from self._last()
        except BaseException as error:
            self._plan.fail(error)
            raise

    async def aiter_bytes(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
        chunks = self._async_chunks(chunk_size)
        try:
            self._is_pulling = True
            async for chunk in chunks:
                self._is_pulling = False
                for part in self._pass_on(chunk):
                    yield part
                self._is_pulling = True
            for part in self._last():
                yield part
        except BaseException as error:
            self._plan.fail(error)
            raise
        finally:
            await chunks.aclose()

    def close(self) -> None:
        self._left()
        self._close()

    async def aclose(self) -> None:
        self._left()
        await self._async_close()

    def _left(self) -> None:
        # A response also closes itself at its end, or on an error, just before we learn of either.
        if not self._is_pulling:
            self._plan.finish("cancelled")

    def _pass_on(self, chunk: bytes) -> Iterator[bytes]:
        """One event at a time, so that nothing counts as seen before its reader has asked for it."""
        start = max(len(self._buffer) - 3, 0)
        self._buffer += chunk
        if not self._is_stream:
            yield chunk
            return
        while length := self._first_event_length(start):
            event, start = bytes(self._buffer[:length]), 0
            del self._buffer[:length]
            if self._is_shown(event):
                yield event

    def _first_event_length(self, start: int) -> int:
        if self._is_aws:
            # A frame begins with its length.
            length = max(int.from_bytes(self._buffer[:4]), 4)
            return length if length <= len(self._buffer) else 0
        end = _EVENT_END.search(self._buffer, start)
        return end.end() if end else 0

    def _is_shown(self, event: bytes) -> bool:
        plan, data = self._plan, None
        if self._is_aws:
            self._take_frame(event)
        elif not self._has_begun or _OF_INTEREST.search(event):
            text = b"\n".join(_DATA.findall(event))
            if text.startswith(b"[DONE]"):
                plan.finish(plan.reply.status or "ok")
            data = take_json(plan, text)
            self._has_begun = plan.reply.id is not None
        if plan.reply.status:
            plan.finish(plan.reply.status)
        return not (self._hides_usage and data and data.get("usage") and not data.get("choices"))

    def _take_frame(self, frame: bytes) -> None:
        """Bedrock wraps each of Anthropic's events in a frame, as base64 inside JSON."""
        headers_length = int.from_bytes(frame[4:8])
        try:
            take_json(self._plan, msgspec.json.decode(frame[12 + headers_length : -4], type=_Chunk).event)
        except msgspec.DecodeError:
            if b"exception" in frame[12 : 12 + headers_length]:
                self._plan.finish("failed")

    def _last(self) -> Iterator[bytes]:
        rest, self._buffer = bytes(self._buffer), bytearray()
        if not self._is_stream:
            finish_with(self._plan, rest)
            return
        is_shown = bool(rest) and self._is_shown(rest)
        self._plan.finish(self._plan.reply.status_at_end())
        if is_shown:
            yield rest
