"""Are the stereotypes sound? Their stability and predictive power (section 5), and k-modes beside them (4.1)."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stereostore.backtesting.report import Chapter
from stereostore.data import History, hash_ids
from stereostore.errors import SetupError, require
from stereostore.research.evaluation import splits
from stereostore.research.evaluation.results import Findings
from stereostore.research.evaluation.stability import TESTED_TYPES, label_groups, stability
from stereostore.research.evaluation.study import Study
from stereostore.research.evaluation.views import Specs, as_in_paper
from stereostore.snapshot import Snapshot
from stereostore.stereotypes import Encoder, discover

CONFIDENCE = 0.99
TESTED = 20
"""Only a feature's most common stereotypes are tested. Among thousands, every user would favour one by chance."""
LARGE = 2
"""The factor by which a share must differ for a large preference."""
MODES, MODE_LABELS, MODE_ROWS = 5, 40, 1000
"""k-modes' clusters, and the sample that it gets: the library loops over rows in Python."""


def run(study: Study) -> Findings:
    data, specs, quick, seed = study.data, study.specs, study.quick, study.seed
    methods, findings = {"config": specs}, Findings()
    if not quick and (paper := {entity: as_in_paper(side) for entity, side in specs.items()}) != specs:
        methods["paper"] = paper
    if chapter := _stability(data, methods, 1 if quick else splits.ROUNDS, seed):
        findings.chapters.append(chapter)
    if any(spec.type not in TESTED_TYPES for side in specs.values() for spec in side.values()):
        findings.left_out.append("The hard and soft tests of locations, texts and vectors: the paper defines none.")
    encoders = {method: discover(sides["item"], data.items) for method, sides in methods.items()}
    try:
        if specs["item"] and (split := splits.ColdSplit.of(study.bare, "user", 0, seed)):
            findings.chapters.append(_power(data, split.test.take(split.test_users), encoders, seed))
    except SetupError as error:
        findings.left_out.append(f"The test of predictive power: {error}")
    try:
        if study.labels:
            findings.chapters.append(_k_modes(*study.labels, encoders, seed))
        else:
            findings.left_out.append("k-modes and serendipity: no item feature has labels.")
    except SetupError as error:
        findings.left_out.append(f"k-modes: {error}")
    return findings


def preferences(history: History, flags: sp.csr_array) -> dict[str, float]:
    """Table 6. A user prefers a stereotype if its share of the catalogue is outside the interval of their own."""
    interval = require("statsmodels.stats.proportion", "evaluate").proportion_confint
    shares = (flags != 0).mean(axis=0, dtype=float)
    tested = np.argsort(-shares, kind="stable")[: min(TESTED, np.count_nonzero(shares))]
    counts, shares = (history.matrix() @ (flags[:, tested] != 0)).toarray().astype(float), shares[tested]
    low, high = interval(counts, history.lengths[:, None], 1 - CONFIDENCE, "agresti_coull")
    biased = (low > shares + 1e-9) | (high < shares - 1e-9)
    return {
        "indifferent users": 1 - biased.any(axis=1).mean(),
        "large positive": (low > LARGE * shares).any(axis=1).mean(),
        "large negative": (high < shares / LARGE).any(axis=1).mean(),
        "preferences a user": biased.sum(axis=1).mean(),
    }


def _stability(data: Snapshot, methods: dict[str, Specs], rounds: int, seed: int) -> Chapter | None:
    parts = []
    for entity, table in [("item", data.items), ("user", data.users)]:
        tests = [splits.in_test(hash_ids(table.column(0)), number, seed) for number in range(rounds)]
        for method, sides in methods.items():
            specs = {name: spec for name, spec in sides[entity].items() if method == "config" or spec.type == "labels"}
            parts.append(stability(table, specs, tests).assign(entity=entity, method=method))
    if not (parts := [part for part in parts if len(part)]):
        return None
    means = pd.concat(parts).groupby(["entity", "feature", "method"]).mean().reset_index()
    text = (
        "The hard test finds stereotypes on 70% and on 30% of the rows, and scores how well each is matched; "
        "1 is a perfect match. The soft test compares the coordinates of the 30% under the stereotypes of the 70% "
        "with their coordinates under those of all the rows. Only the finest groups of labels are tested."
    )
    return Chapter("Are the stereotypes stable?", [text, means.astype({"stereotypes": int})])


def _power(data: Snapshot, history: History, encoders: dict[str, Encoder], seed: int) -> Chapter:
    at_random = replace(history, items=np.random.default_rng(seed).integers(history.n_items, size=len(history.items)))
    rows = []
    for method, encoder in encoders.items():
        for name, feature in encoder.features.items():
            if feature.stereotypes and (method == "config" or feature.spec.type == "labels"):
                flags = feature.encode(data.items[name]).stereotypes
                chance = {"indifferent by chance": preferences(at_random, flags)["indifferent users"]}
                rows.append({"feature": name, "method": method, **preferences(history, flags), **chance})
    text = (
        f"A user has a preference if a stereotype's share of the catalogue is outside the {CONFIDENCE:.0%} "
        f"Agresti-Coull interval of its share of their items, and a large one if it is so by a factor of {LARGE}. "
        f"Each feature's {TESTED} most common stereotypes are tested. The last column is for users who pick at random."
    )
    table = [pd.DataFrame(rows).sort_values("indifferent users")] if rows else []
    return Chapter("Do the stereotypes describe tastes?", [text, *table])


def _k_modes(name: str, labels: list[str], flags: sp.csr_array, encoders: dict[str, Encoder], seed: int) -> Chapter:
    k_modes = require("kmodes.kmodes", "evaluate").KModes
    sample, labels = flags[:MODE_ROWS, :MODE_LABELS].toarray().astype(int), labels[:MODE_LABELS]
    found = {}
    for method, encoder in encoders.items():
        groups = label_groups(encoder.features[name])
        found[f"stereotypes ({method})"] = [[label for label in labels if label in group] for group in map(set, groups)]
    for start in ("Huang", "Cao"):
        model = k_modes(min(MODES, len(sample)), init=start, n_init=1, random_state=seed)
        centres = model.fit(sample).cluster_centroids_
        found[f"k-modes ({start})"] = [[labels[at] for at in np.flatnonzero(centre)] for centre in centres]
    rows = [
        [method, len(set().union(*groups)), " / ".join(" + ".join(group) for group in groups if group)]
        for method, groups in found.items()
    ]
    text = f"The {len(labels)} most frequent labels of {name}, grouped by each method. k-modes has k = {MODES}."
    return Chapter("Stereotypes beside k-modes", [text, pd.DataFrame(rows, columns=["method", "labels", "groups"])])
