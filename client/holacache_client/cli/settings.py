"""`holacache-agent settings`: a coding agent's managed settings, from the policy and the consents."""

import json
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from holacache_client.cli.errors import CommandError
from holacache_client.cli.files import replace_file
from holacache_client.cli.labels import add_label_options, labels_from
from holacache_client.cli.server import Server
from holacache_client.cli.telemetry_keys import check_key, telemetry_sender
from holacache_client.rules import claude_code, codex
from holacache_client.rules.bundle import Bundle, parse_bundle
from holacache_client.rules.consents import accepts_retention
from holacache_client.rules.decision import Decision
from holacache_client.rules.providers import provider_id

_ATTRIBUTES_VARIABLE = "OTEL_RESOURCE_ATTRIBUTES"


def add_command(commands: "_SubParsersAction[ArgumentParser]") -> None:
    parser = commands.add_parser(
        "settings",
        help="Make a coding agent's managed settings from the policy.",
        description="It uses HOLACACHE_URL and HOLACACHE_KEY. The settings hold HOLACACHE_REPORTER_KEY if that is set.",
    )
    tools = parser.add_subparsers(title="tools", metavar="TOOL", required=True)
    for_claude_code = tools.add_parser("claude-code", help="Caching and telemetry for Claude Code, as JSON.")
    for_claude_code.add_argument("--provider", default="anthropic", help="Who serves Claude. Default: anthropic.")
    for_claude_code.set_defaults(run=_claude_code_settings)
    for_codex = tools.add_parser("codex", help="Telemetry for Codex, as TOML.")
    for_codex.set_defaults(run=_codex_settings)
    for tool in (for_claude_code, for_codex):
        add_label_options(tool)
        tool.add_argument("--write", type=Path, metavar="FILE", help="Replace FILE in one step, and print nothing.")


def _claude_code_settings(options: Namespace) -> int:
    server = Server("HOLACACHE_KEY")
    governed = check_key(server, claude_code.AGENT, roles=("agent",))
    sender = telemetry_sender(claude_code.AGENT, governed)
    bundle = _fetch_bundle(server)
    decisions = claude_code.seat_decisions(bundle, _provider(bundle, options.provider), datetime.now(UTC))
    attributes = {claude_code.REVISION_ATTRIBUTE: str(bundle.revision)} | _label_attributes(options)
    env = {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_ENDPOINT": sender.url,
        # Claude Code sends a header as it stands, so this space is not percent-encoded.
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer {sender.key}",
        _ATTRIBUTES_VARIABLE: _encoded(attributes),
        **_caching_variables(decisions),
    }
    _deliver(json.dumps({"env": env}, indent=2) + "\n", options.write)
    if claude_code.DISABLING_VARIABLE in env:
        cause = _why_suppressed(bundle, decisions[claude_code.MAIN_SEAT])
        _warn(f"these settings turn Claude Code's caching off, and its bill will rise several times. {cause}")
    return 0


def _codex_settings(options: Namespace) -> int:
    sender = telemetry_sender(codex.AGENT)
    # A JSON string is a TOML string too, as long as no character is escaped as a surrogate pair.
    endpoint = json.dumps(f"{sender.url}/v1/logs", ensure_ascii=False)
    authorization = json.dumps(f"Bearer {sender.key}")
    lines = [
        "[otel]",
        "log_user_prompt = false",
        # Otherwise the output of each tool, such as a file that it read, would go to the server.
        "tool_result = { max_bytes = 0 }",
        "",
        "[otel.exporter.otlp-http]",
        f"endpoint = {endpoint}",
        'protocol = "json"',
        f"headers = {{ Authorization = {authorization} }}",
    ]
    _deliver("\n".join(lines) + "\n", options.write)
    if attributes := _label_attributes(options):
        # Unlike Claude Code, Codex does not percent-decode these. A label holds no comma or equals sign.
        pairs = ",".join(f"{name}={value}" for name, value in attributes.items())
        assignment = f"{_ATTRIBUTES_VARIABLE}={pairs}"
        _warn(f"Codex has no setting for a team or a user. Put this in its environment: {assignment}")
    return 0


def _fetch_bundle(server: Server) -> Bundle:
    try:
        return parse_bundle(server.exchange("GET", "policy").content)
    except ValueError as error:
        raise CommandError(f"The policy cannot be read ({error}). Upgrade holacache-client.") from None


def _provider(bundle: Bundle, name: str) -> str:
    """A misspelt provider has no consent, and must not turn caching off for that."""
    providers = sorted({row.provider for row in bundle.catalog.rows})
    serving = [provider for provider in providers if bundle.catalog.find(provider, claude_code.DEFAULT_MODEL)]
    if provider_id(name) not in serving:
        raise CommandError(f"--provider must be one that serves {claude_code.DEFAULT_MODEL}: {', '.join(serving)}.")
    return provider_id(name)


def _caching_variables(decisions: Mapping[str, Decision]) -> dict[str, str]:
    if any(decision.suppress_caching for decision in decisions.values()):
        return {claude_code.DISABLING_VARIABLE: "1"}
    return {
        claude_code.TTL_VARIABLES[seat]: claude_code.TTL_VALUES[decision.ttl_seconds]
        for seat, decision in decisions.items()
        if decision.emit_markers and decision.ttl_seconds in claude_code.TTL_VALUES
    }


def _why_suppressed(bundle: Bundle, decision: Decision) -> str:
    cause = decision.explanation
    if decision.bypass_reason == "off":
        # Off alone suppresses nothing.
        cause = f"{decision.sources['ambient']} makes the agent ambient, and writes cost a premium."
    if decision.bypass_reason == "retention" and _has_consent_for_one_model(bundle, decision):
        cause = (
            "A consent for one model does not count, since Claude Code's variables apply to every model. "
            f"Grant one for all of {decision.provider}'s models."
        )
    return f"Seat {decision.seat}: {cause}"


def _has_consent_for_one_model(bundle: Bundle, decision: Decision) -> bool:
    """Whether a consent would have been enough, had it named no model."""
    return any(
        accepts_retention(consent.max_retention_seconds, decision.retention_seconds)
        for consent in bundle.consents
        if consent.model and consent.provider == decision.provider
    )


def _label_attributes(options: Namespace) -> dict[str, str]:
    labels = labels_from(team=options.team, user=options.user)
    return {f"holacache.{name}": value for name, value in labels.items()}


def _encoded(attributes: Mapping[str, str]) -> str:
    return ",".join(f"{name}={quote(value, safe='')}" for name, value in attributes.items())


def _deliver(text: str, path: Path | None) -> None:
    if path is None:
        print(text, end="", flush=True)
    else:
        replace_file(path, text)


def _warn(text: str) -> None:
    print(f"holacache-agent: warning: {text}", file=sys.stderr)
