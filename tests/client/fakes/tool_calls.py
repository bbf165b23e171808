"""The fake provider, with a model that calls a tool, and with every field and stream event that frameworks read."""

import json

from tests.client.fakes.provider import ANSWER, Provider, frame, sse

_RESULT_WORDS = ('"tool_result"', '"toolResult"', '"role": "tool"', '"function_call_output"')


def tool_call(body):
    """The name and arguments of a call to the request's first tool. None if there is none, or it has just answered."""
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools")
    last_turn = json.dumps((body.get("messages") or body["input"])[-1])
    if not tools or any(word in last_turn for word in _RESULT_WORDS):
        return None
    tool = tools[0].get("function") or tools[0].get("toolSpec") or tools[0]
    schema = tool.get("input_schema") or tool.get("parameters") or tool["inputSchema"]["json"]
    return tool["name"], dict.fromkeys(schema["properties"], "Ana")


class ToolCallingProvider(Provider):
    def __init__(self):
        super().__init__()
        # The blocks of each call.
        self.prompts = []
        # An async SDK client that is used on a second event loop fails if it has kept a connection.
        self.keeps_connections = False

    def answer(self, path, headers, content):
        status, reply_headers, reply = super().answer(path, headers, content)
        if not self.keeps_connections:
            reply_headers |= {"Connection": "close"}
        return status, reply_headers, reply

    def _count(self, model, blocks):
        self.prompts.append(blocks)
        return super()._count(model, blocks)

    def _tool_call(self, body):
        return tool_call(body)

    def _reply(self, path, headers, body):
        self._call = self._tool_call(body)
        self._call_id = f"call_{len(self.requests)}"
        return super()._reply(path, headers, body)

    def _messages(self, model, body, counts):
        whole, events = super()._messages(model, body, counts)
        if self._call:
            name, arguments = self._call
            block = {"type": "tool_use", "id": self._call_id, "name": name, "input": arguments}
            whole |= {"content": [block], "stop_reason": "tool_use"}
            events[1]["content_block"] = block | {"input": {}}
            events[2]["delta"] = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            events[4]["delta"] = {"stop_reason": "tool_use"}
        return whole, events

    def _converse(self, counts):
        whole, _ = super()._converse(counts)
        whole["usage"]["totalTokens"] = counts.total + whole["usage"]["outputTokens"]
        whole["metrics"] = {"latencyMs": 1}
        events = [("messageStart", {"role": "assistant"})]
        delta = {"text": ANSWER}
        if self._call:
            name, arguments = self._call
            use = {"toolUseId": self._call_id, "name": name}
            whole["output"]["message"]["content"] = [{"toolUse": use | {"input": arguments}}]
            whole["stopReason"] = "tool_use"
            events.append(("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": use}}))
            delta = {"toolUse": {"input": json.dumps(arguments)}}
        events += [
            ("contentBlockDelta", {"contentBlockIndex": 0, "delta": delta}),
            ("contentBlockStop", {"contentBlockIndex": 0}),
            ("messageStop", {"stopReason": whole["stopReason"]}),
            ("metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}),
        ]
        return whole, [frame(kind, payload) for kind, payload in events]

    def _chat(self, body, counts):
        whole, _ = super()._chat(body, counts)
        whole["usage"]["total_tokens"] = counts.total + whole["usage"]["completion_tokens"]
        [choice] = whole["choices"]
        if self._call:
            name, arguments = self._call
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": self._call_id, "type": "function", "function": function}
            choice |= {"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
        chunks = [
            {"choices": [{"index": 0, "delta": choice["message"]}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        ]
        if body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": whole["usage"]})
        common = whole | {"object": "chat.completion.chunk", "usage": None}
        return whole, [*(sse(common | chunk) for chunk in chunks), b"data: [DONE]\n\n"]

    def _responses(self, model, counts):
        whole, _ = super()._responses(model, counts)
        whole["usage"]["output_tokens_details"] = {"reasoning_tokens": 0}
        text = {"type": "output_text", "text": ANSWER, "annotations": []}
        item = {"type": "message", "id": f"msg_{self._call_id}", "role": "assistant", "content": [text]}
        empty = {"content": []}
        steps = [
            ("content_part.added", {"content_index": 0, "part": text | {"text": ""}}),
            ("output_text.delta", {"content_index": 0, "delta": ANSWER, "logprobs": []}),
        ]
        if self._call:
            name, arguments = self._call
            item = {"type": "function_call", "id": f"fc_{self._call_id}", "call_id": self._call_id, "name": name}
            item["arguments"] = json.dumps(arguments)
            empty = {"arguments": ""}
            steps = [
                ("function_call_arguments.delta", {"delta": item["arguments"]}),
                ("function_call_arguments.done", {"arguments": item["arguments"], "name": name}),
            ]
        whole["output"] = [item | {"status": "completed"}]
        events = [
            ("created", {"response": whole | {"output": [], "status": "in_progress", "usage": None}}),
            ("output_item.added", {"output_index": 0, "item": item | empty}),
            *((kind, fields | {"output_index": 0, "item_id": item["id"]}) for kind, fields in steps),
            ("output_item.done", {"output_index": 0, "item": whole["output"][0]}),
            ("completed", {"response": whole}),
        ]
        return whole, [
            sse({"type": f"response.{kind}", "sequence_number": number, **fields}, named=True)
            for number, (kind, fields) in enumerate(events)
        ]
