"""The engine for PostgreSQL: safe behind PgBouncer's transaction pooling, and never waiting without end."""

from typing import Any

import psycopg
from sqlalchemy import URL, Engine, create_engine, event


class _Impatient(psycopg.Connection[Any]):
    """A server that accepts a statement and goes silent defeats every timeout that the server itself keeps."""

    patience: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.patience)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer within {self.patience:g} s") from None


def create(url: URL, schema: str | None, timeout: float, options: dict[str, Any]) -> Engine:
    if schema:  # a search path is state of the session, which PgBouncer does not keep
        options = options | {"execution_options": {"schema_translate_map": {None: schema}}}
    engine = create_engine(url, use_native_hstore=False, **options)

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, args: Any, given: dict[str, Any]) -> _Impatient:
        defaults: dict[str, Any] = {
            "connect_timeout": int(timeout),
            "application_name": "afterword",
            "client_encoding": "utf8",
        }
        connection = _Impatient.connect(*args, prepare_threshold=None, **(defaults | given))
        connection.patience, connection.autocommit = timeout, True
        # Planning is half of a short statement's time. A pooler makes up the process id that it gives at the start,
        # and behind one a prepared statement would be looked for on another server connection.
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            # A kept plan must hold for any tenant and after a table has grown, which a scan does not.
            connection.execute("SET enable_seqscan = off; SET jit = off")
            connection.prepare_threshold = 3
        return connection

    return engine
