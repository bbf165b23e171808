"""A stand-in for Anthropic's Messages API, so that the tutorial needs no account.

There is no model here: every reply is the same sentence. Only the prompt cache is imitated, and roughly. A token is
four characters, entries never expire, and there is no minimum size. Tools, images and streaming are not supported.
"""

import json
import sys
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

CHARACTERS_PER_TOKEN = 4
cached_prefixes: set[str] = set()


def blocks_of(request: dict[str, Any]) -> list[dict[str, Any]]:
    blocks: list[dict[str, Any]] = []
    for content in [request.get("system", []), *(message["content"] for message in request["messages"])]:
        blocks += [{"text": content}] if isinstance(content, str) else content
    return blocks


def use_cache(request: dict[str, Any]) -> dict[str, int]:
    """Read the longest cached prefix, write up to the last marker, and return the token counts."""
    prefix = ""
    read_end = write_end = longest_cached = 0
    for block in blocks_of(request):
        prefix += block["text"]
        tokens = len(prefix) // CHARACTERS_PER_TOKEN
        if prefix in cached_prefixes:
            longest_cached = tokens
        if "cache_control" in block:
            read_end, write_end = longest_cached, tokens
            cached_prefixes.add(prefix)
    return {
        "cache_read_input_tokens": read_end,
        "cache_creation_input_tokens": write_end - read_end,
        "input_tokens": len(prefix) // CHARACTERS_PER_TOKEN - write_end,
    }


class Messages(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [{"type": "text", "text": "This reply comes from a stand-in, not from a model."}],
            "stop_reason": "end_turn",
            "usage": use_cache(request) | {"output_tokens": 12},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_request(self, *details: object) -> None:
        """A line for each request would bury the tutorial's output."""


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Messages)
print(f"The stand-in for Anthropic is listening on port {server.server_port}.", flush=True)
server.serve_forever()
