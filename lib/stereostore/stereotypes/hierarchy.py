"""Labels in up to three levels of groups: by correlation or by meaning, and as the config's rules demand."""

from itertools import chain, combinations

import numpy as np
import scipy.sparse as sp

from stereostore.errors import SetupError
from stereostore.stereotypes.clusters import SCALE, quantised, unit_rows
from stereostore.stereotypes.grouping import Cooccurrence, clear_groups, membership, nest, partition

CONTEXT_WEIGHT = 0.7
"""What the labels that a label occurs with add to the vector of its name, which settles a name with two meanings."""
HALF_TRUST = 2
"""A label on this many entities gets half of that, since the company of a rare label is largely chance."""
MIN_COSINES = (0.33, 0.2, 0.12)
"""The mean cosine between labels down to which each level joins them. It was set by reading film keywords."""
MIN_CORRELATIONS = (0.2, 0.1)
"""Without an encoder, the mean correlation down to which the two broader levels join groups."""
NEVER = 1e12
"""A distance that no mean over the labels of two groups brings within reach."""

Groups = list[list[int]]


def find(
    seen: Cooccurrence, meanings: np.ndarray | None, together: Groups, apart: Groups
) -> tuple[Groups, list[int | None]]:
    """Group the labels, and the groups.

    Args:
        seen: How often the labels occur together.
        meanings: The sentence vector of each label's name, if the feature has an encoder.
        together: Lists of labels that must share a group.
        apart: Lists of labels of which no two may share a group, at any level.

    Returns:
        The labels of each group, and its parent. The finest groups come first, and hold each label once.
    """
    size = len(seen.labels)
    if meanings is None:
        finest, floors = _obeying(clear_groups(seen), together, apart, seen.labels), MIN_CORRELATIONS
        links, significant = seen.links
        linked = sp.csr_array((links.data[significant], (links.row[significant], links.col[significant])), links.shape)
        means = _means(finest, size)
        between = means @ linked @ means.T
        between.setdiag(0)
        active = np.unique((between >= floors[-1]).nonzero()[0])
        similarity = between[active][:, active].toarray()
    else:
        vectors, floors = quantised(_with_context(meanings, seen)), MIN_COSINES[1:]
        (keys,) = _cuts(vectors @ vectors.T / SCALE**2, MIN_COSINES[:1])
        finest = _obeying(partition(keys), together, apart, seen.labels)
        centres, active = np.rint(_means(finest, size) @ vectors), np.arange(len(finest))
        similarity = centres @ centres.T / SCALE**2
    places = {label: place for place, group in enumerate(active) for label in finest[group]}
    for left, right in chain.from_iterable(combinations(rule, 2) for rule in apart):
        if left in places and right in places:
            similarity[places[left], places[right]] = similarity[places[right], places[left]] = -NEVER
    cuts = np.tile(-1 - np.arange(len(finest)), (len(floors), 1))
    cuts[:, active] = _cuts(similarity, floors)
    nodes, parents = nest(len(finest), list(cuts))
    return [sorted(label for group in node for label in finest[group]) for node in nodes], parents


def _with_context(meanings: np.ndarray, seen: Cooccurrence) -> np.ndarray:
    """A unit vector for each label, from its name and from the names of the labels that it occurs with."""
    names = unit_rows(meanings.astype(float))
    names = unit_rows(names - names.mean(axis=0))
    others = seen.pairs - sp.diags_array(seen.counts)
    context, accompanied = unit_rows(others @ names), others.sum(axis=1) > 0
    if accompanied.any():
        context[accompanied] -= context[accompanied].mean(axis=0)
    weights = CONTEXT_WEIGHT * seen.counts / (seen.counts + HALF_TRUST)
    return unit_rows(names + weights[:, None] * unit_rows(context))


def _means(groups: Groups, size: int) -> sp.csr_array:
    return sp.diags_array(1 / np.array(list(map(len, groups)), float)) @ membership(groups, size)


def _cuts(similarity: np.ndarray, floors: tuple[float, ...]) -> list[np.ndarray]:
    """For each floor, a key for each row. Average linkage joins rows while their mean similarity is above it."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(similarity) < 2:
        return [np.zeros(len(similarity), int) for _ in floors]
    tree = linkage((1 - squareform(similarity, checks=False)).clip(0), "average")
    return [fcluster(tree, 1 - floor, "distance") for floor in floors]


def _obeying(groups: Groups, together: Groups, apart: Groups, labels: list[str]) -> Groups:
    """Labels that must be together join the most frequent one's group. Of two that must part, the rarer leaves."""
    homes, ties = np.zeros(len(labels), int), np.arange(len(labels))
    for group in groups:
        homes[group] = group[0]
    for rule in filter(None, together):
        ties[np.isin(ties, ties[rule])] = ties[rule].min()
    homes = homes[ties]
    for left, right in chain.from_iterable(combinations(sorted(set(rule)), 2) for rule in apart):
        if ties[left] == ties[right]:
            raise SetupError(f"`together` joins {labels[left]!r} and {labels[right]!r}, which `apart` separates.")
        if homes[left] == homes[right]:
            homes[ties == ties[right]] = len(labels) + ties[right]
    return partition(homes)
