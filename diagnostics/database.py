"""Raw SQL for the large tables, and all of it that differs between SQLite and PostgreSQL."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from operator import itemgetter
from typing import Any

import msgspec
from django.core.exceptions import EmptyResultSet
from django.db import connection, transaction
from django.db.models import F, Func, Model, QuerySet, TextField
from django_scopes import ScopeError, get_scope

from tenants.workspaces.models import Workspace

Row = Sequence[Any]

# Well within the number of parameters that SQLite takes.
_LONGEST_LIST = 2000
# A choice: long enough for a waiting writer to try again, and short beside the time that a batch takes.
_WRITER_PAUSE_SECONDS = 0.02
_POSTGRES_TYPES: dict[type, str] = {int: "bigint", str: "text", bytes: "bytea"}


class WorkspaceSql:
    """Runs raw SQL for one workspace.

    django-scopes cannot check raw SQL, so the workspace must belong to the tenant in scope.
    """

    def __init__(self, workspace: Workspace) -> None:
        if get_scope().get("tenant") != workspace.tenant_id:
            raise ScopeError("The workspace's tenant must be in scope for this query.")
        self.workspace = workspace
        self.workspace_id = workspace.id

    def fetch(self, sql: str, *parameters: Any) -> list[Any]:
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall())

    def fetch_among(self, sql: str, values: Collection[object]) -> list[Any]:
        """Run a query for a list of values of any length. `sql` takes the workspace's id, then the list at `{}`."""
        wanted = list(values)
        if not wanted:
            return []
        if _is_postgres():
            # One look-up for each value. Given a list, the planner reads the whole of a workspace that its
            # statistics do not know yet. OFFSET 0 keeps it from merging the look-ups again.
            value_type = _POSTGRES_TYPES[type(wanted[0])]
            wanted_rows = f"unnest(%s::{value_type}[]) wanted"
            look_up = f"LATERAL ({sql.format('wanted')} OFFSET 0) found"
            return self.fetch(f"SELECT found.* FROM {wanted_rows}, {look_up}", wanted, self.workspace_id)
        rows = []
        for start in range(0, len(wanted), _LONGEST_LIST):
            chunk = wanted[start : start + _LONGEST_LIST]
            rows += self.fetch(sql.format(placeholders(chunk)), self.workspace_id, *chunk)
        return rows

    def execute(self, sql: str, *parameters: Any) -> None:
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Sequence[Row]) -> None:
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)

    def upsert(self, table: str, key: Sequence[str], assignments: Mapping[str, str], rows: Sequence[Row]) -> None:
        """Insert rows, or update those whose key exists.

        Each row has the columns of `key`, then those of `assignments`. An assignment is the SQL for a column's new
        value, in which `r` is the existing row and `excluded` the given one.
        """
        names = [*key, *assignments]
        columns = ", ".join(names)
        changes = ", ".join(f"{name} = {value}" for name, value in assignments.items())
        insert = f"INSERT INTO {table} AS r ({columns})"
        on_conflict = f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"
        if not _is_postgres():
            self.execute_many(f"{insert} VALUES ({placeholders(names)}) {on_conflict}", rows)
        elif rows:
            sql = f"{insert} SELECT {columns} FROM {_rows_from_json(table)} {on_conflict}"
            self.execute(sql, _as_json(names, rows))

    def update(self, table: str, key: str, names: Sequence[str], rows: Sequence[Row]) -> None:
        """Set the columns `names` of existing rows. Each row has the values of `names`, then that of `key`."""
        in_workspace = f"workspace_id = {self.workspace_id}"
        if not _is_postgres():
            changes = ", ".join(f"{name} = %s" for name in names)
            self.execute_many(f"UPDATE {table} SET {changes} WHERE {in_workspace} AND {key} = %s", rows)
        elif rows:
            # One statement is quicker than many. It finds each row by its physical place (ctid), so that the
            # planner has no join to get wrong.
            place = f"(SELECT ctid FROM {table} WHERE {in_workspace} AND {key} = given.{key})"
            placed = f"(SELECT {place} AS place, {', '.join(names)} FROM {_rows_from_json(table)} OFFSET 0) placed"
            changes = ", ".join(f"{name} = placed.{name}" for name in names)
            sql = f"UPDATE {table} r SET {changes} FROM {placed} WHERE r.ctid = place"
            self.execute(sql, _as_json([*names, key], rows))

    def delete(self, model: type[Model], condition: str, *parameters: Any) -> int:
        """Delete the workspace's rows that meet an SQL condition. Returns how many there were.

        For a composite key and the tenant's scope, the ORM would have SQLite scan every tenant's rows.
        """
        with connection.cursor() as cursor:
            sql = f"DELETE FROM {model._meta.db_table} WHERE workspace_id = %s AND {condition}"
            cursor.execute(sql, [self.workspace_id, *parameters])
            return int(cursor.rowcount)

    def delete_some(self, model: type[Model], limit: int) -> int:
        """Delete up to `limit` of the workspace's rows, whichever come first. Returns how many there were."""
        table = model._meta.db_table
        first_rows = f"FROM {table} WHERE workspace_id = %s LIMIT %s"
        if _is_postgres():
            condition = f"ctid = ANY(ARRAY(SELECT ctid {first_rows}))"
        else:
            key = ", ".join(field.column or "" for field in model._meta.pk_fields)
            condition = f"({key}) IN (SELECT {key} {first_rows})"
        with connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {table} WHERE {condition}", [self.workspace_id, limit])
            return int(cursor.rowcount)

    def insert(self, table: str, columns: Mapping[str, Sequence[Any]]) -> None:
        """Add rows to the workspace, given as columns of one length."""
        # Most optional fields are absent from a whole batch, and sqlite3 is slow to bind a null.
        without_blanks = {name: values for name, values in columns.items() if _has_a_value(values)}
        if not without_blanks:
            return
        rows = zip(repeat(self.workspace_id), *without_blanks.values(), strict=False)
        target = f"{table} (workspace_id, {', '.join(without_blanks)})"
        if not _is_postgres():
            self.execute_many(f"INSERT INTO {target} VALUES (%s, {placeholders(without_blanks)})", list(rows))
            return
        with (
            connection.cursor() as cursor,
            connection.wrap_database_errors,
            cursor.copy(f"COPY {target} FROM STDIN") as copy,
        ):
            for row in rows:
                copy.write_row(row)


class IndexKey(Func):
    """What an index keeps of a text. On PostgreSQL it is a hash, so a query must compare the text as well."""

    template = "%(expressions)s"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        # Hash indexes are built on this function, so its values hold across versions.
        return self.as_sql(compiler, connection, template="hashtext(%(expressions)s)")


@contextmanager
def in_index_order() -> Iterator[None]:
    """Make queries read the first rows of a large table from its index.

    PostgreSQL takes a workspace for small, and would otherwise fetch and sort all of its rows.
    """
    if not _is_postgres():
        yield
        return
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_sort = off; SET LOCAL jit = off")
        yield
        cursor.execute("SET LOCAL enable_sort = DEFAULT")


def sums_over(parts: Sequence[tuple[int, QuerySet[Any]]], key: Sequence[str], amounts: Sequence[str]) -> list[Any]:
    """Sum the columns `amounts` by the columns `key`, over several queries.

    Each part is a sign and a query, whose rows are added or subtracted. This is raw SQL because the ORM cannot group
    a union, and an OR would lose the index.
    """
    negated_amounts = [-F(name) for name in amounts]
    selects = []
    parameters: list[Any] = []
    # Added parts come first, because the first query names the union's columns and a negated column has no name.
    for sign, rows in sorted(parts, key=itemgetter(0), reverse=True):
        signed_amounts = amounts if sign > 0 else negated_amounts
        with suppress(EmptyResultSet):
            select, select_parameters = rows.values_list(*key, *signed_amounts).query.sql_with_params()
            selects.append(select)
            parameters += select_parameters
    if not selects:
        return []
    key_columns = ", ".join(key)
    sums = ", ".join(f"CAST(SUM({name}) AS bigint)" for name in amounts)
    union = " UNION ALL ".join(selects)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {key_columns}, {sums} FROM ({union}) parts GROUP BY {key_columns}", parameters)
        return list(cursor.fetchall())


def placeholders(values: Collection[Any]) -> str:
    return ", ".join(["%s"] * len(values))


def let_other_writers_in() -> None:
    """Pause between batches. SQLite has one writer and no queue, so a job that went straight on would starve ingest."""
    if connection.vendor == "sqlite":
        time.sleep(_WRITER_PAUSE_SECONDS)


def _is_postgres() -> bool:
    return connection.vendor == "postgresql"


def _has_a_value(column: Sequence[Any]) -> bool:
    # `any` is the quick answer. The count is for a column of zeros or other false values.
    return any(column) or column.count(None) < len(column)


def _rows_from_json(table: str) -> str:
    """PostgreSQL's SQL for a table `given`, with the columns of `table` and the rows of one `_as_json` parameter."""
    return f"json_populate_recordset(NULL::{table}, %s) given"


def _as_json(names: Sequence[str], rows: Sequence[Row]) -> str:
    objects = [dict(zip(names, row, strict=True)) for row in rows]
    return msgspec.json.encode(objects).decode()
