"""The `stereotypes` table with tonight's shares of the population, and each feature's health and drift."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.pipeline.night import Night
from stereostore.spark.coordinates import census

NOTED_DRIFT = 0.2
FLOOR = 1e-4
"""Added to every share, so that an empty bin gives a finite drift."""


def drift(first: np.ndarray, now: np.ndarray) -> tuple[float, int]:
    """The population stability index between two sets of shares, and the bin that adds the most to it."""
    first, now = ((shares + FLOOR) / (shares + FLOOR).sum() for shares in (first, now))
    terms = (now - first) * np.log(now / first)
    return float(terms.sum()), int(terms.argmax())


def write(night: Night) -> None:
    release, parent, earlier = night.release, night.parent, None
    if parent and parent.definition_id == release.definition_id:
        earlier = night.store.scan(parent, "stereotypes").to_table().sort_by("index")
    parts = []
    for entity, encoder in night.definition.encoders.items():
        before = earlier and earlier.filter(pc.field("entity") == entity)
        table = encoder.describe()
        if parent and before is not None and night.unchanged(entity):
            shares = before["share"].to_numpy() if len(table) else np.zeros(0)
            release.figures |= {name: value for name, value in parent.figures.items() if name.split("/")[1] == entity}
        else:
            shares = _count(night, entity, len(table))
        first = before["first_share"].to_numpy() if before else shares
        for feature in encoder.features:
            if len(rows := np.flatnonzero(pc.equal(table["feature"], feature))):
                score, worst = drift(first[rows], shares[rows])
                release.figures[f"drift/{entity}/{feature}"], row = score, rows[worst]
                if score > NOTED_DRIFT:
                    moved = f"{table['name'][row].as_py()!r} went from {first[row]:.1%} to {shares[row]:.1%}"
                    release.notes.append(
                        f"{entity}s: {feature} has drifted by {score:.2f} since it was fitted; {moved}"
                    )
        stamps = {"definition_id": release.definition_id, "entity": entity}
        columns = {name: pa.repeat(value, len(table)) for name, value in stamps.items()}
        parts.append(
            pa.table(
                columns
                | dict(zip(table.column_names, table.columns, strict=True))
                | {"share": shares, "first_share": first}
            )
        )
    night.write("stereotypes", pa.concat_tables(parts))


def _count(night: Night, entity: str, width: int) -> np.ndarray:
    """Each coordinate's share. The other counts go to the release's figures."""
    found, figures = census(night.frame(f"{entity}_coordinates")), night.release.figures
    size = max(found["total"]["rows"], 1)
    figures |= {f"total/{entity}/{name}": count for name, count in found["total"].items()}
    for feature in night.definition.encoders[entity].features:
        figures |= {f"{kind}/{entity}/{feature}": found[kind].get(feature, 0) / size for kind in ("missing", "unknown")}
        if unknown := found["unknown"].get(feature):
            night.release.notes.append(
                f"{entity}s: {feature} has a rare, new or out-of-range value on {unknown:,} rows"
            )
    return np.array([found["indices"].get(str(index), 0) for index in range(width)], float) / size
