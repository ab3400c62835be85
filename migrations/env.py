"""Alembic's entry point. `segserve.store.schema` supplies the connection."""

from alembic import context

from segserve.store.tables import Record

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Record.metadata,
    # SQLite can change a table only by copying it. Dropping the old one cascades unless foreign keys are off.
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
