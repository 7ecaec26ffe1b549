"""The sets of features that the experiments compare."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore.config.features import FeatureSpec, LabelsSpec
from stereostore.evaluation.splits import Split
from stereostore.stereotypes import discover

Specs = Mapping[str, Mapping[str, FeatureSpec]]
"""The features of `item` and of `user`."""
View = tuple[sp.csr_array, sp.csr_array]
"""The features of all the users, and of all the items."""

MEANINGS = {
    "none": "no metadata",
    "raw": "the metadata as it is: a column for each label or value",
    "stereotypes": "the stereotypes of your config",
    "both": "raw and stereotypes, side by side",
    "raw_cut": "the most frequent raw columns, as many as there are stereotypes",
    "paper": "stereotypes by the paper's exact method (penalty: absolute)",
    "label_stereotypes": "stereotypes for labels, and raw for the other features",
    "number_stereotypes": "stereotypes for numbers, and raw for the other features",
}


def as_in_paper(specs: Mapping[str, FeatureSpec]) -> dict[str, FeatureSpec]:
    return {
        name: spec.model_copy(update={"penalty": "absolute"}) if isinstance(spec, LabelsSpec) else spec
        for name, spec in specs.items()
    }


def view_names(specs: Specs, quick: bool) -> list[str]:
    """The views that differ on this data."""
    types = {spec.type for side in specs.values() for spec in side.values()}
    applies = {
        "paper": not quick and any(as_in_paper(side) != side for side in specs.values()),
        "label_stereotypes": "labels" in types and len(types) > 1,
        "number_stereotypes": "number" in types and len(types) > 1,
    }
    return [name for name in MEANINGS if name == "none" or applies.get(name, bool(types))]


def views(split: Split, specs: Specs, names: Collection[str]) -> dict[str, View]:
    users = _side(split.data.users, split.known("user"), specs["user"], "paper" in names)
    items = _side(split.data.items, split.known("item"), specs["item"], "paper" in names)
    return {name: (users[name], items[name]) for name in names}


def main_labels(items: pa.Table, specs: Mapping[str, FeatureSpec]) -> tuple[str, list[str], sp.csr_array] | None:
    """The name, labels and flags of the feature whose labels are the most common, as genres are among films."""
    encoder = discover({name: spec for name, spec in as_in_paper(specs).items() if spec.type == "labels"}, items)
    found = [(name, one.raw_names, one.encode(items[name]).raw) for name, one in encoder.features.items()]
    return max((one for one in found if one[1]), key=lambda one: one[2].nnz / len(one[1]), default=None)


def _side(table: pa.Table, known: np.ndarray, specs: Mapping[str, FeatureSpec], paper: bool) -> dict[str, sp.csr_array]:
    """Every row, encoded by definitions that saw only the known ones."""
    encoder = discover(specs, table.take(known))
    features = encoder.encode(table)
    both, width = features.view("both"), features.stereotypes.shape[1]
    types = np.array([specs[name].type for which in ("stereotypes", "raw") for name, _ in encoder.columns(which)], str)
    frequent = np.argsort(-(features.raw[known] != 0).sum(axis=0), kind="stable")

    def only(kind: str) -> sp.csr_array:
        return both[:, np.flatnonzero((types == kind) == (np.arange(len(types)) < width))]

    found = {
        "none": both[:, :0],
        "raw": features.raw,
        "stereotypes": features.stereotypes,
        "both": both,
        "raw_cut": features.raw[:, np.sort(frequent[:width])],
        "label_stereotypes": only("labels"),
        "number_stereotypes": only("number"),
    }
    if paper:
        found["paper"] = discover(as_in_paper(specs), table.take(known)).encode(table).stereotypes
    return found
