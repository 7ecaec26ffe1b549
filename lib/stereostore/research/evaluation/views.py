"""The sets of features that the experiments compare."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore.config.features import NO_ENCODER, FeatureSpec, LabelsSpec
from stereostore.data import Dataset, Features
from stereostore.model.rows import column_kinds
from stereostore.snapshot import Snapshot
from stereostore.stereotypes import Encoder, discover

Specs = Mapping[str, Mapping[str, FeatureSpec]]
"""The features of `item` and of `user`."""
PAPER = {"penalty": "absolute", "encoder": NO_ENCODER, "together": (), "apart": (), "rename": {}}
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


class View(NamedTuple):
    """The features of all the users and of all the items. A solver reads the raw ones."""

    users: Features
    items: Features
    kinds: dict[str, Any]
    """The fields of `Items` that describe its columns. The solvers read none."""

    @classmethod
    def of(cls, users: tuple[Encoder, Features], items: tuple[Encoder, Features]) -> "View":
        return cls(users[1], items[1], column_kinds(items[0]))

    @classmethod
    def plain(cls, users: sp.csr_array, items: sp.csr_array) -> "View":
        return cls(Features(users[:, :0], users), Features(items[:, :0], items), {})

    def apply(self, data: Dataset) -> Dataset:
        items = replace(data.items, features=self.items, **self.kinds)
        return replace(data, items=items, users=replace(data.users, features=self.users))


class LabelFlags(NamedTuple):
    feature: str
    labels: list[str]
    flags: sp.csr_array


def as_in_paper(specs: Mapping[str, FeatureSpec]) -> dict[str, FeatureSpec]:
    return {name: one.model_copy(update=PAPER) if isinstance(one, LabelsSpec) else one for name, one in specs.items()}


def encoded(
    specs: Mapping[str, FeatureSpec], table: pa.Table, known: np.ndarray | None = None, private: bool = False
) -> tuple[Encoder, Features]:
    """Every row, under stereotypes that were found from a mask of known rows alone."""
    encoder = discover(specs, table if known is None else table.filter(known), private=private)
    return encoder, encoder.encode(table)


def view_names(specs: Specs, quick: bool) -> list[str]:
    """The views that differ on this data."""
    types = {spec.type for side in specs.values() for spec in side.values()}
    applies = {
        "paper": not quick and any(as_in_paper(side) != side for side in specs.values()),
        "label_stereotypes": "labels" in types and len(types) > 1,
        "number_stereotypes": "number" in types and len(types) > 1,
    }
    return [name for name in MEANINGS if name == "none" or applies.get(name, bool(types))]


def views(
    data: Snapshot, specs: Specs, known: Mapping[str, np.ndarray], names: Collection[str]
) -> tuple[View, dict[str, View]]:
    """The features as a night has them, and the solvers' by name. `known` masks the rows of an entity, or of none."""
    whole, sides = [], []
    for entity, table in ("user", data.users), ("item", data.items):
        rows, private = known.get(entity, np.ones(len(table), bool)), entity == "user"
        whole.append(encoded(specs[entity], table, rows, private))
        sides.append(_matrices(*whole[-1], rows))
        if "paper" in names:
            sides[-1]["paper"] = encoded(as_in_paper(specs[entity]), table, rows, private)[1].stereotypes
    return View.of(*whole), {name: View.plain(sides[0][name], sides[1][name]) for name in names}


def main_labels(items: pa.Table, specs: Mapping[str, FeatureSpec]) -> LabelFlags | None:
    """Of the feature whose labels are the most common, as genres are among films."""
    encoder = discover({name: spec for name, spec in as_in_paper(specs).items() if spec.type == "labels"}, items)
    found = [LabelFlags(name, one.raw_names, one.encode(items[name]).raw) for name, one in encoder.features.items()]
    return max((one for one in found if one.labels), key=lambda one: one.flags.nnz / len(one.labels), default=None)


def _matrices(encoder: Encoder, features: Features, known: np.ndarray) -> dict[str, sp.csr_array]:
    specs = encoder.specs
    both, width = features.view("both"), features.stereotypes.shape[1]
    types = np.array([specs[name].type for which in ("stereotypes", "raw") for name, _ in encoder.columns(which)], str)
    frequent = np.argsort(-(features.raw[known] != 0).sum(axis=0), kind="stable")

    def only(kind: str) -> sp.csr_array:
        return both[:, np.flatnonzero((types == kind) == (np.arange(len(types)) < width))]

    return {
        "none": both[:, :0],
        "raw": features.raw,
        "stereotypes": features.stereotypes,
        "both": both,
        "raw_cut": features.raw[:, np.sort(frequent[:width])],
        "label_stereotypes": only("labels"),
        "number_stereotypes": only("number"),
    }
