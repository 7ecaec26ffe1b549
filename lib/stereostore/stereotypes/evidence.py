"""What discovery saw, as tables that people can query."""

import numpy as np
import pyarrow as pa

from stereostore.stereotypes.definition import Definition
from stereostore.stereotypes.labels import LabelEvidence
from stereostore.stereotypes.numbers import Mode, Number, NumberEvidence

STRONGEST = 50
"""How many correlations are kept for each label."""

TEXT = dict.fromkeys(("entity", "feature"), pa.string())
CORRELATIONS = pa.schema(TEXT | {"label": pa.string(), "other": pa.string(), "correlation": pa.float64()})
MODES = pa.schema(
    TEXT
    | {"type": pa.string(), "log_scale": pa.bool_()}
    | dict.fromkeys(Mode._fields, pa.float64())
    | {"significant": pa.bool_()}
)


def correlations(definition: Definition) -> pa.Table:
    parts = [CORRELATIONS.empty_table()]
    for entity, encoder in definition.encoders.items():
        for name, seen in encoder.evidence.items():
            if isinstance(seen, LabelEvidence) and (width := min(STRONGEST, len(seen.labels) - 1)) > 0:
                weakness = -np.abs(seen.correlation)
                np.fill_diagonal(weakness, 1)
                others = weakness.argpartition(width - 1)[:, :width].ravel()
                labels, rows = pa.array(seen.labels), np.arange(len(others)) // width
                columns = [
                    pa.repeat(entity, len(rows)),
                    pa.repeat(name, len(rows)),
                    labels.take(rows),
                    labels.take(others),
                ]
                parts.append(pa.table([*columns, seen.correlation[rows, others].astype(float)], schema=CORRELATIONS))
    return pa.concat_tables(parts)


def modes(definition: Definition) -> pa.Table:
    """The paper's Table 3."""
    rows = [
        {"entity": entity, "feature": name, "type": feature.kind, "log_scale": feature.log, **mode._asdict()}
        for entity, encoder in definition.encoders.items()
        for name, seen in encoder.evidence.items()
        if isinstance(seen, NumberEvidence) and isinstance(feature := encoder.features[name], Number)
        for mode in seen.modes
    ]
    return pa.Table.from_pylist(rows, MODES)
