"""What discovery saw, as tables that people can query."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore.stereotypes.definition import Definition
from stereostore.stereotypes.grouping import Cooccurrence
from stereostore.stereotypes.labels import LabelEvidence
from stereostore.stereotypes.numbers import Mode, Number, NumberEvidence

STRONGEST = 50
"""How many correlations are kept for each label."""
FREQUENT = 200
"""Among this many of the most frequent labels, pairs that never occur together are weighed too."""

TEXT = dict.fromkeys(("entity", "feature"), pa.string())
CORRELATIONS = pa.schema(TEXT | {"label": pa.string(), "other": pa.string(), "correlation": pa.float64()})
MODES = pa.schema(
    TEXT
    | {"type": pa.string(), "log_scale": pa.bool_()}
    | dict.fromkeys(Mode._fields, pa.float64())
    | {"significant": pa.bool_()}
)


def correlations(definition: Definition) -> pa.Table:
    """Each grouped label's strongest correlations."""
    parts = [CORRELATIONS.empty_table()]
    for entity, encoder in definition.encoders.items():
        for name, seen in encoder.evidence.items():
            if isinstance(seen, LabelEvidence) and len(seen.labels) > 1:
                left, right, values = _strongest(seen.together)
                labels, stamps = pa.array(seen.labels), [pa.repeat(text, len(left)) for text in (entity, name)]
                parts.append(pa.table([*stamps, labels.take(left), labels.take(right), values], schema=CORRELATIONS))
    return pa.concat_tables(parts)


def _strongest(seen: Cooccurrence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    frequent = np.indices([min(FREQUENT, len(seen.labels))] * 2).reshape(2, -1)
    # Adding half an entity keeps these pairs in the sparse matrix, and rounding down takes it away again.
    pairs = (seen.pairs + sp.csr_array((np.full(frequent.shape[1], 0.5), tuple(frequent)), seen.pairs.shape)).tocoo()
    left, right, both = (part[pairs.row != pairs.col] for part in (pairs.row, pairs.col, np.floor(pairs.data)))
    values = seen.pearson(left, right, both)
    order = np.argsort(2.0 * left - np.abs(values), kind="stable")
    kept = order[np.arange(len(order)) - np.searchsorted(left[order], left[order]) < STRONGEST]
    return left[kept], right[kept], values[kept]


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
