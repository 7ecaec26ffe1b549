"""The `stereotypes` table with tonight's shares of the population, and each feature's health and drift."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.stereotypes import Definition, Encoder
from stereostore.stereotypes.changes import Statistics
from stereostore.wording import counted

NOTED_DRIFT = 0.2
"""The usual threshold of the population stability index for a shift that matters."""
FLOOR = 1e-4
"""Added to every share, so that an empty bin gives a finite drift."""

FiguresAndNotes = tuple[dict[str, float], list[str]]
"""Figures and notes for the release."""


def drift(first: np.ndarray, now: np.ndarray) -> tuple[float, int]:
    """The population stability index between two sets of shares, and the bin that adds the most to it."""
    first, now = ((shares + FLOOR) / (shares + FLOOR).sum() for shares in (first, now))
    terms = (now - first) * np.log(now / first)
    return float(terms.sum()), int(terms.argmax())


def table_of(definition: Definition, statistics: Mapping[str, Statistics], earlier: pa.Table | None) -> pa.Table:
    """The `stereotypes` table.

    Args:
        definition: Tonight's.
        statistics: What each entity's coordinates hold. An entity that is absent has not changed.
        earlier: The last release's table, if that had the same definition.
    """
    parts = []
    for entity, encoder in definition.encoders.items():
        before = None if earlier is None else _of_entity(earlier, entity)
        if before is None or entity in statistics:
            now = statistics[entity].stereotypes / max(statistics[entity].rows, 1)
        else:
            now = np.asarray(before["share"], float)
        first = now if before is None else np.asarray(before["first_share"], float)
        table = encoder.describe().append_column("share", [now]).append_column("first_share", [first])
        for name, value in ("entity", entity), ("definition_id", definition.id):
            table = table.add_column(0, name, pa.repeat(value, len(table)))
        parts.append(table)
    return pa.concat_tables(parts)


def health(entity: str, encoder: Encoder, counts: Statistics) -> FiguresAndNotes:
    """The size of an entity's coordinates, and each feature's shares of missing and unknown values."""
    figures: dict[str, float] = {f"total/{entity}/rows": counts.rows, f"total/{entity}/entries": counts.entries}
    notes = []
    for feature in encoder.features:
        for kind in "missing", "unknown":
            figures[f"{kind}/{entity}/{feature}"] = counts.flagged[kind, feature] / max(counts.rows, 1)
        if unknown := counts.flagged["unknown", feature]:
            notes.append(f"{entity}s: {feature} has a rare, new or out-of-range value on {counted(unknown, 'row')}")
    return figures, notes


def drifts(entity: str, encoder: Encoder, table: pa.Table) -> FiguresAndNotes:
    """The drift of each of an entity's features, from the `stereotypes` table."""
    first, now = (np.asarray(_of_entity(table, entity)[name], float) for name in ("first_share", "share"))
    figures, notes = {}, []
    for feature, span in encoder.spans("stereotypes").items():
        if span.stop > span.start:
            score, worst = drift(first[span], now[span])
            figures[f"drift/{entity}/{feature}"], row = score, span.start + worst
            if score > NOTED_DRIFT:
                moved = f"{encoder.names()[row]!r} went from {first[row]:.1%} to {now[row]:.1%}"
                notes.append(f"{entity}s: {feature} has drifted by {score:.2f} since it was fitted; {moved}")
    return figures, notes


def _of_entity(table: pa.Table, entity: str) -> pa.Table:
    return table.filter(pc.field("entity") == entity).sort_by("index")
