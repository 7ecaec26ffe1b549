"""`describe`: a browsable page of a definition."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config import ConfigLike, load_config
from stereostore.errors import SetupError
from stereostore.pipeline.opening import Spark, open_store
from stereostore.stereotypes import Encoder, page, rows
from stereostore.store.release import Release
from stereostore.store.store import Store

SAMPLE_ROWS = 50_000
"""About this many rows of an entity give the examples and pictures. The shares are those of all its rows."""


def describe(config: ConfigLike, out: str | Path, definition: str | None = None, *, spark: Spark = None) -> Path:
    """Write a page that shows each stereotype with its labels, share and example items, and the paper's pictures.

    Args:
        config: The store's config.
        out: The HTML file to write.
        definition: A definition's id; by default, the live one.
        spark: The session, for a store in a catalog.

    Returns:
        The file's path.

    >>> stereostore.describe("config.yml", "stereotypes.html").name
    'stereotypes.html'
    """
    store, path = open_store(load_config(config), spark), Path(out)
    shown = store.definition(definition or store.release.definition_id)
    releases = [one for one in store.retained() if one.definition_id == shown.id and "stereotypes" in one.parts]
    encoders = {entity: encoder for entity, encoder in shown.encoders.items() if releases and encoder.features}
    populations = {entity: _population(store, releases[0], entity, encoder) for entity, encoder in encoders.items()}
    html = page.render(shown, populations)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, "utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write the page to {path}: {error.strerror}.") from error
    return path


def _population(store: Store, release: Release, entity: str, encoder: Encoder) -> page.EntitySample:
    step = int(release.figures[f"total/{entity}/rows"]) // SAMPLE_ROWS + 1
    scanner = store.scan(release, f"{entity}_coordinates")
    batches = [batch.take(np.arange(0, len(batch), step)) for batch in scanner.to_batches()]
    sample = pa.Table.from_batches(batches, scanner.projected_schema)
    described = store.scan(release, "stereotypes").to_table().filter(pc.field("entity") == entity).sort_by("index")
    titles = _titles(sample) if entity == "item" else ()
    return page.EntitySample(rows.features(encoder, sample), np.asarray(described["share"], float), titles)


def _titles(items: pa.Table) -> list[str]:
    """Each item's `display` columns, or else its id."""
    shown = items["display"].to_pylist() if "display" in items.column_names else [None] * len(items)
    return [
        ", ".join(value for _, value in columns or () if value) or str(item)
        for item, columns in zip(items["item_id"].to_pylist(), shown, strict=True)
    ]
