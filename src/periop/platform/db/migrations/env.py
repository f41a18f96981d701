"""Run by Alembic, inside the transaction that ``Database`` has begun."""

from alembic import context

context.configure(**context.config.attributes, render_as_batch=True, transactional_ddl=True)
context.run_migrations()
