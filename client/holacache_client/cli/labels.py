"""The labels that a command's options give to calls."""

import os
from argparse import ArgumentParser

from holacache_client.rules.dimensions import report_only_labels
from holacache_client.rules.labels import as_label


def add_label_options(parser: ArgumentParser) -> None:
    parser.add_argument("--team", help="Who pays. Default: HOLACACHE_TEAM.")
    parser.add_argument("--user", help="The person who runs the tool. Default: HOLACACHE_USER.")


def labels_from(agent: str | None = None, **options: str | None) -> dict[str, str]:
    """As the client has them: an option that is not given comes from its variable, and any text becomes a label."""
    names = {name: value or os.environ.get(f"HOLACACHE_{name.upper()}") for name, value in options.items()}
    labels = report_only_labels(names)
    if agent_label := as_label((agent or "").strip() or None):
        labels["agent"] = agent_label
    return labels
