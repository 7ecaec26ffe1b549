"""Taking the values that only a few users have out of a stored definition. Every column keeps its place."""

import json
import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.stereotypes.definition import Definition
from stereostore.stereotypes.feature import MIN_USERS, Feature
from stereostore.stereotypes.labels import Labels
from stereostore.stereotypes.numbers import Number, scaled_values
from stereostore.stereotypes.regions import Regions
from stereostore.stereotypes.rounding import between, widened
from stereostore.stereotypes.rows import features
from stereostore.stereotypes.vocabulary import VocabularyFeature, key_of, withheld

TABLES = ("stereotypes", "column_names", "label_correlations", "number_modes")
"""The tables that repeat what definitions hold."""
REMOVED = "(removed)"
"""What stands in a vocabulary for a word that no user has any more."""
GRID_DEGREES = 0.2
"""A region of a few users is moved to the middle of a cell of this size, which is about 20 km."""
SHIFT = 0.05
"""The furthest that an edge or an end of the scale moves, as a share of the number's span."""
TOLERANCE = 1e-6
"""How far a scaled value, stored as a float32, may lie from the exact one."""
_QUOTING_NOTE = re.compile(r"users: .*(such as|is on every row|has drifted by)", re.DOTALL)


def scrub(definition: Definition, rows: Iterable[pa.Table | pa.RecordBatch] | None) -> Definition:
    """Remove the user values that fewer than five users have. Scrubbing again changes nothing.

    Args:
        definition: A stored definition.
        rows: Batches of the remaining users' coordinates under it, one row a user; None if the store has none.

    Returns:
        A definition with the same id and the same columns. Its `json` differs only if something was removed.
    """
    encoder, content = definition.user, json.loads(definition.json)
    spans, raw_spans = encoder.spans("stereotypes"), encoder.spans("raw")
    populations, raw_counts = (np.zeros(len(encoder.columns(which)), int) for which in ("stereotypes", "raw"))
    scaled = {name: [np.zeros(0)] for name, one in encoder.features.items() if isinstance(one, Number)}
    users = 0
    for batch in rows or ():
        found, users = features(encoder, pa.table(batch)), users + len(batch)
        populations += np.bincount(found.stereotypes.indices, minlength=len(populations))
        raw_counts += np.bincount(found.raw.indices, minlength=len(raw_counts))
        for name in scaled:
            scaled[name].append(scaled_values(found.raw[:, raw_spans[name]]))
    for name, feature in encoder.features.items():
        changes: dict = {}
        if isinstance(feature, VocabularyFeature) and not (rows is None and feature.private):
            counts = np.ones_like(raw_counts) if rows is None else raw_counts
            changes = _words(feature, counts[raw_spans[name]], users)
        elif isinstance(feature, Number):
            changes = _number(feature, np.sort(np.concatenate(scaled[name])))
        elif isinstance(feature, Regions) and not feature.private:
            changes = _regions(feature, populations[spans[name]])
        content["user"][name] |= _differing(feature, changes)
    if content == json.loads(definition.json):
        return definition
    return Definition.from_json(json.dumps(content | {"id": definition.id}), definition.fetch)


def scrub_table(name: str, table: pa.Table, definitions: Mapping[str, Definition]) -> pa.Table:
    """Bring rows of one of the TABLES into line with scrubbed definitions.

    Args:
        name: The table's name.
        table: Its rows, or those of one part.
        definitions: By id, the scrubbed definition of each row.

    Returns:
        The same columns. Rows about items are as they were.
    """
    about_users = pc.field("entity") == "user"
    kept = []
    for row in table.filter(about_users).to_pylist():
        encoder = definitions[row["definition_id"]].user
        feature, which = encoder.features[row["feature"]], row.get("vector", "stereotypes")
        if name == "label_correlations":
            assert isinstance(feature, Labels)
            if not feature.shows(row["label"]) or not feature.shows(row["other"]):
                continue
        elif name == "number_modes":
            if isinstance(feature, Number) and feature.scrubbed:
                continue  # its modes were found among exact values, and may be one user's
        else:
            column = encoder.columns(which)[row["index"]][1]
            row |= {"labels": column.labels, "lower": column.lower, "upper": column.upper}
            row["name"] = encoder.names(which)[row["index"]]
        kept.append(row)
    return pa.concat_tables([table.filter(~about_users), pa.Table.from_pylist(kept, table.schema)])


def scrub_notes(notes: list[str]) -> list[str]:
    """A release's notes, without those that quote a value of a user feature."""
    return [note for note in notes if not _QUOTING_NOTE.match(note)]


def _differing(feature: Feature, changes: dict) -> dict:
    return {field: value for field, value in changes.items() if value != getattr(feature, field)}


def _words(feature: VocabularyFeature, counts: np.ndarray, users: int) -> dict:
    """A word that a few users still have gives way to its hash, so that their rows encode as before."""
    vocabulary = list(feature.vocabulary)
    for position in np.flatnonzero(counts < MIN_USERS):
        if not counts[position]:
            vocabulary[position] = REMOVED
        elif feature.shows(word := vocabulary[position]) and word != REMOVED:
            vocabulary[position] = withheld(key_of(feature.spec, word))
    emptied = {"everywhere": ()} if isinstance(feature, Labels) and users < MIN_USERS else {}
    return {"vocabulary": vocabulary} | emptied


def _number(feature: Number, scaled: np.ndarray) -> dict:
    """Each rare edge moves into the gap between the users on its two sides, so nobody changes interval."""
    if feature.private or feature.revised or feature.seen is None:
        return {}
    (low, high), values = feature.bulk, feature.unscale(scaled)
    span = high - low or max(abs(low), 1)

    def users_at(value: float) -> range:
        (place,) = feature.scale(np.array([value]))
        return range(*np.searchsorted(scaled, [place - TOLERANCE, place + TOLERANCE]))

    def moved(edges: list[float]) -> list[float]:
        found: list[float] = []
        for edge in edges:
            if len(at := users_at(edge)) < MIN_USERS or not low < edge <= high:
                below = values[: at.start][-1:].clip(max=edge).tolist()
                edge = between(max([edge - SHIFT * span, *below, *found[-1:]]), edge)
            found.append(edge)
        return found

    counts = len(users_at(low)), len(users_at(high))
    rare = counts[0] < MIN_USERS or feature.seen[0] != low, counts[1] < MIN_USERS or feature.seen[1] != high
    changes: dict = {"scrubbed": True}
    if feature.scrubbed:
        rare = counts[0] < MIN_USERS, counts[1] < MIN_USERS
    else:
        changes["edges"] = moved(feature.edges) if feature.kind == "II" else feature.edges  # a valley is nobody's value
        changes["deciles"] = moved(feature.deciles)
        changes["seen"] = widened(feature.bulk, feature.seen, rare)
    # Moving an end of the bulk changes everyone's scaled value, so an end stays while it is a round number in use.
    if not all(counts) or any(own and float(f"{end:.4g}") != end for own, end in zip(rare, (low, high), strict=True)):
        lower = between(max(low - SHIFT * span, low / 2 if feature.log else -np.inf), low)
        changes |= {"bulk": (lower, between(high, high + SHIFT * span)), "revised": True}
        changes["seen"] = widened(feature.bulk, changes.get("seen", feature.seen), (True, True))
    return changes


def _regions(feature: Regions, populations: np.ndarray) -> dict:
    counts = iter(populations)
    levels = [
        [
            centre
            if next(counts) >= MIN_USERS
            else tuple(round((part // GRID_DEGREES + 0.5) * GRID_DEGREES, 5) for part in centre)
            for centre in level
        ]
        for level in feature.levels
    ]
    return {"levels": levels, "revised": True} if levels != feature.levels else {}
