"""What programs are written against: routes, commands and the client's names. `make snapshot` records it."""

import argparse
import inspect
import itertools
import json
import sys
from collections import defaultdict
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
    operations = {
        f"{method.upper()} {path}": each
        for path, methods in schema["paths"].items()
        for method, each in methods.items()
    }
    callables = dict(_commands(typer.main.get_command(app), "holacache")) | dict(_client_names())
    callables |= dict(_agent_commands(build_parser()))
    return {"operations": operations, "schemas": schema["components"]["schemas"], "callables": callables}


def _without_prose(node):
    if isinstance(node, dict):
        return {
            key: _without_prose(value) for key, value in node.items() if key not in _PROSE or isinstance(value, dict)
        }
    return list(map(_without_prose, node)) if isinstance(node, list) else node


def _commands(command, name):
    parameters, places = {}, itertools.count(1)
    for each in command.params:
        takes = repr([each.type_descriptor.annotation, each.envvar, each.nargs, each.min, each.max])
        is_argument = each.param_type_name == "argument"
        for spelling in [f"argument {next(places)}"] if is_argument else each.opts + each.secondary_opts:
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
        # Users make these two. They are given the other classes.
        yield name, _parameters(value) if name in ("Holacache", "Usage") or not inspect.isclass(value) else {}
        for member in {*dir(value), *getattr(value, "__annotations__", ())} if inspect.isclass(value) else ():
            if not member.startswith("_") or member in ("__enter__", "__getitem__"):
                inner = getattr(value, member, None)
                yield f"{name}.{member}", _parameters(inner) if inspect.isfunction(inner) else {}


def _parameters(function):
    return {
        each.name: {"required": each.default is each.empty, "default": repr(each.default)}
        | ({} if each.kind is each.KEYWORD_ONLY else {"place": place})
        for place, each in enumerate(inspect.signature(function).parameters.values())
    }


def breaks(old, new):
    """Each removal or narrowing."""
    for name, parameters in old["callables"].items():
        yield from _lost(name, new["callables"]) or _of_parameters(name, parameters, new["callables"][name])
    for name, operation in old["operations"].items():
        yield from _lost(name, new["operations"]) or _Comparison(old, new).of_operation(
            name, operation, new["operations"][name]
        )


def _lost(name, now, within=""):
    return [] if name in now else [f"{within} {name} is gone".strip()]


def _of_parameters(name, old, new):
    for parameter, facts in old.items():
        if parameter not in new:
            yield f"{name} {parameter} is gone"
        elif (
            not facts.items() - ({("required", True), ("default", facts["default"])} if facts["required"] else set())
            <= new[parameter].items()
        ):
            yield f"{name} {parameter} has moved, has another type or default, or is now required"
    yield from (f"{name} now requires {each}" for each in new.keys() - old.keys() if new[each]["required"])


class _Comparison:
    def __init__(self, old, new):
        self._components = (old["schemas"], new["schemas"])

    def of_operation(self, name, old, new):
        if old["operationId"] != new["operationId"]:
            yield f"{name} has another operationId"
        inputs = [
            {
                "properties": {each["name"]: each["schema"] for each in operation.get("parameters", [])},
                "required": [each["name"] for each in operation.get("parameters", []) if each.get("required")],
            }
            for operation in (old, new)
        ]
        yield from self._of_schema(name, *inputs, is_input=True)
        if new.get("requestBody", {}).get("required") and not old.get("requestBody", {}).get("required"):
            yield f"{name} now requires a body"
        yield from self._of_content(f"{name} body", old.get("requestBody", {}), new.get("requestBody", {}), True)
        for status, answer in old["responses"].items():
            yield from _lost(status, new["responses"], name) or self._of_content(
                f"{name} {status}", answer, new["responses"][status], False
            )

    def _of_content(self, name, old, new, is_input):
        for kind, each in old.get("content", {}).items():
            now = new.get("content", {})
            yield from _lost(kind, now, name) or self._of_schema(name, each["schema"], now[kind]["schema"], is_input)

    def _choices(self, schema, side):
        """The schema as a list of plain ones, each of one type."""
        if "$ref" in schema:
            return self._choices(self._components[side][schema["$ref"].rpartition("/")[2]], side)
        if parts := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return [choice for part in parts for choice in self._choices(part, side)]
        kinds = schema.get("type")
        return [schema | {"type": kind} for kind in kinds] if isinstance(kinds, list) else [schema]

    def _of_schema(self, name, old, new, is_input):
        """An input must take all that it took, and an answer must give no kind of value that it did not."""
        olds, news = (_by_type(self._choices(schema, side)) for side, schema in enumerate((old, new)))
        needed, offered = (olds, news) if is_input else (news, olds)
        if (None, 0) not in offered and needed.keys() - offered.keys():
            yield f"{name} has another type"
        for kind in olds.keys() & news.keys():
            before, after = olds[kind], news[kind]
            for field, inner in before.get("properties", {}).items():
                now = after.get("properties", {})
                yield from _lost(field, now, name) or self._of_schema(f"{name} {field}", inner, now[field], is_input)
            for part in ("items", "additionalProperties"):
                if isinstance(before.get(part), dict) and isinstance(after.get(part), dict):
                    yield from self._of_schema(name, before[part], after[part], is_input)
            was, now = (set(each.get("required", ())) for each in (before, after))
            yield from (
                f"{name} {field} is now {'required' if is_input else 'optional'}"
                for field in (now - was if is_input else was - now)
            )
            if "enum" in after and not set(map(str, before.get("enum", [object()] * is_input))) <= set(
                map(str, after["enum"])
            ):
                yield f"{name} has lost a value"
            if is_input and _is_tighter(before, after):
                yield f"{name} has a tighter limit"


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


if __name__ == "__main__":
    load_django()
    current = surface()
    if SNAPSHOT.exists() and (found := sorted(set(breaks(json.loads(SNAPSHOT.read_text()), current)))):
        sys.exit("\n".join(["This would break programs that were written against a release:", *found]))
    # One entry a line, so that a change reads well as a diff.
    sections = [
        f'"{section}": {{\n'
        + ",\n".join(f"{json.dumps(name)}: {json.dumps(entries[name], sort_keys=True)}" for name in sorted(entries))
        + "\n}"
        for section, entries in current.items()
    ]
    SNAPSHOT.write_text("{\n" + ",\n".join(sections) + "\n}\n")
