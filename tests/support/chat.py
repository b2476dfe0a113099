"""Short ways to write conversations, and to look into the store."""

from sqlalchemy import create_engine, text

from afterword.store.tables import metadata


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def turn(said, answer="Noted."):
    return [user(said), assistant(answer)]


def tool_use(call_id, result, content=None):
    call = {"id": call_id, "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
    return [assistant(content, tool_calls=[call]), {"role": "tool", "tool_call_id": call_id, "content": result}]


def contents(messages):
    return [message["content"] for message in messages]


def sql(url, statement, **parameters):
    engine = create_engine(url.replace("postgresql://", "postgresql+psycopg://"))
    try:
        with engine.begin() as connection:
            result = connection.execute(text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None
    finally:
        engine.dispose()


def everything_stored(url):
    return "\n".join(str(sql(url, f"SELECT * FROM {table}")) for table in metadata.tables)
