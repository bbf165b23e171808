"""The order of the keys in a tool's definition. docs/requests.md states the rule, for clients in other languages.

A provider caches the keys in the order in which they came. A tool's own fields and the keywords of its schema are
sorted, since their order means nothing. Every other object keeps its order: that of `properties` steers the order in
which the model writes the arguments, and a default or an example is the user's data.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from holacache_client.planning.prompt import Prompt

_Sorter = Callable[[Any], Any]


def with_sorted_keys(prompt: Prompt) -> Prompt:
    """The prompt with the keys of its tools in the order in which they are sent."""
    given = prompt.pieces[0]
    blocks = _tool(given.blocks)
    tools = replace(given, canonical=blocks, blocks=blocks)
    if given.nested:
        tools.nested = {index: marked._replace(block=_tool(marked.block)) for index, marked in given.nested.items()}
    return prompt._replace(pieces=[tools, *prompt.pieces[1:]])


def _tool(node: Any) -> Any:
    return _sorted(node, _IN_A_TOOL)


def _schema(node: Any) -> Any:
    return _sorted(node, _IN_A_SCHEMA)


def _named_schemas(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    return {name: _sorted(schema, _IN_A_SCHEMA) for name, schema in node.items()}


def _sorted(node: Any, sorters: Mapping[str, _Sorter]) -> Any:
    """A copy of an object, or of each in a list, with sorted keys. Only the fields in `sorters` are entered."""
    if isinstance(node, dict):
        copy = {}
        for name in sorted(node, key=_rank):
            if name in sorters:
                copy[name] = sorters[name](node[name])
            else:
                copy[name] = node[name]
        return copy
    if isinstance(node, list | tuple):
        return [_sorted(item, sorters) for item in node]
    return node


# Cached, because the same few keys come in every schema. The size is a choice.
@lru_cache(maxsize=1024)
def _rank(name: object) -> tuple[int, str]:
    if name in _USUAL_ORDER:
        return _USUAL_ORDER.index(name), ""
    return len(_USUAL_ORDER), str(name)


# These come first, as people usually write them. Such a tool is then sent as it is given, and keeps its cache entries.
_USUAL_ORDER = (
    *("type", "name", "enum", "items", "description"),
    *("input_schema", "parameters", "properties", "required", "additionalProperties"),
)
# The fields in which one API or another wraps a tool's own fields.
_WRAPPERS = (
    *("function", "custom", "tools", "toolSpec", "inputSchema"),
    *("functionDeclarations", "function_declarations"),
)
_SCHEMA_FIELDS = (
    *("input_schema", "output_schema", "parameters", "json", "response"),
    *("parametersJsonSchema", "parameters_json_schema", "responseJsonSchema", "response_json_schema"),
)
# The keywords whose value is a schema or a list of them. `any_of` is Gemini's other spelling.
_SUBSCHEMAS = (
    *("allOf", "anyOf", "any_of", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
# The keywords whose value maps the user's names to schemas.
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "defs", "definitions")

_IN_A_TOOL = dict.fromkeys(_WRAPPERS, _tool) | dict.fromkeys(_SCHEMA_FIELDS, _schema)
_IN_A_SCHEMA = dict.fromkeys(_SUBSCHEMAS, _schema) | dict.fromkeys(_NAMED_SCHEMAS, _named_schemas)
