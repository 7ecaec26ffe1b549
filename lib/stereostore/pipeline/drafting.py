"""`init`: a draft of a new user's config."""

from pathlib import Path

from stereostore.errors import SetupError
from stereostore.pipeline.opening import Spark
from stereostore.spark.session import cluster

Location = str | Path


def init(
    items: Location,
    interactions: Location | None = None,
    users: Location | None = None,
    friends: Location | None = None,
    *,
    out: Location = "stereostore.yml",
    spark: Spark = None,
) -> str:
    """Draft a config from the tables, write it to `out`, and return its text."""
    out = Path(out)
    if out.exists():
        raise SetupError(f"{out} exists. Remove it, or name another file with --out.")
    with cluster(spark) as handle:
        from stereostore.sources.draft import draft_config

        text = draft_config(handle.spark, items, interactions, users, friends, folder=out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, "utf-8")
    return text
