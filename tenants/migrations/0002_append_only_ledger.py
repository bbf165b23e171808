from typing import Any

from django.db import migrations

_REFUSAL = "'The ledger only grows. Deleting its tenant is the one way out.'"
_HAS_TENANT = "EXISTS (SELECT 1 FROM tenants_tenant WHERE id = OLD.tenant_id)"
_REPLACES = (
    "EXISTS (SELECT 1 FROM tenants_ledgerentry WHERE id = NEW.id OR (tenant_id = NEW.tenant_id AND seq = NEW.seq))"
)

# INSERT OR REPLACE deletes a row without firing the trigger for deletes.
_SQLITE = [
    f"CREATE TRIGGER ledger_{event.lower()} BEFORE {event} ON tenants_ledgerentry WHEN {condition}"
    f" BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
    for event, condition in (("UPDATE", "TRUE"), ("DELETE", _HAS_TENANT), ("INSERT", _REPLACES))
]
_POSTGRESQL = [
    f"""
    CREATE FUNCTION ledger_guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF TG_OP = 'DELETE' AND NOT {_HAS_TENANT} THEN RETURN OLD; END IF;
        IF TG_OP = 'TRUNCATE' AND NOT EXISTS (SELECT 1 FROM tenants_ledgerentry) THEN RETURN NULL; END IF;
        RAISE integrity_constraint_violation USING MESSAGE = {_REFUSAL};
    END $$
    """,
    # Otherwise a temporary table of the same name would stand in for the tenants.
    """DO $$ BEGIN
        EXECUTE format('ALTER FUNCTION ledger_guard SET search_path = %%I, pg_temp', current_schema());
    END $$""",
    "CREATE TRIGGER ledger_rows BEFORE UPDATE OR DELETE ON tenants_ledgerentry"
    " FOR EACH ROW EXECUTE FUNCTION ledger_guard()",
    "CREATE TRIGGER ledger_table BEFORE TRUNCATE ON tenants_ledgerentry EXECUTE FUNCTION ledger_guard()",
]


def guard(apps: Any, editor: Any) -> None:
    """SQLite remakes a table to alter it, so alter the ledger or the tenants between `unguard` and this."""
    for statement in _POSTGRESQL if editor.connection.vendor == "postgresql" else _SQLITE:
        editor.execute(statement)


def unguard(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute("DROP FUNCTION ledger_guard CASCADE")
    else:
        for event in ("update", "delete", "insert"):
            editor.execute(f"DROP TRIGGER ledger_{event}")


class Migration(migrations.Migration):
    dependencies = [("tenants", "0001_initial")]
    operations = [migrations.RunPython(guard, unguard)]
