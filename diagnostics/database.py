"""Raw SQL for the large tables, and all of it that differs between SQLite and PostgreSQL."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

import msgspec
from django.core.exceptions import EmptyResultSet
from django.db import connection, transaction
from django.db.migrations import AddIndex
from django.db.models import F, Func, Model, QuerySet, TextField
from django_scopes import ScopeError, get_scope

from tenants.workspaces.models import Workspace

Row = Sequence[Any]

# Well within the number of parameters that SQLite takes.
_LONGEST_LIST = 2000
# A choice: with the widest table, it stays within that number too.
_ROWS_IN_AN_INSERT = 100
# Choices. Work that can wait then holds SQLite's lock for a quarter of the time.
_REST_PER_BUSY_SECOND = 3
_LONGEST_REST_SECONDS = 0.5
# A choice: how long a request goes on with such work. The purge does what is left.
SECONDS_IN_A_REQUEST = 0.5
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
        if not _is_postgres():
            changes = ", ".join(f"{name} = %s" for name in names)
            is_given = f"workspace_id = {self.workspace_id} AND {key} = %s"
            self.execute_many(f"UPDATE {table} SET {changes} WHERE {is_given}", rows)
        elif rows:
            # One statement is quicker than many. With no other kind of join left, it looks each row up by its key.
            # The workspace comes with each row: told it as a constant, the planner may take a new one for empty.
            changes = ", ".join(f"{name} = given.{name}" for name in names)
            is_given = f"r.workspace_id = given.workspace_id AND r.{key} = given.{key}"
            given = _as_json([*names, key, "workspace_id"], [(*row, self.workspace_id) for row in rows])
            with by_key_lookups():
                self.execute(f"UPDATE {table} r SET {changes} FROM {_rows_from_json(table)} WHERE {is_given}", given)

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
        key = ", ".join(field.column or "" for field in model._meta.pk_fields)
        first_rows = f"SELECT {key} FROM {table} WHERE workspace_id = {self.workspace_id} LIMIT {limit}"
        with transaction.atomic(), by_key_lookups(), connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {table} WHERE ({key}) IN ({first_rows})")
            return int(cursor.rowcount)

    def insert(self, table: str, columns: Mapping[str, Sequence[Any]]) -> None:
        """Add rows to the workspace, given as columns of one length. After an error, the caller must roll back."""
        # Most optional fields are absent from a whole batch, and sqlite3 is slow to bind a null.
        without_blanks = {name: values for name, values in columns.items() if _has_a_value(values)}
        if not without_blanks:
            return
        rows = zip(repeat(self.workspace_id), *without_blanks.values(), strict=False)
        target = f"{table} (workspace_id, {', '.join(without_blanks)})"
        if not _is_postgres():
            _insert_into_sqlite(target, list(rows))
            return
        with (
            connection.cursor() as cursor,
            connection.wrap_database_errors,
            cursor.copy(f"COPY {target} FROM STDIN") as copy,
        ):
            for row in rows:
                copy.write_row(row)

    def insert_for_ids(self, table: str, names: Sequence[str], rows: Sequence[Row]) -> list[int]:
        """Add a few rows to the workspace. Returns the `id` that each was given."""
        columns = ", ".join(names)
        insert = f"INSERT INTO {table} (workspace_id, {columns})"
        if _is_postgres():
            # One round trip. Rows come back in no promised order, so each brings its values.
            sql = f"{insert} SELECT %s, {columns} FROM {_rows_from_json(table)} RETURNING {columns}, id"
            ids = {row[:-1]: row[-1] for row in self.fetch(sql, self.workspace_id, _as_json(names, rows))}
            return [ids[tuple(row)] for row in rows]
        with connection.cursor() as cursor:
            sql = f"{insert} VALUES (%s, {placeholders(names)})"
            return [cursor.execute(sql, (self.workspace_id, *row)).lastrowid for row in rows]


def _insert_into_sqlite(target: str, rows: Sequence[Row]) -> None:
    """Many rows to a statement. After each statement, a thread must win Python's interpreter lock back."""
    one_row = f"({', '.join('?' * len(rows[0]))})"
    connection.ensure_connection()
    with connection.wrap_database_errors:
        for start in range(0, len(rows), _ROWS_IN_AN_INSERT):
            chunk = rows[start : start + _ROWS_IN_AN_INSERT]
            # Without OR FAIL, SQLite copies each page that it changes to a file, so that it can undo the one statement.
            sql = f"INSERT OR FAIL INTO {target} VALUES {', '.join([one_row] * len(chunk))}"
            connection.connection.execute(sql, list(chain.from_iterable(chunk)))


class IndexKey(Func):
    """What an index keeps of a text. On PostgreSQL it is a hash, so a query must compare the text as well."""

    template = "%(expressions)s"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        # Hash indexes are built on this function, so its values hold across versions.
        return self.as_sql(compiler, connection, template="hashtext(%(expressions)s)")


def index_key_of(column: str) -> str:
    """`IndexKey`, for raw SQL."""
    if _is_postgres():
        return f"hashtext({column})"
    return column


class Bytewise(Func):
    """A text that sorts as it does in Python, whatever the database's locale."""

    template = "%(expressions)s"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(compiler, connection, template='%(expressions)s COLLATE "C"')


def bytewise(column: str) -> str:
    """`Bytewise`, for raw SQL."""
    if _is_postgres():
        return f'{column} COLLATE "C"'
    return column


class AddIndexOnline(AddIndex):
    """On PostgreSQL, writes go on while the index is built. Its migration must have `atomic = False`."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        model = to_state.apps.get_model(app_label, self.model_name)
        # An attempt that was cut short may have left it behind.
        schema_editor.execute(f"DROP INDEX IF EXISTS {self.index.name}")
        database = schema_editor.connection
        if database.vendor == "postgresql" and not is_partitioned(database, model._meta.db_table):
            schema_editor.add_index(model, self.index, concurrently=True)
        else:
            schema_editor.add_index(model, self.index)


def is_partitioned(database: Any, table: str) -> bool:
    with database.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_partitioned_table WHERE partrelid = %s::regclass", [table])
        return cursor.fetchone() is not None


@contextmanager
def by_key_lookups() -> Iterator[None]:
    """Make PostgreSQL join a few rows to a large table by its key, and not by reading the whole workspace."""
    if not _is_postgres():
        yield
        return
    other_plans = ("hashjoin", "mergejoin", "material", "seqscan", "bitmapscan")
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off;" + "".join(f"SET LOCAL enable_{plan} = off;" for plan in other_plans))
        yield
        cursor.execute("".join(f"SET LOCAL enable_{plan} = DEFAULT;" for plan in other_plans))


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


def let_other_writers_in(busy_seconds: float) -> None:
    """Rest after a batch of work that nobody waits for. SQLite has one writer, so most requests should find it free."""
    database: Any = connection
    if database.vendor == "sqlite" and database.has_other_writers():
        time.sleep(min(busy_seconds * _REST_PER_BUSY_SECOND, _LONGEST_REST_SECONDS))


def work_through(batches: Iterator[None], seconds: float) -> bool:
    """Do batches of such work for about this long. Returns True if the time ran out first."""
    started = time.monotonic()
    deadline = started + seconds
    for _ in batches:
        let_other_writers_in(time.monotonic() - started)
        started = time.monotonic()
        if started > deadline:
            return True
    return False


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
    for position, name in enumerate(names):
        if isinstance(rows[0][position], bytes):
            for fields in objects:
                fields[name] = f"\\x{fields[name].hex()}"
    return msgspec.json.encode(objects).decode()
