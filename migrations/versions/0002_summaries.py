"""Scores and manifests get a short form for lists, and jobs get indexes for their filters."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name, source, shorten in (
        ("fold_metrics", "document", _means),
        ("model_versions", "manifest", _version),
    ):
        op.add_column(name, sa.Column("summary", sa.JSON(), nullable=True))
        table = sa.table(name, sa.column("id"), sa.column(source, sa.JSON()), sa.column("summary", sa.JSON()))
        connection = op.get_bind()
        # One document at a time, as each may hold a large confusion matrix.
        for row_id in connection.scalars(sa.select(table.c.id)).all():
            whole = connection.scalar(sa.select(table.c[source]).where(table.c.id == row_id))
            connection.execute(table.update().where(table.c.id == row_id).values(summary=shorten(whole)))
    for column in ("status", "dataset_id"):
        op.drop_index(f"ix_jobs_{column}", "jobs")
    for column in ("status", "dataset_id", "kind"):
        op.create_index(f"ix_jobs_{column}_id", "jobs", [column, "id"])


def _means(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metrics.items() if name not in ("per_class", "confusion")}


def _version(manifest: dict[str, Any]) -> dict[str, Any]:
    served = manifest["metrics"].get(manifest["precision"], {})
    return {
        "encoder": manifest["network"]["encoder"],
        "class_count": len(manifest["classes"]),
        "precision": manifest["precision"],
        "metrics": {split: _means(served[split]) if split in served else None for split in ("val", "test")},
    }
