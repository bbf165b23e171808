"""LangChain's chat models, alone or inside what `bind_tools`, `with_structured_output` and the like return."""

from collections.abc import Callable
from functools import partial
from typing import Any

from holacache_client.integrations.frameworks.base import Wrapping, class_names_of, refusal, require, subclass_of

_SUPPORTED = "Of LangChain's models, it takes ChatAnthropic, ChatOpenAI, ChatBedrockConverse and their subclasses."


def wrap(runnable: Any, wrapping: Wrapping) -> Any:
    governed = _with_governed_models(runnable, wrapping)
    if governed is runnable:
        raise refusal(runnable, f"Wrap the chat model, and build this from the copy. {_SUPPORTED}")
    return governed


def _with_governed_models(part: Any, wrapping: Wrapping) -> Any:
    """A copy of a runnable, or of one of its fields, with each model governed. The part itself if it has none."""
    if isinstance(part, list | tuple):
        if changes := _changes(dict(enumerate(part)), wrapping):
            return [changes.get(index, item) for index, item in enumerate(part)]
        return part
    if isinstance(part, dict):
        if changes := _changes(part, wrapping):
            return part | changes
        return part
    classes = class_names_of(part, "langchain_core")
    if "BaseLanguageModel" in classes:
        return _governed_model(part, wrapping)
    if "RunnableConfigurableAlternatives" in classes and any(map(callable, part.alternatives.values())):
        raise refusal(part, "A function makes one of its alternatives. Wrap each model by itself.")
    if "RunnableSerializable" in classes and (changes := _changes(vars(part), wrapping)):
        return part.model_copy(update=changes)
    return part


def _changes(parts: dict[Any, Any], wrapping: Wrapping) -> dict[Any, Any]:
    """The governed copies of those parts that hold a model."""
    copies = {key: _with_governed_models(part, wrapping) for key, part in parts.items()}
    return {key: copy for key, copy in copies.items() if copy is not parts[key]}


def _governed_model(model: Any, wrapping: Wrapping) -> Any:
    replace_clients = _replacer_for(model)
    wrap_client = partial(wrapping.wrap_client, framework_names=partial(_thread_as_session, wrapping))
    model_class = type(model)

    def __init__(self: Any, **fields: Any) -> None:
        model_class.__init__(self, **fields)
        replace_clients(self, wrap_client)

    governed = model.model_copy()
    replace_clients(governed, wrap_client)
    # `configurable_fields` builds a new instance of the model's class for each call, so the class must govern too.
    members = {"__init__": __init__, "model_config": {"defer_build": True}}
    governed.__class__ = subclass_of(model_class, members)
    return governed


def _replacer_for(model: Any) -> Callable[[Any, Callable[[Any], Any]], None]:
    if "ChatAnthropic" in class_names_of(model, "langchain_anthropic"):
        return _replace_anthropic_clients
    if "BaseChatOpenAI" in class_names_of(model, "langchain_openai"):
        return _replace_openai_clients
    if "ChatBedrockConverse" in class_names_of(model, "langchain_aws"):
        return _replace_bedrock_client
    raise refusal(model, _SUPPORTED)


def _replace_anthropic_clients(model: Any, wrap_client: Callable[[Any], Any]) -> None:
    # These are cached properties. Setting the public `client` would stop LangChain from noticing a cut stream.
    for name in ("_client", "_async_client"):
        require(model, name)
        client = wrap_client(getattr(model, name))
        vars(model)[name] = client
        if getattr(model, name) is not client:
            raise refusal(model, f"Its {name} cannot be replaced. Wrap the SDK's client where the model makes it.")


def _replace_openai_clients(model: Any, wrap_client: Callable[[Any], Any]) -> None:
    # Each side has the SDK's client and its `chat.completions`. Either may be missing, or be the user's own.
    for root_name, completions_name in (("root_client", "client"), ("root_async_client", "async_client")):
        require(model, root_name, completions_name)
        if root := getattr(model, root_name):
            vars(model)[root_name] = wrap_client(root)
        if completions := getattr(model, completions_name):
            if not hasattr(completions, "_client"):
                raise refusal(model, f"Its {completions_name} is not the chat.completions of an openai client.")
            vars(model)[completions_name] = wrap_client(completions._client).chat.completions


def _replace_bedrock_client(model: Any, wrap_client: Callable[[Any], Any]) -> None:
    require(model, "client")
    vars(model)["client"] = wrap_client(model.client)


def _thread_as_session(wrapping: Wrapping) -> dict[str, object]:
    """LangGraph's `thread_id`, if this call is part of a graph's run."""
    with wrapping.notices.contained("read LangGraph's thread_id"):
        from langchain_core.runnables import ensure_config

        return {"session": ensure_config()["configurable"].get("thread_id")}
    return {}
