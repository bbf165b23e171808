"""What programs are written against: routes, commands and the client's names. `make snapshot` records it."""

import argparse
import inspect
import itertools
import json
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import typer

import holacache_client
from holacache.cli.commands import app
from holacache.cli.project import load_django
from holacache_client.cli.commands import build_parser

SNAPSHOT = Path(__file__).with_name("surface.json")
_PROSE = {"description", "summary", "title", "examples", "tags"}
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")


def surface():
    from drf_spectacular.generators import SchemaGenerator

    schema = _without_prose(json.loads(json.dumps(SchemaGenerator().get_schema(public=True))))
    operations = {}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            operations[f"{method.upper()} {path}"] = operation
    callables = dict(_commands(typer.main.get_command(app), "holacache")) | dict(_client_names())
    callables |= dict(_agent_commands(build_parser()))
    return {"operations": operations, "schemas": schema["components"]["schemas"], "callables": callables}


def _without_prose(node):
    if isinstance(node, list):
        return [_without_prose(item) for item in node]
    if not isinstance(node, dict):
        return node
    # A field of the API may be called `summary` too. Its value is then a schema.
    return {key: _without_prose(value) for key, value in node.items() if key not in _PROSE or isinstance(value, dict)}


def _commands(command, name):
    parameters, places = {}, itertools.count(1)
    for each in command.params:
        takes = repr([each.type_descriptor.annotation, each.envvar, each.nargs, each.min, each.max])
        if each.param_type_name == "argument":
            spellings = [f"argument {next(places)}"]
        else:
            spellings = each.opts + each.secondary_opts
        for spelling in spellings:
            parameters[spelling] = {"required": each.required, "default": repr(each.default), "takes": takes}
    yield name, parameters
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _agent_commands(parser):
    parameters, places = {}, itertools.count(1)
    for each in parser._actions:
        if isinstance(each, argparse._SubParsersAction):
            for inner in each.choices.values():
                yield from _agent_commands(inner)
        elif not isinstance(each, argparse._HelpAction):
            takes = repr([getattr(each.type, "__name__", None), each.nargs])
            for spelling in each.option_strings or [f"argument {next(places)}"]:
                parameters[spelling] = {"required": each.required, "default": repr(each.default), "takes": takes}
    yield parser.prog, parameters


def _client_names():
    for name in holacache_client.__all__:
        value = getattr(holacache_client, name)
        if not inspect.isclass(value):
            yield name, _parameters(value)
            continue
        # Users make these two. They are given the other classes.
        yield name, _parameters(value) if name in ("Holacache", "Usage") else {}
        yield from _members(name, value)


def _members(class_name, cls):
    for name in {*dir(cls), *getattr(cls, "__annotations__", ())}:
        if not name.startswith("_") or name in ("__enter__", "__getitem__"):
            member = getattr(cls, name, None)
            yield f"{class_name}.{name}", _parameters(member) if inspect.isfunction(member) else {}


def _parameters(function):
    parameters = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        facts = {"required": parameter.default is parameter.empty, "default": repr(parameter.default)}
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts["place"] = place
        parameters[parameter.name] = facts
    return parameters


def breaks(old, new):
    """Each removal or narrowing."""
    yield from _compare_entries("", old["callables"], new["callables"], _of_parameters)
    comparison = _Comparison(old["schemas"], new["schemas"])
    yield from _compare_entries("", old["operations"], new["operations"], comparison.of_operation)


def _compare_entries(within, old, new, compare):
    """Names each old entry that is gone, and passes the others to `compare`, with their new forms."""
    for key, entry in old.items():
        name = f"{within} {key}".strip()
        if key in new:
            yield from compare(name, entry, new[key])
        else:
            yield f"{name} is gone"


def _of_parameters(name, old, new):
    yield from _compare_entries(name, old, new, _of_parameter)
    for added in new.keys() - old.keys():
        if new[added]["required"]:
            yield f"{name} now requires {added}"


def _of_parameter(name, old, new):
    promised = dict(old)
    if old["required"]:
        # It may become optional, with any default.
        del promised["required"], promised["default"]
    if not promised.items() <= new.items():
        yield f"{name} has moved, has another type or default, or is now required"


class _Comparison:
    """Compares operations of the API. Each side has its own named schemas."""

    def __init__(self, old_schemas, new_schemas):
        self._old_schemas = old_schemas
        self._new_schemas = new_schemas

    def of_operation(self, name, old, new):
        if old["operationId"] != new["operationId"]:
            yield f"{name} has another operationId"
        yield from self._of_schema(name, _parameters_as_schema(old), _parameters_as_schema(new), is_input=True)
        old_body = old.get("requestBody", {})
        new_body = new.get("requestBody", {})
        if new_body.get("required") and not old_body.get("required"):
            yield f"{name} now requires a body"
        yield from self._of_content(f"{name} body", old_body, new_body, is_input=True)
        yield from _compare_entries(name, old["responses"], new["responses"], partial(self._of_content, is_input=False))

    def _of_content(self, name, old, new, is_input):
        new_content = new.get("content", {})
        for media_type, described in old.get("content", {}).items():
            if media_type in new_content:
                yield from self._of_schema(name, described["schema"], new_content[media_type]["schema"], is_input)
            else:
                yield f"{name} {media_type} is gone"

    def _of_schema(self, name, old, new, is_input):
        """An input must take all that it took, and an answer must give no kind of value that it did not."""
        old_choices = _by_type(_choices(old, self._old_schemas))
        new_choices = _by_type(_choices(new, self._new_schemas))
        needed, offered = (old_choices, new_choices) if is_input else (new_choices, old_choices)
        offers_any_type = (None, 0) in offered
        if not offers_any_type and needed.keys() - offered.keys():
            yield f"{name} has another type"
        for kind in old_choices.keys() & new_choices.keys():
            yield from self._of_one_type(name, old_choices[kind], new_choices[kind], is_input)

    def _of_one_type(self, name, old, new, is_input):
        compare = partial(self._of_schema, is_input=is_input)
        yield from _compare_entries(name, old.get("properties", {}), new.get("properties", {}), compare)
        for part in ("items", "additionalProperties"):
            if isinstance(old.get(part), dict) and isinstance(new.get(part), dict):
                yield from compare(name, old[part], new[part])
        was_required = set(old.get("required", ()))
        is_required = set(new.get("required", ()))
        if is_input:
            yield from (f"{name} {field} is now required" for field in is_required - was_required)
        else:
            yield from (f"{name} {field} is now optional" for field in was_required - is_required)
        if _has_lost_a_value(old, new, is_input):
            yield f"{name} has lost a value"
        if is_input and _is_tighter(old, new):
            yield f"{name} has a tighter limit"


def _parameters_as_schema(operation):
    parameters = operation.get("parameters", [])
    return {
        "properties": {parameter["name"]: parameter["schema"] for parameter in parameters},
        "required": [parameter["name"] for parameter in parameters if parameter.get("required")],
    }


def _choices(schema, named_schemas):
    """The schema as a list of plain ones, each of one type."""
    if "$ref" in schema:
        _, _, name = schema["$ref"].rpartition("/")
        return _choices(named_schemas[name], named_schemas)
    if parts := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return [choice for part in parts for choice in _choices(part, named_schemas)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [schema]


def _has_lost_a_value(old, new, is_input):
    if "enum" not in new:
        return False
    if "enum" not in old:
        # An input that took any value now takes only some.
        return is_input
    return not set(map(str, old["enum"])) <= set(map(str, new["enum"]))


def _by_type(choices):
    """Several of one type are told apart by their order."""
    places = defaultdict(itertools.count)
    return {(each.get("type"), next(places[each.get("type")])): each for each in choices}


def _is_tighter(before, after):
    return (
        any(after[bound] < before.get(bound, float("inf")) for bound in _UPPER_BOUNDS if bound in after)
        or any(after[bound] > before.get(bound, float("-inf")) for bound in _LOWER_BOUNDS if bound in after)
        or any(after.get(rule) not in (None, before.get(rule)) for rule in ("pattern", "format"))
        or (after.get("additionalProperties") is False and before.get("additionalProperties") is not False)
    )


def _snapshot_text(sections):
    """JSON with one entry a line, so that a change reads well as a diff."""
    texts = []
    for section, entries in sections.items():
        lines = [f"{json.dumps(name)}: {json.dumps(entries[name], sort_keys=True)}" for name in sorted(entries)]
        texts.append(f'"{section}": {_in_braces(lines)}')
    return _in_braces(texts) + "\n"


def _in_braces(entries):
    return "{\n" + ",\n".join(entries) + "\n}"


if __name__ == "__main__":
    load_django()
    current = surface()
    if SNAPSHOT.exists():
        found = sorted(set(breaks(json.loads(SNAPSHOT.read_text()), current)))
        if found:
            sys.exit("\n".join(["This would break programs that were written against a release:", *found]))
    SNAPSHOT.write_text(_snapshot_text(current))
