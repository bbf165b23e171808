"""Every provider's HTTP API, in front of one prefix cache."""

import base64
import hashlib
import json
import re
import struct
import threading
import time
import uuid
import zlib
from urllib.parse import unquote

from openai.types import responses

from tests.client.fakes import prefix_cache
from tests.client.fakes.http import LocalServer
from tests.client.fakes.prefix_cache import BadRequest, PrefixCache

ANSWER = '{"word": "ok"}'
CREDITED_FIELDS = ("system", "messages", "tools", "tool_choice", "thinking", "cache_control")


def sse(data, named=False):
    return (f"event: {data['type']}\n" if named else "").encode() + b"data: %s\n\n" % json.dumps(data).encode()


def frame(kind, payload, message_type="event"):
    fields = {":message-type": message_type, f":{message_type}-type": kind, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def signature(body):
    """What a thinking block is bound to. Markers are no part of it."""
    blocks = prefix_cache.anthropic_blocks(body | {"messages": []})
    return hashlib.sha256("".join(block.text for block in blocks).encode()).hexdigest()


def _check_short_reply(body, is_cloud):
    """The rules that a keep-alive could break."""
    if body.get("max_tokens") not in (0, 1):
        return
    blocks = [block for turn in body["messages"] if isinstance(turn["content"], list) for block in turn["content"]]
    calls = {block["id"] for block in blocks if block["type"] == "tool_use"}
    if calls != {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}:
        raise BadRequest("every tool_use needs its tool_result")
    if not body["messages"] or body["messages"][-1]["role"] != "user":
        raise BadRequest("the conversation must end with a user message")
    if body.get("thinking", {}).get("type") == "enabled":
        raise BadRequest("max_tokens must be greater than thinking.budget_tokens")
    is_forced = body.get("tool_choice", {}).get("type") in ("tool", "any")
    needs_output = (
        is_forced or body.get("stream") or body.get("compaction") or "format" in body.get("output_config", {})
    )
    if body["max_tokens"] == 0 and (needs_output or is_cloud):
        raise BadRequest("max_tokens must be at least 1")


def _check_outputs(body):
    if not body.get("prompt_cache_options", {}).get("prewarm") or isinstance(body["input"], str):
        return
    calls = {item["call_id"] for item in body["input"] if item.get("type") == "function_call"}
    if calls != {item["call_id"] for item in body["input"] if item.get("type") == "function_call_output"}:
        raise BadRequest("no tool output found for a function call")


class Provider(LocalServer):
    def __init__(self):
        self.cache, self.requests, self.counts, self.ids = PrefixCache(), [], [], []
        # Each is used once, in place of an answer: a status, or "cut" or "error" for a stream that breaks.
        self.faults = []
        self.headers = []
        self.stream_reads = None
        self.repeats_usage = False
        self.takes_prewarm = True
        self.finish_reason = "stop"
        self.refusing_models = set()
        # For each retry that claimed a fallback credit, whether it repeated the refused request.
        self.credits_applied = []
        self._refused = {}
        self.may_answer = threading.Event()
        self.may_answer.set()
        self._lock = threading.Lock()

    def answer(self, path, headers, content):
        body, path = json.loads(content), unquote(path)
        self.headers.append(headers)
        self.requests.append(body)
        self.may_answer.wait(30)
        fault = self.faults.pop(0) if self.faults else None
        try:
            if isinstance(fault, int):
                raise BadRequest("try again")
            with self._lock:
                whole, events = self._reply(path, headers, body)
        except BadRequest as error:
            status = fault or 400
            problem = {"type": "error", "message": str(error), "error": {"code": status, "message": str(error)}}
            return status, {"retry-after-ms": "1", "x-amzn-errortype": "ValidationException"}, problem
        ids = dict.fromkeys(("request-id", "x-request-id", "x-amzn-requestid"), f"req_{uuid.uuid4().hex}")
        if not (body.get("stream") or "stream" in path.rpartition("/")[2].lower()):
            return 200, ids, whole
        is_aws = path.startswith("/model/")
        if fault:
            failure = {"type": "error", "error": {"code": 500, "message": "overloaded"}}
            error = frame("throttlingException", {}, "exception") if is_aws else sse(failure, "messages" in path)
            if ":stream" in path:
                error = sse({"error": failure["error"]})
            events = [events[0], None if fault == "cut" else error]
        return (
            200,
            ids | {"Content-Type": "application/vnd.amazon.eventstream" if is_aws else "text/event-stream"},
            events,
        )

    def _count(self, model, blocks):
        self.counts.append(self.cache.call(model, blocks, time.time()))
        self.ids.append(f"id_{uuid.uuid4().hex}")
        return self.counts[-1]

    def _reply(self, path, headers, body):
        in_path = re.search(r"/models?/(.+?)(?:/(?:converse|invoke)|:\w*(?:Content|Predict))", path)
        model = in_path[1] if in_path else body["model"]
        if "/converse" in path:
            return self._converse(self._count(model, prefix_cache.converse_blocks(body, model)))
        if "enerateContent" in path:
            return self._gemini(self._count(model, prefix_cache.gemini_blocks(body)))
        if "/chat/completions" in path:
            return self._chat(body, self._count(model, prefix_cache.openai_blocks(body, is_chat=True)))
        if path.endswith("/responses/compact"):
            return self._compaction(model, body), []
        if "/responses" in path:
            _check_outputs(body)
            whole, events = self._responses(model, self._count(model, prefix_cache.openai_blocks(body, is_chat=False)))
            if self.takes_prewarm and body.get("prompt_cache_options", {}).get("prewarm"):
                whole |= {"output": [], "usage": whole["usage"] | {"output_tokens": 0}}
            return whole, events
        _check_short_reply(body, is_cloud=bool(in_path))
        self._check_thinking(headers, body)
        self._check_credit(body)
        whole, events = self._messages(model, body, self._count(model, prefix_cache.anthropic_blocks(body)))
        if body.get("max_tokens") in (0, 1):
            usage = whole["usage"] | {"output_tokens": body["max_tokens"]}
            whole |= {"content": [], "stop_reason": "max_tokens", "usage": usage}
        if path.startswith("/model/"):
            return whole, [frame("chunk", {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}) for e in events]
        return whole, [sse(event, named=True) for event in events]

    def _check_thinking(self, headers, body):
        betas = [*headers.get("anthropic-beta", "").split(","), *body.get("anthropic_beta", [])]
        if "block_binding" in body.get("thinking", {}):
            if "thinking-binding-controls-2026-08-01" not in betas:
                raise BadRequest("thinking.block_binding: Extra inputs are not permitted")
            return
        contents = [message.get("content") for message in body["messages"]]
        blocks = [block for content in contents if isinstance(content, list) for block in content]
        signatures = {block.get("signature") for block in blocks} - {None, "unbound"}
        if any(each != signature(body) for each in signatures):
            raise BadRequest("Invalid `signature` in `thinking` block. The block is bound to a different conversation.")

    def _check_credit(self, body):
        credit = body.get("fallback_credit_token")
        if not credit:
            return
        if isinstance(credit, str):
            credit = {"token": credit}
        refused = self._refused[credit["token"]]
        without_partial_answer = body | {"messages": body["messages"][: len(refused["messages"])]}
        is_same = all(without_partial_answer.get(name) == refused.get(name) for name in CREDITED_FIELDS)
        if not is_same and credit.get("mode") != "best_effort":
            raise BadRequest("fallback_credit_token: the request does not match the refused one")
        self.credits_applied.append(is_same)

    def _messages(self, model, body, counts):
        usage = {
            "input_tokens": counts.total - counts.read - counts.write,
            "cache_read_input_tokens": counts.read,
            "cache_creation_input_tokens": counts.write,
            "cache_creation": {f"ephemeral_{'1h' if counts.ttl == 3600 else '5m'}_input_tokens": counts.write},
            "output_tokens": 7,
        }
        message = {"id": self.ids[-1], "type": "message", "role": "assistant", "model": model, "usage": usage}
        first, last = self.stream_reads or (counts.read, None)
        opening = message | {"content": [], "usage": usage | {"output_tokens": 1, "cache_read_input_tokens": first}}
        closing = usage if self.repeats_usage else {"output_tokens": 7, "cache_read_input_tokens": last}
        thought = [{"type": "thinking", "thinking": "", "signature": signature(body)}] if "thinking" in body else []
        ending = {"stop_reason": "end_turn"}
        if model in self.refusing_models:
            token = f"credit_{self.ids[-1]}"
            self._refused[token] = body
            details = {"type": "refusal", "fallback_credit_token": token, "fallback_has_prefill_claim": True}
            ending = {"stop_reason": "refusal", "stop_details": details}
        return message | {"content": [*thought, {"type": "text", "text": ANSWER}]} | ending, [
            {"type": "message_start", "message": opening},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ANSWER}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": closing},
            {"type": "message_stop"},
        ]

    def _converse(self, counts):
        usage = {
            "inputTokens": counts.total - counts.read - counts.write,
            "cacheReadInputTokens": counts.read,
            "cacheWriteInputTokens": counts.write,
            "outputTokens": 7,
        }
        output = {"message": {"role": "assistant", "content": [{"text": ANSWER}]}}
        return {"output": output, "stopReason": "end_turn", "usage": usage}, [
            frame("messageStart", {"role": "assistant"}),
            frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": ANSWER}}),
            frame("messageStop", {"stopReason": "end_turn"}),
            frame("metadata", {"usage": usage}),
        ]

    def _gemini(self, counts):
        usage = {"promptTokenCount": counts.total, "candidatesTokenCount": 7}
        usage |= {"cachedContentTokenCount": counts.read} if counts.read else {}

        def reply(text, **ending):
            candidate = {"content": {"role": "model", "parts": [{"text": text}]}, **ending}
            return {"responseId": self.ids[-1], "candidates": [candidate], "usageMetadata": usage if ending else {}}

        return reply(ANSWER, finishReason="STOP"), [sse(reply(ANSWER)), sse(reply("", finishReason="STOP"))]

    def _chat(self, body, counts):
        details = {"cached_tokens": counts.read, "cache_write_tokens": counts.write}
        usage = {"prompt_tokens": counts.total, "completion_tokens": 7, "prompt_tokens_details": details}
        common = {"id": self.ids[-1], "created": 1, "model": body["model"], "object": "chat.completion.chunk"}
        message, ending = {"role": "assistant", "content": ANSWER}, {"index": 0, "finish_reason": self.finish_reason}
        chunks = [{"choices": [{"index": 0, "delta": message}]}, {"choices": [ending | {"delta": {}}]}]
        if body.get("stream_options", {}).get("include_usage") or "/" in body["model"]:
            chunks.append({"choices": [], "usage": usage})
        whole = common | {"object": "chat.completion", "choices": [ending | {"message": message}], "usage": usage}
        return whole, [*(sse(common | chunk) for chunk in chunks), b"data: [DONE]\n\n"]

    def _compaction(self, model, body):
        if unknown := body.keys() - responses.ResponseCompactParams.__annotations__.keys():
            raise BadRequest(f"unknown parameter: {min(unknown)}")
        if '"ttl": "12h"' in json.dumps(body):
            raise BadRequest("invalid cache option")
        whole, _ = self._responses(model, self._count(model, prefix_cache.openai_blocks(body, is_chat=False)))
        output = [{"type": "compaction", "id": "c", "encrypted_content": "e"}]
        common = {name: whole[name] for name in ("id", "created_at", "usage")}
        return common | {"object": "response.compaction", "output": output}

    def _responses(self, model, counts):
        details = {"cached_tokens": counts.read, "cache_write_tokens": counts.write}
        usage = {"input_tokens": counts.total, "output_tokens": 7, "input_tokens_details": details}
        usage["total_tokens"] = counts.total + 7
        item = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
        opening = {"id": self.ids[-1], "object": "response", "model": model, "output": [], "status": "in_progress"}
        opening["created_at"] = 1
        whole = opening | {"output": [item], "status": "completed", "usage": usage}
        events = [{"type": "response.created", "response": opening}, {"type": "response.completed", "response": whole}]
        return whole, [sse(event | {"sequence_number": number}, named=True) for number, event in enumerate(events)]
