"""Alembic's entry point. `segserve.store.schema` supplies the connection."""

from alembic import context

from segserve.store.tables import Record

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Record.metadata,
    render_as_batch=True,  # SQLite can change a table only by copying it.
)
with context.begin_transaction():
    context.run_migrations()
