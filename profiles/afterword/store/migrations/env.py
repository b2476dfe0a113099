"""Run by Alembic, inside the transaction that `afterword.store.migrate` has opened."""

from alembic import context

from afterword.store.migrate import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    version_table=VERSION_TABLE,
    version_table_schema=context.config.attributes["schema"],
)
context.run_migrations()
