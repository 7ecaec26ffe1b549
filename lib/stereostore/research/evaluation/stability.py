"""The hard and soft tests (section 5): would other rows have given the same stereotypes?"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from sklearn.metrics import f1_score

from stereostore.config.features import FeatureSpec
from stereostore.stereotypes import discover
from stereostore.stereotypes.feature import Feature
from stereostore.stereotypes.grouping import membership
from stereostore.stereotypes.numbers import BULK

TESTED_TYPES = ("labels", "category", "number")


def stability(table: pa.Table, specs: Mapping[str, FeatureSpec], tests: list[np.ndarray]) -> pd.DataFrame:
    """A row for each feature and each mask of test rows. The tests need labels or an order."""
    specs = {name: spec for name, spec in specs.items() if spec.type in TESTED_TYPES}
    return pd.DataFrame(_rows(table, specs, tests))


def _rows(table: pa.Table, specs: Mapping[str, FeatureSpec], tests: list[np.ndarray]) -> Iterator[dict]:
    whole = discover(specs, table).features
    for mask in tests:
        train, test = table.filter(~mask), table.filter(mask)
        if not len(train) or not len(test):
            continue
        ours, theirs = discover(specs, train).features, discover(specs, test).features
        for name, spec in specs.items():
            if spec.type == "number":
                hard = hard_numbers(ours[name], theirs[name], train[name].to_numpy(), test[name].to_numpy())
                soft = soft_numbers(ours[name], whole[name], test[name].to_numpy())
            else:
                hard, soft = hard_labels(ours[name], theirs[name]), soft_labels(ours[name], whole[name], test[name])
            spread = pd.Series(hard, dtype=float).agg(["mean", "median", "min", "max"]).add_prefix("hard: ")
            yield {"feature": name, "stereotypes": len(label_groups(ours[name])), **spread, **soft}


def hard_labels(ours: Feature, theirs: Feature) -> np.ndarray:
    """For each stereotype, 1 − |difference| / |reference| against its best match, over the labels that both know."""
    shared = pd.Index(_labels(ours)).intersection(_labels(theirs))
    left, right = _members(ours, shared), _members(theirs, shared)
    sizes, references, overlaps = left.sum(axis=1), right.sum(axis=1), (left @ right.T).tocoo()
    differences = sizes[overlaps.row] + references[overlaps.col] - 2 * overlaps.data
    best = np.zeros(len(sizes))
    np.maximum.at(best, overlaps.row, 1 - differences / references[overlaps.col])
    return best[sizes > 0]


def soft_labels(ours: Feature, true: Feature, column: pa.ChunkedArray) -> dict[str, float]:
    """A row's mismatch is the share of the labels of its stereotypes that only one of the definitions gives it."""
    labels = pd.Index(_labels(ours)).union(_labels(true))
    left, right = ((one.encode(column).stereotypes @ _members(one, labels)).sign() for one in (ours, true))
    either, both = (left + right).sign().sum(axis=1), (left * right).sum(axis=1)
    mismatch = pd.Series(1 - both[either > 0] / either[either > 0])
    return {"soft: mean mismatch": mismatch.mean(), "soft: perfect rows": (mismatch == 0).mean()}


def hard_numbers(ours: Feature, theirs: Feature, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """For each interval, (1 − δX)(1 − δP) against its best match. Centres are in units of the values' range."""
    train, test = train[np.isfinite(train)], test[np.isfinite(test)]
    if not len(train) or not len(test):
        return np.empty(0)
    low, high = np.quantile(train, BULK)

    def masses(feature: Feature, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = pd.Series((values.clip(low, high) - low) / (high - low or 1)).groupby(_intervals(feature, values))
        return places.mean().to_numpy(), places.size().to_numpy() / len(values)

    (centres, shares), (other_centres, other_shares) = masses(ours, train), masses(theirs, test)
    return ((1 - abs(centres[:, None] - other_centres)) * (1 - abs(shares[:, None] - other_shares))).max(axis=1)


def soft_numbers(ours: Feature, true: Feature, values: np.ndarray) -> dict[str, float]:
    """Each of our intervals stands for the true one that it shares the most rows with."""
    values = values[np.isfinite(values)]
    if not len(values):
        return {}
    found, wanted = _intervals(ours, values), _intervals(true, values)
    predicted = pd.crosstab(found, wanted).idxmax(axis=1)[found].to_numpy()
    return {"soft: accuracy": (predicted == wanted).mean(), "soft: F1": f1_score(wanted, predicted, average="macro")}


def _intervals(feature: Feature, values: np.ndarray) -> np.ndarray:
    return feature.encode(pa.array(values)).stereotypes.indices


def label_groups(feature: Feature) -> list[list[str]]:
    """The finest groups only, since the broader ones are made of those."""
    return [one.labels or [] for one in feature.stereotypes if one.level == 0]


def _labels(feature: Feature) -> list[str]:
    return sorted({label for group in label_groups(feature) for label in group})


def _members(feature: Feature, labels: pd.Index) -> sp.csr_array:
    """(stereotypes, labels) flags. The row of a broader stereotype is empty."""
    positions = {label: position for position, label in enumerate(labels)}
    groups = [(one.labels or []) if one.level == 0 else [] for one in feature.stereotypes]
    return membership([[positions[label] for label in group if label in positions] for group in groups], len(labels))
