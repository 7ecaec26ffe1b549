"""The night's coordinates: only new and changed rows are encoded, and only they join the history.

A small entity is collected once and handled as an Arrow table. The same functions run over a large one's partitions.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from stereostore.pipeline import shares
from stereostore.pipeline.context import RunContext
from stereostore.pipeline.pinned import typed_columns
from stereostore.sources import Inputs
from stereostore.spark import changes
from stereostore.spark.coordinates import EntityRows, attributes, encode, fits_driver, statistics
from stereostore.spark.timeline import holds_at, with_valid_to
from stereostore.stereotypes import Definition
from stereostore.stereotypes.changes import Statistics, among, changed_ids
from stereostore.stereotypes.definition import ENTITIES
from stereostore.store.release import Release

MAX_HISTORY_PARTS = 30
"""Past this, a night merges the history into one part and drops what retention has let go."""
LAYOUT = {"layout": "attributes"}
"""Among a release's digests, this says that every item row has its `attributes`, which store format 1 lacked."""


def digests_of(
    inputs: Inputs, definitions: Sequence[Definition], list_settings: Mapping[str, object] | None
) -> dict[str, str]:
    """Sum up all that each table is made from, so that the night can skip what has not changed.

    Args:
        inputs: The checked tables.
        definitions: Tonight's, and then the pinned ones.
        list_settings: Whatever else the lists depend on; None for a run that makes none.
    """
    sources = {"item": inputs.items, "user": inputs.users}
    if list_settings is not None:
        sources |= {"events": inputs.events} | ({"friends": inputs.friends} if inputs.friends else {})
    content, digests = changes.digests(sources), LAYOUT | {"names": " ".join(one.id for one in definitions)}
    for entity in ENTITIES:
        digests[entity] = "{}:{} ".format(*content[entity]) + " ".join(one.salt(entity) for one in definitions)
    if list_settings is not None:
        text = str([sorted(content.items()), definitions[0].salt("user"), inputs.timed, list_settings])
        digests["lists"] = hashlib.sha256(text.encode()).hexdigest()[:16]
    return digests


def refresh(context: RunContext, pinned: Sequence[Definition]) -> None:
    """Write the coordinates, their history and the `stereotypes` table. The release must have its digests."""
    release, parent, counted = context.release, context.parent, {}
    release.history_from = parent.history_from if parent else release.date
    for entity in ENTITIES:
        if context.unchanged(entity):
            context.inherit(f"{entity}_coordinates", f"{entity}_history", f"pinned_{entity}_coordinates")
            continue
        counted[entity] = _Refresh(context, pinned, entity).write()
        if len(release.parts[f"{entity}_history"]) > MAX_HISTORY_PARTS:
            _compact(context, entity)
    _write_shares(context, counted)


def recall(context: RunContext) -> None:
    """Take the coordinates from the live history, as they were at the release's date."""
    counted = {}
    for entity, encoder in context.definition.encoders.items():
        history = with_valid_to(context.frame(f"{entity}_history", context.store.release), f"{entity}_id")
        then = history.where(holds_at(context.release.date)).drop("valid_to", "deleted")
        context.write(f"{entity}_coordinates", then)
        counted[entity] = statistics(context.frame(f"{entity}_coordinates"), encoder)
    _write_shares(context, counted)


def _write_shares(context: RunContext, counted: Mapping[str, Statistics]) -> None:
    """Write the `stereotypes` table, and add each feature's health and drift to the release."""
    release, parent, earlier = context.release, context.parent, None
    if parent and parent.definition_id == release.definition_id:
        earlier = context.store.scan(parent, "stereotypes").to_table()
    context.write("stereotypes", table := shares.table_of(context.definition, counted, earlier))
    for entity, encoder in context.definition.encoders.items():
        found = [shares.health(entity, encoder, counted[entity])] if entity in counted else []
        if parent and entity not in counted:
            release.figures |= {
                name: value for name, value in parent.figures.items() if name.split("/")[1:2] == [entity]
            }
        for figures, notes in *found, shares.drifts(entity, encoder, table):
            release.figures |= figures
            release.notes += notes


@dataclass(frozen=True)
class _Refresh:
    """The night's work on the items, or on the users."""

    context: RunContext
    pinned: Sequence[Definition]
    entity: str

    @property
    def key(self) -> str:
        return f"{self.entity}_id"

    @property
    def count(self) -> int:
        """The number of rows tonight, with which the digest begins, or in the parent release if that had more."""
        parent, tonight = self.context.parent, int(self.context.release.digests[self.entity].partition(":")[0])
        return max(tonight, int(parent.figures.get(f"total/{self.entity}/rows", 0)) if parent else 0)

    def write(self) -> Statistics:
        """Write the entity's tables, and count what its coordinates hold."""
        context, key, log = self.context, self.key, f"{self.entity}_history"
        encoder, current = context.definition.encoders[self.entity], self._typed(context.definition)
        small = fits_driver(self.count, encoder.specs)
        present = self._in_driver(current.toArrow()) if small else self._on_executors(current)
        if context.parent:
            context.release.parts[log] = [*context.parent.parts[log], *context.release.parts[log]]
        for definition in self.pinned:
            typed = self._typed(definition)
            if small and fits_driver(self.count, definition.encoders[self.entity].specs):
                table = typed.toArrow()
                rows = table.filter(among(table[key], present[key]))
            else:
                rows = typed.join(context.frame(f"{self.entity}_coordinates"), key, "left_semi")
            encoded = self._encode(definition, rows, self.count)
            context.write(f"pinned_{self.entity}_coordinates", encoded, f"-{definition.id}")
        return statistics(present, encoder)

    def _in_driver(self, current: pa.Table) -> pa.Table:
        context, key, parent = self.context, self.key, self.context.parent
        table, log = f"{self.entity}_coordinates", f"{self.entity}_history"
        before = deleted = current[:0]
        if parent:
            before = context.store.scan(parent, table).to_table()
            deleted = context.store.scan(parent, log, ("deleted", pa.array([True]))).to_table()
        ids = changed_ids(key, current, before, deleted)
        encoded: pa.Table = self._encode(context.definition, changes.changed_rows(key, current, ids), len(ids))
        context.write(log, encoded)
        rows = encoded.filter(~pc.field("deleted")).drop_columns("deleted")
        if len(kept := before.filter(~among(before[key], ids[key]))):
            if self._lacks_attributes(parent):
                own = current["attributes"].take(pc.index_in(kept[key], current[key]))
                kept = kept.select([n for n in kept.column_names if n != "attributes"]).append_column("attributes", own)
            shared = pa.schema(field for field in rows.schema if field.name in kept.column_names)
            rows = pa.concat_tables([rows, kept.select(shared.names).cast(shared)], promote_options="default")
        context.write(table, rows.sort_by(key))
        return rows

    def _on_executors(self, current: DataFrame) -> DataFrame:
        context, key, parent = self.context, self.key, self.context.parent
        table, log = f"{self.entity}_coordinates", f"{self.entity}_history"
        changed, count = current.withColumn("deleted", sf.lit(False)), self.count
        if parent:
            before, deleted = context.frame(table, parent), context.frame(log, parent).where("deleted")
            ids = context.cluster.keep(changes.changed_ids_in(key, current, before, deleted, count))
            count = ids.count()  # Spark broadcasts only what it knows to be small
            changed = changes.changed_rows(key, current, ids)
        context.write(log, self._encode(context.definition, changed, count))
        written = context.frame(log)
        context.write(table, written.where("NOT deleted").drop("deleted"))
        if self._lacks_attributes(parent):
            kept = before.drop("attributes").join(written, key, "left_anti")
            context.write(table, kept.join(current.select(key, "attributes"), key, "left"), "-kept")
        elif parent:
            context.write(table, context.store.tables.without(table, parent.parts[table], written.select(key)), "-kept")
        return context.frame(table)

    def _lacks_attributes(self, parent: Release | None) -> bool:
        return self.entity == "item" and parent is not None and not LAYOUT.items() <= parent.digests.items()

    def _columns(self, definition: Definition) -> dict[str, str]:
        return typed_columns(self.context.config, self.pinned, self.entity, definition.encoders[self.entity].specs)

    def _typed(self, definition: Definition) -> DataFrame:
        """The entity's rows with the definition's features, and a hash of their content."""
        inputs, columns = self.context.inputs, self._columns(definition)
        frame, hashed, others = inputs.users, [self.key, "listed"], []
        if self.entity == "item":
            # A column that is not configured stays out of the hash, so that the rows of store format 1 keep theirs.
            frame, dated = inputs.items, bool(self.context.config.items.listed_at)
            hashed += ["available", "variant", *(["listed_at"] if dated else []), *({"display"} & {*frame.columns})]
            others = [] if dated else [sf.col("listed_at")]
            others.append(attributes(definition.item.specs, columns).alias("attributes"))
        hashed += columns.values()
        content = changes.content_hash(frame, hashed, definition.salt(self.entity))
        return frame.select(*hashed, content.alias("content_hash"), *others)

    def _encode(self, definition: Definition, rows: EntityRows, count: int) -> EntityRows:
        release, encoder = self.context.release, definition.encoders[self.entity]
        stamps = {"definition_id": definition.id, "release_id": release.release_id, "valid_from": release.date}
        return encode(rows, encoder, self._columns(definition), stamps, self.context.store.files.folder, count)


def _compact(context: RunContext, entity: str) -> None:
    release, log = context.release, f"{entity}_history"
    horizon = release.date - timedelta(days=context.config.retention.history_days)
    history = with_valid_to(context.frame(log), f"{entity}_id")
    release.parts[log] = []
    recent = history.where(sf.isnull("valid_to") | (sf.col("valid_to") > horizon))
    context.write(log, recent.drop("valid_to"), "-merged")
    release.history_from = max(release.history_from or horizon, horizon)
