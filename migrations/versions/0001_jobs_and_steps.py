"""Jobs, steps, workers and requests for mail."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "job",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("folder", sa.String, nullable=False),
        sa.Column("owner", sa.String, nullable=False, index=True),
        sa.Column("client", sa.String, nullable=False, index=True),
        sa.Column("is_preview", sa.Boolean, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("url", sa.String, nullable=False),
        sa.Column("email", sa.String),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("ended_as", sa.String(16)),
        sa.Column("error", sa.String),
        sa.Column("stored_bytes", sa.BigInteger, nullable=False),
        sa.Column("spent_seconds", sa.Double, nullable=False),
        sa.UniqueConstraint("folder", name="uq_job_folder"),
    )
    op.create_table(
        "step",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("job_id", sa.String, sa.ForeignKey("job.id", ondelete="CASCADE"), nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("subject", sa.String, nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("queue", sa.String(16), nullable=False),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("expected_seconds", sa.Double, nullable=False),
        sa.Column("expected_bytes", sa.BigInteger, nullable=False),
        sa.Column("not_before", sa.Double, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("setbacks", sa.Integer, nullable=False),
        sa.Column("lease_until", sa.Double, nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("error", sa.String),
        sa.Column("seconds", sa.Double),
        sa.UniqueConstraint("job_id", "kind", "subject", name="uq_step_job_id"),
        sa.Index("ix_step_state", "state", "queue"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "worker",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("queue", sa.String(16), primary_key=True),
        sa.Column("memory_bytes", sa.BigInteger, nullable=False),
        sa.Column("alive_until", sa.Double, nullable=False),
    )
    op.create_table(
        "mail_request",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("recipient", sa.String, nullable=False),
        sa.Column("client", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
    )
