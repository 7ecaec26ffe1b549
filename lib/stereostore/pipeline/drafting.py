"""`init`: a draft of a new user's config."""

from pathlib import Path

from stereostore.errors import SetupError
from stereostore.pipeline.opening import Spark
from stereostore.spark.session import cluster


def init(
    items: str | Path,
    interactions: str | Path | None = None,
    users: str | Path | None = None,
    friends: str | Path | None = None,
    *,
    out: str | Path = "stereostore.yml",
    spark: Spark = None,
) -> str:
    """Draft a config from the first rows of the tables. Its comments say what was left out, and what to check.

    Args:
        items: The table of items: a file, a folder, a URI or a catalog table.
        interactions: The log of what users did. It may be the same file as `items`.
        users: The table of users.
        friends: The table of friendships.
        out: Where to write the config. It must not exist.
        spark: The session to use; by default, the active one or a local one.

    Returns:
        The config's text.

    >>> "id: item_id" in stereostore.init("items.parquet", out="draft.yml")
    True
    """
    out = Path(out)
    if out.exists():
        raise SetupError(f"{out} exists. Remove it, or name another file with --out.")
    with cluster(spark) as handle:
        from stereostore.sources.draft import draft_config

        text = draft_config(handle.spark, items, interactions, users, friends, folder=out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, "utf-8")
    return text
