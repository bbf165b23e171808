"""Reads a request body for a comparison. It refuses one that it would read only in part, which could hide a change."""

from collections.abc import Mapping
from typing import NamedTuple

from holacache_client.planning.dialects import DIALECTS, Api, check_api, model_in, usual_api
from holacache_client.planning.key_order import with_sorted_keys
from holacache_client.planning.layout import Layout
from holacache_client.planning.prompt import Json

_RESPONSES_FIELDS = ("input", "instructions")
# The fields that hold a prompt in each API. The first is the conversation.
_PROMPT_FIELDS: dict[Api, tuple[str, ...]] = {
    "anthropic": ("messages", "system"),
    "bedrock-converse": ("messages", "system", "toolConfig"),
    "openai-chat": ("messages",),
    "openai-responses": _RESPONSES_FIELDS,
    "openai-compact": _RESPONSES_FIELDS,
    "gemini": ("contents", "systemInstruction", "system_instruction", "toolConfig"),
}
# Arguments of SDKs that hold parts of a body, and the field that Chat Completions had before `tools`.
_NEVER_READ = ("config", "extra_body", "body", "functions")
_MAY_HOLD_A_PROMPT = {name for names in (*_PROMPT_FIELDS.values(), _NEVER_READ) for name in names}


class Body(NamedTuple):
    api: Api
    # None where the API has it in the URL.
    model: str | None
    # Of the prompt as the client would send it.
    layout: Layout


def read_body(side: str, provider: str, request: object, api: Api | None, model: str | None) -> Body:
    """`side` names the body in an error. Raises ValueError."""
    if not isinstance(provider, str) or not provider.strip():
        raise ValueError("The provider must be a name, such as anthropic.")
    check_api(api)
    if not isinstance(request, Mapping):
        raise ValueError(f"{side} must be a request body, which is a JSON object. It is a {type(request).__name__}.")
    request = dict(request)
    model = model_in(request) or model
    if not isinstance(model, str | None):
        raise ValueError(f"The model of {side} must be a string.")
    api = api or usual_api(provider.lower(), model or "", request)
    _check_fields(side, request, api)
    dialect = DIALECTS[api](None)
    try:
        layout = Layout(dialect, with_sorted_keys(dialect.in_canonical_order(dialect.read(request))))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{side} is not a request of the API {api}: {_cause(error)}.") from error
    if not any(layout.encoded) and not dialect.names_template(request):
        raise ValueError(f"{side} has no tools, instructions or messages to compare.")
    return Body(api, model, layout)


def _check_fields(side: str, request: Json, api: Api) -> None:
    fields = _PROMPT_FIELDS[api]
    unread = sorted(name for name in _MAY_HOLD_A_PROMPT.difference(fields) if request.get(name))
    if api == "bedrock-converse" and request.get("tools"):
        unread.append("tools")
    if unread:
        raise ValueError(
            f"{side} has `{unread[0]}`, which is not read in a request of the API {api}. "
            "Check the provider, name another API, or pass the body as it goes over HTTP."
        )
    conversation = fields[0]
    # The Responses API can do without, given a template or a stored conversation.
    if conversation != "input" and request.get(conversation) is None:
        raise ValueError(f"{side} has no `{conversation}`, so it is not a request of the API {api}.")


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"a message or a tool has no {error}"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return f"a tool, an instruction or a message has the wrong type ({error})"
