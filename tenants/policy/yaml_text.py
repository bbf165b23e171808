"""A policy document as YAML that people type, with each error at its line."""

from contextlib import suppress
from difflib import unified_diff
from typing import Any, NamedTuple

import yaml

from holacache_client.rules.documents import Document, check_document
from holacache_client.rules.durations import parse_duration
from holacache_client.rules.errors import join_path

# Choices that bound the work of reading a text: its length, and how deeply it nests.
MAX_CHARACTERS = 256 * 1024
_DEEPEST = 12
# No 64-bit integer has more digits. A longer number stays text, which the check of the document refuses.
_MOST_DIGITS = 19
# A choice: the unchanged lines that a diff shows around each change.
_CONTEXT_LINES = 4
# A unified diff starts with two lines of file names, and the heading of its first hunk.
_DIFF_HEADER_LINES = 3
# How PyYAML's context ends for an unclosed bracket or a missing colon, which it notices only on a later line.
_NOTICED_LATE = ("flow sequence", "flow mapping", "simple key")


class LineError(NamedTuple):
    line: int
    message: str


def to_yaml(document: Document) -> str:
    if not document:
        return ""
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)


def difference(before: Document, after: Document) -> list[str]:
    """The lines of a diff of the two documents' YAML, with an ellipsis between its hunks."""
    old_lines = to_yaml(before).splitlines()
    new_lines = to_yaml(after).splitlines()
    diff = list(unified_diff(old_lines, new_lines, lineterm="", n=_CONTEXT_LINES))
    lines = []
    for line in diff[_DIFF_HEADER_LINES:]:
        if line.startswith("@@"):
            lines.append("…")
        else:
            lines.append(line)
    return lines


def from_yaml(text: str, *, may_lock: bool) -> tuple[Document, list[LineError]]:
    """Read and check a document. Its errors come in the order of their lines."""
    if len(text) > MAX_CHARACTERS:
        return {}, [LineError(1, f"The document is longer than {MAX_CHARACTERS:,} characters.")]
    reader = _Reader(text)
    try:
        unchecked = reader.read()
    except yaml.YAMLError as error:
        return {}, [_syntax_error(text, error)]
    except (ValueError, OverflowError):
        # PyYAML raises these, with no position, for a \U escape beyond Unicode.
        line = _line_at(text, text.find("\\U"))
        return {}, [LineError(line, "This is not valid YAML: an escape names no character.")]

    document, field_errors = check_document(unchecked, may_lock=may_lock)
    errors = list(reader.repeated_keys)
    for field_error in field_errors:
        subject = field_error.field or "The document"
        errors.append(LineError(reader.line_of(field_error.field), f"{subject} {field_error.detail}."))
    return document, sorted(errors)


def _syntax_error(text: str, error: yaml.YAMLError) -> LineError:
    # Most of PyYAML's errors have a mark, a context and a problem. One for a bad character has a position and a reason.
    if mark := getattr(error, "problem_mark", None):
        line = mark.line + 1
        if quote_line := _line_of_unclosed_quote(text, error, line):
            return LineError(quote_line, "This is not valid YAML: the quote that opens on this line is not closed.")
        context_mark = getattr(error, "context_mark", None)
        if context_mark and str(getattr(error, "context", "")).endswith(_NOTICED_LATE):
            line = context_mark.line + 1
    else:
        line = _line_at(text, getattr(error, "position", 0))
    phrases = [getattr(error, name, None) for name in ("context", "problem", "reason")]
    cause = ", ".join(phrase for phrase in phrases if phrase)
    return LineError(line, f"This is not valid YAML: {cause}.")


def _line_of_unclosed_quote(text: str, error: Any, problem_line: int) -> int | None:
    """Such a quote runs on to the next one, or to the end, and only there does the parser fail."""
    if error.context is None:
        return None
    with suppress(yaml.YAMLError):
        for token in yaml.scan(text, yaml.SafeLoader):
            if token.start_mark.index >= error.problem_mark.index:
                break
            is_quoted = getattr(token, "style", None) in ("'", '"')
            if is_quoted and token.start_mark.line < token.end_mark.line <= problem_line:
                return int(token.start_mark.line + 1)
    if error.context == "while scanning a quoted scalar":
        return int(error.context_mark.line + 1)
    return None


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


class _Reader:
    """Turns YAML into plain values, and remembers the line of each path."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._line_by_path = {"": 1}
        self.repeated_keys: list[LineError] = []

    def read(self) -> Any:
        self._refuse_aliases_and_deep_nesting()
        root = yaml.compose(self._text, yaml.SafeLoader)
        if root is None:
            return {}
        value = self._value(root, "")
        if value is None:
            return {}
        return value

    def line_of(self, path: str) -> int:
        """The line of the path or, if the text does not have it, of the longest start of it that the text has."""
        known_starts = [known for known in self._line_by_path if path.startswith(known)]
        return self._line_by_path[max(known_starts, key=len)]

    def _refuse_aliases_and_deep_nesting(self) -> None:
        """Either can make a small text a huge tree, so this runs before any tree is built."""
        depth = 0
        for event in yaml.parse(self._text, yaml.SafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > _DEEPEST:
                problem = "it is nested too deeply"
            elif isinstance(event, yaml.AliasEvent):
                problem = "a policy takes no aliases, so write the value out"
            else:
                continue
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]

    def _value(self, node: yaml.Node, path: str) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return self._sequence(node, path)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        return _scalar(node, path)

    def _sequence(self, node: yaml.SequenceNode, path: str) -> list[Any]:
        items = []
        for index, item in enumerate(node.value):
            item_path = f"{path}[{index}]"
            self._line_by_path[item_path] = item.start_mark.line + 1
            items.append(self._value(item, item_path))
        return items

    def _mapping(self, node: yaml.MappingNode, path: str) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for number, (key, value) in enumerate(node.value, 1):
            # A key is taken as it was typed, so that an agent may be called `on` or `1`.
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            field_path = join_path(path, name)
            line = key.start_mark.line + 1
            if name in fields:
                self.repeated_keys.append(LineError(line, f"{field_path} is given twice."))
            self._line_by_path[field_path] = line
            # The check of the document reports a bad name by its number.
            self._line_by_path[f"{path}.(name {number})"] = line
            fields[name] = self._value(value, field_path)
        return fields


def _scalar(node: yaml.Node, path: str) -> Any:
    """A null, a duration, a whole number or a boolean. Anything else stays text."""
    _, _, field = path.rpartition(".")
    _, _, yaml_type = node.tag.rpartition(":")
    text = node.value
    if yaml_type == "null":
        return None
    if field in ("mode", "unlisted_seats"):
        # YAML would read an unquoted off as false.
        return text
    if field == "ttl_seconds":
        seconds = parse_duration(text)
        if seconds:
            return seconds
    if yaml_type == "int" and text.isdecimal() and len(text) <= _MOST_DIGITS:
        return int(text)
    if yaml_type == "bool":
        return yaml.SafeLoader.bool_values.get(text.lower(), text)
    return text
