"""A policy document as YAML that people type, with each fault at its line."""

from difflib import unified_diff
from typing import Any, NamedTuple

import yaml

from holacache_client.rules.documents import Document, check_document
from holacache_client.rules.durations import parse_duration
from holacache_client.rules.errors import join_path

MAX_CHARACTERS = 256 * 1024
_DEEPEST = 12


class LineError(NamedTuple):
    line: int
    message: str


def to_yaml(document: Document) -> str:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True) if document else ""


def difference(before: Document, after: Document) -> list[str]:
    lines = unified_diff(to_yaml(before).splitlines(), to_yaml(after).splitlines(), lineterm="", n=4)
    return ["…" if line.startswith("@@") else line for line in list(lines)[3:]]


def from_yaml(text: str, *, may_lock: bool) -> tuple[Document, list[LineError]]:
    if len(text) > MAX_CHARACTERS:
        return {}, [LineError(1, f"The document is longer than {MAX_CHARACTERS:,} characters.")]
    reader = _Reader(text)
    try:
        given = reader.read()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        cause = ", ".join(filter(None, (getattr(error, part, None) for part in ("context", "problem", "reason"))))
        return {}, [LineError(line + 1, f"This is not valid YAML: {cause}.")]
    except (ValueError, OverflowError):
        line = text.count("\n", 0, text.find("\\U"))
        return {}, [LineError(line + 1, "This is not valid YAML: an escape names no character.")]
    document, field_errors = check_document(given, may_lock=may_lock)
    located = [
        LineError(reader.line_of(field_error.field), f"{field_error.field or 'The document'} {field_error.detail}.")
        for field_error in field_errors
    ]
    return document, sorted(reader.field_errors + located)


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._lines = {"": 1}
        self.field_errors: list[LineError] = []

    def read(self) -> Any:
        depth = 0
        # Before any tree is built, since aliases and nesting can make a small text a huge one.
        for event in yaml.parse(self._text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > _DEEPEST:
                problem = (
                    "it is nested too deeply"
                    if depth > _DEEPEST
                    else "a policy takes no aliases, so write the value out"
                )
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
        root = yaml.compose(self._text, yaml.SafeLoader)
        value = self._value(root, "") if root else None
        return {} if value is None else value

    def line_of(self, path: str) -> int:
        return self._lines[max((known for known in self._lines if path.startswith(known)), key=len)]

    def _value(self, node: yaml.Node, path: str) -> Any:
        if isinstance(node, yaml.SequenceNode):
            self._lines |= {f"{path}[{index}]": item.start_mark.line + 1 for index, item in enumerate(node.value)}
            return [self._value(item, f"{path}[{index}]") for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            fields: dict[str, Any] = {}
            for number, (key, value) in enumerate(node.value, 1):
                # As typed, so that an agent may be called `on` or `1`.
                name, line = key.value if isinstance(key, yaml.ScalarNode) else "?", key.start_mark.line + 1
                if name in fields:
                    self.field_errors.append(LineError(line, f"{join_path(path, name)} is given twice."))
                self._lines[join_path(path, name)] = self._lines[f"{path}.(name {number})"] = line
                fields[name] = self._value(value, join_path(path, name))
            return fields
        field, kind, text = path.rpartition(".")[2], node.tag.rpartition(":")[2], node.value
        if kind == "null":
            return None
        if field in ("mode", "unlisted_seats"):
            # YAML would read an unquoted off as false.
            return text
        if field == "ttl_seconds" and (seconds := parse_duration(text)):
            return seconds
        if kind == "int" and text.isdecimal() and len(text) < 20:
            return int(text)
        return yaml.SafeLoader.bool_values.get(text.lower(), text) if kind == "bool" else text
