"""Generations and their positions."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "generations",
        sa.Column("id", sa.Integer, sa.Identity(), primary_key=True),
        sa.Column("views_schema", sa.Text, nullable=False),
        sa.Column("projection", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("log_id", sa.Text, nullable=False),
        sa.Column("error", sa.Text),
        sa.UniqueConstraint("views_schema", "projection", "state", name="one_in_each_state"),
        schema="headrace_control",
    )
    owner = sa.ForeignKey("headrace_control.generations.id", ondelete="CASCADE")
    op.create_table(
        "positions",
        sa.Column("generation", sa.Integer, owner, primary_key=True),
        sa.Column("partition", sa.Integer, primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("next_offset", sa.BigInteger, nullable=False),
        sa.Column("event_time", sa.DateTime(timezone=True)),
        schema="headrace_control",
    )
