"""The night's coordinates: only new and changed rows are encoded, and only they join the history."""

import hashlib
from collections.abc import Sequence
from datetime import timedelta
from importlib.metadata import version

from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from stereostore.pipeline import shares
from stereostore.pipeline.night import Night
from stereostore.pipeline.pinned import typed_columns
from stereostore.spark import changes
from stereostore.spark.coordinates import encode
from stereostore.spark.timeline import holds_at, with_valid_to
from stereostore.stereotypes import Definition
from stereostore.stereotypes.definition import ENTITIES
from stereostore.stereotypes.rows import VECTORS

MAX_HISTORY_PARTS = 30
"""Past this, a night merges the history into one part and drops what retention has let go."""


def take_digests(night: Night, pinned: Sequence[Definition], list_settings: dict | None) -> None:
    """Sum up all that each table is made from, so that the night can skip what has not changed."""
    inputs, digests, parent = night.inputs, night.release.digests, night.parent
    sources = {"item": inputs.items, "user": inputs.users}
    if list_settings is not None:
        sources |= {"interactions": inputs.interactions} | ({"friends": inputs.friends} if inputs.friends else {})
    content = changes.digests(sources)
    digests["names"] = " ".join(one.id for one in [night.definition, *pinned])
    digests |= {entity: f"{content[entity]} {digests['names']}" for entity in ENTITIES}
    if list_settings is not None:
        makings = sorted(content.items()), night.definition.id, list_settings, inputs.timed, night.config.memory_gb
        text = f"{makings} {night.config.model.model_dump_json()} {version('stereostore')}"
        digests["lists"] = hashlib.sha256(text.encode()).hexdigest()[:16]
    elif parent and "lists" in parent.digests and parent.definition_id == night.definition.id:
        digests["lists"] = parent.digests["lists"]


def refresh(night: Night, pinned: Sequence[Definition]) -> None:
    release, parent = night.release, night.parent
    release.history_from = parent.history_from if parent else release.date
    for entity in ENTITIES:
        if night.unchanged(entity):
            night.inherit(f"{entity}_coordinates", f"{entity}_history", f"pinned_{entity}_coordinates")
            continue
        _refresh(night, pinned, entity)
        if len(release.parts[f"{entity}_history"]) > MAX_HISTORY_PARTS:
            _compact(night, entity)
        present = night.frame(f"{entity}_coordinates").select(f"{entity}_id")
        for definition in pinned:
            rows, columns = _typed(night, pinned, definition, entity)
            rows = rows.join(present, f"{entity}_id", "left_semi")
            encoded = _stamped(night, definition, encode(rows, definition.encoders[entity], columns))
            night.write(f"pinned_{entity}_coordinates", encoded, f"-{definition.id}")
    shares.write(night)


def recall(night: Night) -> None:
    """Take the coordinates from the live history, as they were at the release's date."""
    for entity in ENTITIES:
        history = with_valid_to(night.frame(f"{entity}_history", night.store.release), f"{entity}_id")
        night.write(f"{entity}_coordinates", history.where(holds_at(night.release.date)).drop("valid_to", "deleted"))
    shares.write(night)


def _refresh(night: Night, pinned: Sequence[Definition], entity: str) -> None:
    key, table, log, parent = f"{entity}_id", f"{entity}_coordinates", f"{entity}_history", night.parent
    current, columns = _typed(night, pinned, night.definition, entity)
    if parent:
        before = night.frame(table, parent)
        differing = night.cluster.keep(changes.differing(current, before))
        differing.count()  # Spark broadcasts only what it knows to be small
        changed = changes.changed_rows(current, before, differing, night.frame(log, parent), key)
    else:
        changed = current.withColumn("deleted", sf.lit(False))
    encoded = encode(changed, night.definition.encoders[entity], columns)
    blanked = encoded.withColumns({name: sf.when(~sf.col("deleted"), sf.col(name)) for name in VECTORS.names})
    night.write(log, _stamped(night, night.definition, blanked))
    written = night.frame(log)
    night.write(table, written.where("NOT deleted").drop("deleted"))
    if parent:
        night.write(table, night.store.tables.without(table, parent.parts[table], written.select(key)), "-kept")
        night.release.parts[log] = [*parent.parts[log], *night.release.parts[log]]


def _compact(night: Night, entity: str) -> None:
    release, log = night.release, f"{entity}_history"
    horizon = release.date - timedelta(days=night.config.retention.history_days)
    history = with_valid_to(night.frame(log), f"{entity}_id")
    release.parts[log] = []
    night.write(log, history.where(sf.isnull("valid_to") | (sf.col("valid_to") > horizon)).drop("valid_to"), "-merged")
    release.history_from = max(release.history_from or horizon, horizon)


def _typed(
    night: Night, pinned: Sequence[Definition], definition: Definition, entity: str
) -> tuple[DataFrame, dict[str, str]]:
    """The entity's rows with the definition's features and a hash of their content, and the features' columns."""
    columns = typed_columns(night.config, pinned, entity, definition.encoders[entity].specs)
    frame = night.inputs.items if entity == "item" else night.inputs.users
    names = [f"{entity}_id", "listed", *(["available", "variant"] if entity == "item" else []), *columns.values()]
    return frame.select(*names, changes.content_hash(names, definition.id).alias("content_hash")), columns


def _stamped(night: Night, definition: Definition, rows: DataFrame) -> DataFrame:
    stamps = {"definition_id": definition.id, "release_id": night.release.release_id, "valid_from": night.release.date}
    key, *others = [name for name in rows.columns if name not in VECTORS.names]
    return rows.select(key, *(sf.lit(value).alias(name) for name, value in stamps.items()), *VECTORS.names, *others)
