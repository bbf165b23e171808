"""Every command of `holacache`. Django loads only inside those that need it, so the others need no database."""

import typer

from holacache.cli import (
    advise,
    audit,
    consent,
    doctor,
    explain,
    imports,
    policy,
    provider_usage,
    report,
    rollups,
    serving,
    tenancy,
    upkeep,
)

app = typer.Typer(
    help="Govern LLM prompt caching: policy and consent out, metadata in, savings reported.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's tracebacks can show local variables, which hold keys.
    pretty_exceptions_enable=False,
)
app.command()(serving.serve)
app.command()(tenancy.init)
app.command()(tenancy.demo)
app.command()(tenancy.reset_password)
app.command()(report.report)
imports.app.command()(provider_usage.anthropic_usage)
imports.app.command()(provider_usage.openai_usage)
app.add_typer(imports.app, name="import")
app.add_typer(advise.app, name="advise")
app.command()(explain.explain)
app.add_typer(policy.app, name="policy")
app.add_typer(consent.app, name="consent")
app.add_typer(audit.app, name="audit")

_UPKEEP = "Upkeep"
app.command(rich_help_panel=_UPKEEP)(doctor.doctor)
app.command(rich_help_panel=_UPKEEP)(doctor.check)
app.command(rich_help_panel=_UPKEEP)(upkeep.backup)
app.command(rich_help_panel=_UPKEEP)(upkeep.restore)
app.command(rich_help_panel=_UPKEEP)(upkeep.move_to_postgresql)
app.command(rich_help_panel=_UPKEEP)(upkeep.new_epoch)
app.command(rich_help_panel=_UPKEEP)(upkeep.partition)
app.command(rich_help_panel=_UPKEEP)(upkeep.purge)
app.add_typer(rollups.app, name="rollups", rich_help_panel=_UPKEEP)

_PRODUCTION = "The parts of serve, for production"
app.command(rich_help_panel=_PRODUCTION)(serving.migrate)
app.command(rich_help_panel=_PRODUCTION)(serving.web)
app.command(rich_help_panel=_PRODUCTION)(serving.worker)
app.command(rich_help_panel=_PRODUCTION)(serving.beat)
