"""Django's PostgreSQL backend, which also works through a pooler such as PgBouncer in transaction mode."""

from typing import Any

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: Any) -> Any:
        connection = super().get_new_connection(conn_params)
        # A pooler makes up the process id that it greets a client with.
        (process_id,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        connection.rollback()
        is_pooled = process_id != connection.info.backend_pid
        if is_pooled:
            # The next transaction may get another server connection, which has neither of these.
            connection.prepare_threshold = None
            self.settings_dict["DISABLE_SERVER_SIDE_CURSORS"] = True
        return connection
