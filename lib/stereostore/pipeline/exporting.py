"""A table as one Parquet file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from stereostore.config import ConfigLike, load_config
from stereostore.errors import SetupError
from stereostore.pipeline.opening import Spark, open_store
from stereostore.store.release import RELEASES


def export(config: ConfigLike, table: str, out: str | Path, *, release: str | None = None, spark: Spark = None) -> int:
    """Write a table of the live release, or of a retained one, and return its number of rows."""
    store, out = open_store(load_config(config), spark), Path(out)
    chosen = store.release if release is None else {one.release_id: one for one in store.retained()}.get(release)
    if chosen is None:
        raise SetupError(f"Release {release} is not kept. `stereostore releases` lists those that are.")
    if table == "releases":
        batches = pa.concat_tables(
            [RELEASES.empty_table(), *(one.row() for one in store.releases().values())]
        ).to_reader()
    else:
        batches = store.scan(chosen, table).to_reader()
    out.parent.mkdir(parents=True, exist_ok=True)
    draft, rows = out.with_name(f".{out.name}.draft"), 0
    try:
        with pq.ParquetWriter(draft, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                rows += len(batch)
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
    return rows
