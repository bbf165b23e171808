"""Raw SQL for the large tables, and all of it that differs between SQLite and PostgreSQL."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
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
_POSTGRES_TYPES: dict[type, str] = {int: "bigint", str: "text", bytes: "bytea"}


class WorkspaceSql:
    """Raw SQL passes django-scopes by, so it can be had only for a workspace of the tenant in scope."""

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
        """`sql` takes the workspace, then a list at `{}`."""
        everything, rows = list(values), []
        if everything and connection.vendor == "postgresql":
            # One look-up for each value. Given a list, the planner reads the whole of a workspace that its
            # statistics do not know yet. OFFSET 0 keeps it from merging the look-ups again.
            wanted = f"unnest(%s::{_POSTGRES_TYPES[type(everything[0])]}[]) wanted"
            each = f"LATERAL ({sql.format('wanted')} OFFSET 0) found"
            return self.fetch(f"SELECT found.* FROM {wanted}, {each}", everything, self.workspace_id)
        for start in range(0, len(everything), _LONGEST_LIST):
            some = everything[start : start + _LONGEST_LIST]
            rows += self.fetch(sql.format(placeholders(some)), self.workspace_id, *some)
        return rows

    def execute(self, sql: str, *parameters: Any) -> None:
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Sequence[Row]) -> None:
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)

    def upsert(self, table: str, key: Sequence[str], assignments: Mapping[str, str], rows: Sequence[Row]) -> None:
        """Each row has the `key`, then the columns of `assignments`. Those say what an existing row `r` becomes."""
        names = [*key, *assignments]
        changes = ", ".join(f"{name} = {value}" for name, value in assignments.items())
        sql = (
            f"INSERT INTO {table} AS r ({', '.join(names)}) {{}} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"
        )
        if connection.vendor != "postgresql":
            self.execute_many(sql.format(f"VALUES ({placeholders(names)})"), rows)
        elif rows:
            self.execute(sql.format(f"SELECT {', '.join(names)} FROM {_given(table)}"), _as_json(names, rows))

    def update(self, table: str, key: str, names: Sequence[str], rows: Sequence[Row]) -> None:
        """Each row has the values of `names`, then that of `key`."""
        if connection.vendor != "postgresql":
            changes = ", ".join(f"{name} = %s" for name in names)
            self.execute_many(
                f"UPDATE {table} SET {changes} WHERE workspace_id = {self.workspace_id} AND {key} = %s", rows
            )
        elif rows:
            # By place, so that the planner has no join to get wrong. One statement is quicker than many.
            place = f"(SELECT ctid FROM {table} WHERE workspace_id = {self.workspace_id} AND {key} = given.{key})"
            placed = f"(SELECT {place} AS place, {', '.join(names)} FROM {_given(table)} OFFSET 0) placed"
            changes = ", ".join(f"{name} = placed.{name}" for name in names)
            self.execute(
                f"UPDATE {table} r SET {changes} FROM {placed} WHERE r.ctid = place", _as_json([*names, key], rows)
            )

    def delete(self, model: type[Model], condition: str, *parameters: Any) -> int:
        """For a composite key and the tenant's scope, the ORM would have SQLite scan every tenant's rows."""
        with connection.cursor() as cursor:
            sql = f"DELETE FROM {model._meta.db_table} WHERE workspace_id = %s AND {condition}"
            cursor.execute(sql, [self.workspace_id, *parameters])
            return int(cursor.rowcount)

    def delete_some(self, model: type[Model], limit: int) -> int:
        table, key = model._meta.db_table, ", ".join(field.column or "" for field in model._meta.pk_fields)
        place = "ctid" if connection.vendor == "postgresql" else f"({key})"
        some = f"SELECT {place.strip('()')} FROM {table} WHERE workspace_id = %s LIMIT %s"
        among = f"= ANY(ARRAY({some}))" if connection.vendor == "postgresql" else f"IN ({some})"
        with connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {table} WHERE {place} {among}", [self.workspace_id, limit])
            return int(cursor.rowcount)

    def insert(self, table: str, columns: Mapping[str, Sequence[Any]]) -> None:
        """Add rows to the workspace, given as columns of one length."""
        # Most optional fields are absent from a whole batch, and sqlite3 is slow to bind a null.
        filled = {name: values for name, values in columns.items() if any(values) or values.count(None) < len(values)}
        if not filled:
            return
        rows = zip(repeat(self.workspace_id), *filled.values(), strict=False)
        target = f"{table} (workspace_id, {', '.join(filled)})"
        if connection.vendor != "postgresql":
            self.execute_many(f"INSERT INTO {target} VALUES (%s, {placeholders(filled)})", list(rows))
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

    template, output_field = "%(expressions)s", TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        # Hash indexes are built on this function, so its values hold across versions.
        return self.as_sql(compiler, connection, template="hashtext(%(expressions)s)")


@contextmanager
def in_index_order() -> Iterator[None]:
    """For the first rows of a large table. PostgreSQL takes a workspace for small, and would fetch and sort it all."""
    if connection.vendor != "postgresql":
        yield
        return
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_sort = off; SET LOCAL jit = off")
        yield
        cursor.execute("SET LOCAL enable_sort = DEFAULT")


def sums_over(parts: Sequence[tuple[int, QuerySet[Any]]], key: Sequence[str], amounts: Sequence[str]) -> list[Any]:
    """The rows of several queries, each with a sign, summed by a key.

    The ORM cannot group a union, and an OR would lose the index.
    """
    queries = []
    # The first names the union's columns.
    for sign, part in sorted(parts, key=lambda each: -each[0]):
        with suppress(EmptyResultSet):
            signed = amounts if sign > 0 else [-F(name) for name in amounts]
            queries.append(part.values_list(*key, *signed).query.sql_with_params())
    if not queries:
        return []
    sums = ", ".join(f"CAST(SUM({name}) AS bigint)" for name in amounts)
    union = " UNION ALL ".join(sql for sql, _ in queries)
    with connection.cursor() as cursor:
        sql = f"SELECT {', '.join(key)}, {sums} FROM ({union}) parts GROUP BY {', '.join(key)}"
        cursor.execute(sql, [value for _, values in queries for value in values])
        return list(cursor.fetchall())


def _given(table: str) -> str:
    return f"json_populate_recordset(NULL::{table}, %s) given"


def _as_json(names: Sequence[str], rows: Sequence[Row]) -> str:
    return msgspec.json.encode([dict(zip(names, row, strict=True)) for row in rows]).decode()


def placeholders(values: Collection[Any]) -> str:
    return ", ".join(["%s"] * len(values))


def let_other_writers_in() -> None:
    """SQLite has one writer and no queue, so a job that went straight on would starve ingest."""
    if connection.vendor == "sqlite":
        time.sleep(0.02)
