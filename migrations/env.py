"""Run by `Database.migrate`, which supplies the connection and holds the lock."""

from alembic import context

from scimc.jobs.tables import Base

context.configure(context.config.attributes["connection"], target_metadata=Base.metadata, render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
