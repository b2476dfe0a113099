"""The SQL store, as plain functions on a SQLAlchemy connection.

Every write to a user's rows first locks that user's row, and no transaction waits for a second user. That is all the
locking there is. Statements are built once, at import, because building one costs more than running it.
"""
