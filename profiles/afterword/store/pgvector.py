"""Where PostgreSQL has pgvector, an HNSW index finds the nearest shared entries without reading them all."""

from contextlib import suppress

from sqlalchemy import Connection, exc, func, select

_INDEX = "afterword_signatures_nearest"


def set_up(connection: Connection, schema: str | None) -> bool:
    """True if the index was made. Without the extension, or the right to create it, search does without."""
    available = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
    if is_indexed(connection) or not connection.exec_driver_sql(available).first():
        return False
    table = f'"{schema}".afterword_signatures' if schema else "afterword_signatures"
    with suppress(exc.ProgrammingError, exc.IntegrityError, exc.NotSupportedError):
        connection.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
        connection.exec_driver_sql(
            f"CREATE INDEX {_INDEX} ON {table} USING hnsw (signature bit_hamming_ops) WHERE shared"
        )
        return True
    return False


def is_indexed(connection: Connection) -> bool:
    schema = connection.get_execution_options().get("schema_translate_map", {}).get(None)
    return bool(connection.scalar(select(func.to_regclass(f'"{schema}".{_INDEX}' if schema else _INDEX).is_not(None))))
