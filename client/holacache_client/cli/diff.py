"""`holacache-agent diff`."""

import json
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path

from holacache_client.planning.dialects import DIALECTS
from holacache_client.prefixes.difference import compare

# The exit statuses of diff(1).
_SAME, _DIFFERENT, _ERROR = 0, 1, 2


def add_command(commands: "_SubParsersAction[ArgumentParser]") -> None:
    parser = commands.add_parser(
        "diff",
        help="Show where the prefixes of two request bodies part.",
        epilog="It exits 0 if they do not part, 1 if they do, and 2 for an error.",
    )
    parser.add_argument("provider", metavar="PROVIDER", help="such as anthropic, openai, bedrock or google")
    parser.add_argument("before", metavar="BEFORE.json", type=Path, help="the body of the earlier request")
    parser.add_argument("after", metavar="AFTER.json", type=Path, help="the body of the later request")
    parser.add_argument("--api", choices=list(DIALECTS), help="where it is not the provider's usual one")
    parser.add_argument("--model", help="where the bodies name none")
    parser.set_defaults(run=_diff)


def _diff(options: Namespace) -> int:
    try:
        before, after = _read(options.before), _read(options.after)
        finding = compare(options.provider, before, after, api=options.api, model=options.model)
    except (ValueError, RecursionError) as error:
        # Not a CommandError, whose status would say that the prefixes differ.
        print(f"holacache-agent: {error}", file=sys.stderr)
        return _ERROR
    if finding is None:
        print("The prefix is the same.")
        return _SAME
    # A prompt may have characters that the terminal's encoding lacks.
    encoding = sys.stdout.encoding or "utf-8"
    print(finding.describe().encode(encoding, "backslashreplace").decode(encoding))
    return _DIFFERENT


def _read(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not in UTF-8. Save it again in that encoding.") from error
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not one JSON value: {error}.") from error
