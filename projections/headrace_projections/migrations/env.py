"""Alembic's entry point. `control.migrate` passes it the connection."""

from alembic import context

from headrace_projections.control import CONTROL_SCHEMA

context.configure(context.config.attributes["connection"], version_table_schema=CONTROL_SCHEMA)
context.run_migrations()
