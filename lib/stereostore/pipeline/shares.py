"""The `stereotypes` table with tonight's shares of the population, and each feature's health and drift."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.pipeline.context import RunContext
from stereostore.stereotypes import Encoder
from stereostore.stereotypes.changes import Statistics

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


def write(context: RunContext, counted: Mapping[str, Statistics]) -> None:
    """Write the table, and add to the release's figures and notes. An entity that was not counted has not changed."""
    release, parent, earlier, parts = context.release, context.parent, None, []
    if parent and parent.definition_id == release.definition_id:
        earlier = context.store.scan(parent, "stereotypes").to_table().sort_by("index")
    for entity, encoder in context.definition.encoders.items():
        before = None if earlier is None else earlier.filter(pc.field("entity") == entity)
        if entity in counted:
            shares = counted[entity].stereotypes / max(counted[entity].rows, 1)
            health = _health(entity, encoder, counted[entity])
        else:
            assert parent is not None
            assert before is not None
            shares = np.asarray(before["share"], float)
            health = {name: value for name, value in parent.figures.items() if name.split("/")[1:2] == [entity]}, []
        first = shares if before is None else np.asarray(before["first_share"], float)
        for figures, notes in health, _drifts(entity, encoder, first, shares):
            release.figures |= figures
            release.notes += notes
        table, stamps = encoder.describe(), {"definition_id": release.definition_id, "entity": entity}
        columns = {name: pa.repeat(value, len(table)) for name, value in stamps.items()}
        columns |= dict(zip(table.column_names, table.columns, strict=True))
        parts.append(pa.table(columns | {"share": shares, "first_share": first}))
    context.write("stereotypes", pa.concat_tables(parts))


def _health(entity: str, encoder: Encoder, counts: Statistics) -> FiguresAndNotes:
    figures: dict[str, float] = {f"total/{entity}/rows": counts.rows, f"total/{entity}/entries": counts.entries}
    notes = []
    for feature in encoder.features:
        for kind in "missing", "unknown":
            figures[f"{kind}/{entity}/{feature}"] = counts.flagged[kind, feature] / max(counts.rows, 1)
        if unknown := counts.flagged["unknown", feature]:
            notes.append(f"{entity}s: {feature} has a rare, new or out-of-range value on {unknown:,} rows")
    return figures, notes


def _drifts(entity: str, encoder: Encoder, first: np.ndarray, now: np.ndarray) -> FiguresAndNotes:
    figures, notes = {}, []
    for feature, span in encoder.spans("stereotypes").items():
        if span.stop > span.start:
            score, worst = drift(first[span], now[span])
            figures[f"drift/{entity}/{feature}"], row = score, span.start + worst
            if score > NOTED_DRIFT:
                moved = f"{encoder.names()[row]!r} went from {first[row]:.1%} to {now[row]:.1%}"
                notes.append(f"{entity}s: {feature} has drifted by {score:.2f} since it was fitted; {moved}")
    return figures, notes
