"""Finding stereotypes in one or two passes over all the features, in memory or on a cluster."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from stereostore.config.features import FeatureSpec
from stereostore.errors import InputError
from stereostore.stereotypes import sentences
from stereostore.stereotypes.encoder import TYPES, Encoder, naming
from stereostore.stereotypes.feature import FitOptions, contiguous
from stereostore.stereotypes.vocabulary import MAX_DISTINCT, Counts

Steps = Mapping[str, Callable[[pa.Array], Any]]
Summaries = dict[str, Any]
Scan = Callable[[Steps], Summaries]
"""One pass: applies each feature's step to every batch of its column, and adds up the results."""


def summarise(table: pa.Table, steps: Steps) -> Summaries:
    """One batch's part of a pass."""
    summaries = {}
    for name, step in steps.items():
        with naming(name):
            summaries[name] = step(contiguous(table[name]))
    return summaries


def add_up(parts: Iterable[Summaries]) -> Summaries:
    """The sum of each summary over the parts."""
    total: Summaries = {}
    for part in parts:
        total = {name: total[name] + summary if total else summary for name, summary in part.items()}
    return total


def discover(
    specs: Mapping[str, FeatureSpec],
    rows: pa.Table | Scan,
    *,
    private: bool = False,
    load_encoder: Callable[[str], sentences.SentenceModel] = sentences.load,
) -> Encoder:
    """Find the stereotypes of items or of users.

    Args:
        specs: Each feature's config, by name.
        rows: A table with a typed column for each feature, or a function that makes one pass over such rows.
        private: The rows are people, so leave out every value that fewer than five of them have.
        load_encoder: Gives the sentence encoder that a feature's `encoder` names.

    Returns:
        The encoder, with the evidence that discovery saw.

    >>> import pyarrow as pa
    >>> from stereostore.config.features import LabelsSpec
    >>> rows = pa.table({"tags": [["ski", "snow"], ["surf"], []] * 20})
    >>> discover({"tags": LabelsSpec()}, rows).names()
    ['tags: ski + snow', 'tags: surf']
    """
    scan = partial(summarise, rows) if isinstance(rows, pa.Table) else rows
    types = {name: TYPES[specs[name].type] for name in sorted(specs)}
    tallies = scan({name: partial(kind.tally, specs[name]) for name, kind in types.items()}) if types else {}
    for name, tally in tallies.items():
        if isinstance(tally, Counts) and len(tally.spellings) > MAX_DISTINCT:
            raise InputError(f"Feature {name!r} has over {MAX_DISTINCT:,} distinct values. Leave ids out.")
    steps = {name: step for name, kind in types.items() if (step := kind.second_pass(specs[name], tallies[name]))}
    seconds = scan(steps) if steps else {}
    options, fitted = FitOptions(private, load_encoder), {}
    for name, kind in types.items():
        with naming(name):
            feature, evidence = kind.fit(specs[name], tallies[name], seconds.get(name), options)
        fitted[name] = feature.model_copy(update={"private": private}), evidence
        evidence.notes += [f"the config names {unknown!r}, which is not there" for unknown in feature.unmatched()]
    return Encoder({name: fit[0] for name, fit in fitted.items()}, {name: fit[1] for name, fit in fitted.items()})
