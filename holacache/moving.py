"""Copies the embedded database into an empty PostgreSQL one."""

from typing import Any

import environ
from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DatabaseError, connections, transaction

from holacache.errors import SetupError

# Django's alias for the PostgreSQL connection.
_TARGET = "target"
# A choice: how many rows are held in memory at a time.
_CHUNK_ROWS = 5000
# Migrating makes these afresh, and nothing of ours refers to them.
_MADE_BY_MIGRATING = ("auth.Permission", "contenttypes.ContentType")


def copy_to(url: str) -> int:
    """Copy every table to the database at `url`, all or nothing. Returns the number of rows."""
    databases = connections.configure_settings({"default": environ.Env.db_url_config(url)})
    connections.settings[_TARGET] = databases["default"]
    all_models = apps.get_models(include_auto_created=True)
    models = [model for model in all_models if model._meta.label not in _MADE_BY_MIGRATING]
    try:
        call_command("migrate", database=_TARGET, verbosity=0, skip_checks=True)
        # The first transaction holds SQLite's write lock, so that nothing changes meanwhile.
        with transaction.atomic(), transaction.atomic(_TARGET), connections[_TARGET].cursor() as cursor:
            if any(model._base_manager.using(_TARGET).exists() for model in models):
                raise SetupError("That PostgreSQL database already holds holacache's data. Give an empty one.")
            rows = sum(_copy_table(model, cursor) for model in models)
            for statement in connections[_TARGET].ops.sequence_reset_sql(no_style(), models):
                cursor.execute(statement)
            cursor.execute("ANALYZE")
    except DatabaseError as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise SetupError(f"Nothing was moved ({cause}). Check the URL.") from None
    return rows


def _copy_table(model: Any, cursor: Any) -> int:
    """Stream one table through PostgreSQL's COPY. Returns the number of rows."""
    target = connections[_TARGET]
    fields = model._meta.concrete_fields
    columns = ", ".join(target.ops.quote_name(field.column) for field in fields)
    attributes = [field.attname for field in fields]
    copied = 0
    with target.wrap_database_errors, cursor.copy(f"COPY {model._meta.db_table} ({columns}) FROM STDIN") as copy:
        for row in model._base_manager.values_list(*attributes).iterator(_CHUNK_ROWS):
            values = []
            for field, value in zip(fields, row, strict=True):
                # Nulls and integers need no conversion.
                if value is not None and type(value) is not int:
                    value = field.get_db_prep_save(value, target)
                values.append(value)
            copy.write_row(values)
            copied += 1
    return copied
