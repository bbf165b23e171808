"""Random requests, built from the SDKs' own types, so that they take shapes which we did not think of."""

import collections.abc
import functools
import types
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

import botocore.session
import pydantic
from anthropic.types import message_create_params as messages
from anthropic.types.beta import message_create_params as beta_messages
from google.genai import types as gemini
from openai.types.chat import completion_create_params as chat
from openai.types.responses import response_create_params as responses
from typing_extensions import TypeAliasType, get_type_hints, is_typeddict

from tests.client.conversations import LONG

DEEPEST = 7
# Drawn more often than other optional fields, since they are the prompt and its markers.
FAVOURED = {"system", "messages", "input", "tools", "toolConfig", "content", "parts"}
FAVOURED |= {"cache_control", "prompt_cache_breakpoint", "cachePoint"}


@functools.cache
def _fields(kind):
    """The type of each field, and the names of those that are required."""
    if not is_typeddict(kind):
        return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}, set()
    hints = get_type_hints(kind, include_extras=True)
    return hints, {name for name, hint in hints.items() if get_origin(hint) is Required}


def _chosen(names, required, chance, depth):
    odds = {name: 0.7 if name in FAVOURED else 0.15 for name in names}
    return [name for name in names if name in required or (depth < DEEPEST and chance.random() < odds[name])]


def _is_favoured(kind):
    """Few of the Responses API's many items can hold a marker, so even odds would hardly draw one."""
    return get_origin(kind) is list or (is_typeddict(kind) and {"role", "content"} <= _fields(kind)[0].keys())


def _length(chance, depth):
    return chance.randint(0, 3) if depth < DEEPEST else 0


def _text(chance):
    return chance.choice(["", "word", "two words", LONG])


def of_type(kind, chance, depth=0):
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(kind, TypeAliasType):
        return of_type(kind.__value__, chance, depth)
    if origin in (Required, NotRequired, Annotated):
        return of_type(arguments[0], chance, depth)
    if origin is Literal:
        return chance.choice(arguments)
    if origin in (Union, types.UnionType):
        weights = [10 if _is_favoured(member) else 1 for member in arguments]
        return of_type(chance.choices(arguments, weights)[0], chance, depth)
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return [of_type(arguments[0], chance, depth + 1) for _ in range(_length(chance, depth))]
    if is_typeddict(kind) or (isinstance(kind, type) and not origin and issubclass(kind, pydantic.BaseModel)):
        hints, required = _fields(kind)
        return {name: of_type(hints[name], chance, depth + 1) for name in _chosen(hints, required, chance, depth)}
    if origin is dict or kind is object:
        return {}
    if origin is not None:
        # The SDKs' own sequence types, all of which hold strings.
        return [_text(chance)]
    return {type(None): None, bool: True, int: 1, float: 0.5}.get(kind, _text(chance))


def of_shape(shape, chance, depth=0):
    """As `of_type`, for a shape of botocore's service model."""
    if shape.type_name == "list":
        return [of_shape(shape.member, chance, depth + 1) for _ in range(_length(chance, depth))]
    if shape.type_name == "string":
        return chance.choice(shape.enum) if shape.enum else _text(chance)
    if shape.type_name != "structure":
        return {"map": {}, "blob": b"bytes", "boolean": True}.get(shape.type_name, 1)
    names = _chosen(shape.members, shape.required_members, chance, depth)
    if shape.is_tagged_union:
        names = [chance.choice(names or list(shape.members))]
    return {name: of_shape(shape.members[name], chance, depth + 1) for name in names}


@functools.cache
def _converse_shape():
    return botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def _gemini(chance):
    return {
        "systemInstruction": of_type(gemini.Content, chance),
        "tools": of_type(list[gemini.Tool], chance, DEEPEST - 3),
        "contents": of_type(list[gemini.Content], chance),
    }


# The route, and what makes a request for it from a `random.Random`.
MAKERS = {
    "messages": ("anthropic", functools.partial(of_type, messages.MessageCreateParamsNonStreaming)),
    "beta-messages": ("anthropic", functools.partial(of_type, beta_messages.MessageCreateParamsNonStreaming)),
    "chat": ("chat", functools.partial(of_type, chat.CompletionCreateParamsNonStreaming)),
    "responses": ("responses", functools.partial(of_type, responses.ResponseCreateParamsNonStreaming)),
    "converse": ("converse", lambda chance: of_shape(_converse_shape(), chance)),
    "gemini": ("gemini", _gemini),
}
