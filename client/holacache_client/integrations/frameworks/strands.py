"""Strands Agents' models."""

import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from holacache_client.integrations.frameworks.base import Wrapping, class_names_of, refusal, require, subclass_of

_MODELS_WITH_ONE_CLIENT = ("AnthropicModel", "BedrockModel")
_MODELS_WITH_A_CLIENT_PER_CALL = ("OpenAIModel", "OpenAIResponsesModel")
_MODELS = _MODELS_WITH_ONE_CLIENT + _MODELS_WITH_A_CLIENT_PER_CALL


def wrap(model: Any, wrapping: Wrapping) -> Any:
    # Only the most specific class counts: LiteLLMModel and SageMakerAIModel extend OpenAIModel, but not its client.
    kind = class_names_of(model, "strands")[0]
    if kind not in _MODELS:
        raise refusal(model, f"Of Strands' classes, it takes {', '.join(_MODELS)}.")
    governed = copy.copy(model)
    # `update_config` changes it in place.
    governed.config = dict(model.config)
    if kind in _MODELS_WITH_ONE_CLIENT:
        require(model, "client")
        governed.client = wrapping.wrap_client(model.client)
    elif getattr(model, "_custom_client", None) is not None:
        governed._custom_client = wrapping.wrap_client(model._custom_client)
    else:
        require(model, "_get_client")
        governed.__class__ = _wrapping_each_client(type(model), wrapping)
    return governed


def _wrapping_each_client(model_class: Any, wrapping: Wrapping) -> Any:
    @asynccontextmanager
    async def get_client(self: Any) -> AsyncIterator[Any]:
        async with model_class._get_client(self) as client:
            yield wrapping.wrap_client(client, is_for_one_call=True)

    return subclass_of(model_class, {"_get_client": get_client})
