"""The shop's rules: what a user may not be offered, one variant of a product, variety, and places for new items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import compact, from_rows
from stereostore.config.model import Model
from stereostore.data import History
from stereostore.model.base import Lists
from stereostore.model.content import Content


def hidden(history: History, settings: Model) -> sp.csr_array:
    """(users, items): what each user has had and may not be offered again. A disliked item never is."""
    disliked = history.ratings < np.float32(-np.inf if settings.liked_from is None else settings.liked_from)
    return history.where(disliked | (history.hides & (not settings.repeats))).matrix()


@dataclass(frozen=True)
class Variants:
    products: np.ndarray
    members: sp.csr_array | None
    """(products, items); None where every item is a product of its own."""

    @classmethod
    def of(cls, products: np.ndarray) -> Self:
        size = len(products)
        members = compact(from_rows(np.ones(size), products, np.arange(size + 1), products.max(initial=0) + 1).T)
        return cls(products, members if np.diff(members.indptr).max() > 1 else None)

    def spread(self, items: sp.csr_array) -> sp.csr_array:
        """With every variant of each row's items."""
        if self.members is None:
            return items
        found = self.members[self.products[items.indices]]
        return from_rows(found.data, found.indices, found.indptr[items.indptr], items.shape[1])

    def one_of_each(self, lists: Lists) -> Lists:
        """With only the first variant of each product. The lists hold no item twice."""
        return lists if self.members is None else self.without_repeats(lists)

    def without_repeats(self, lists: Lists) -> Lists:
        products = np.where(lists.items >= 0, self.products[lists.items], -1)
        order = np.argsort(products, axis=1, kind="stable")
        repeated = np.zeros(products.shape, bool)
        np.put_along_axis(repeated, order[:, 1:], np.diff(np.take_along_axis(products, order, 1), axis=1) == 0, 1)
        return Lists(np.where(repeated, -1, lists.items), lists.scores).first(products.shape[1])


def varied(lists: Lists, content: Content, variety: float, n: int) -> Lists:
    """The first n by maximal marginal relevance: an item loses by its greatest similarity to those above it."""
    items, n = lists.items, min(n, lists.items.shape[1])
    if not variety or content.is_empty:
        return lists
    # Relevance by rank means the same whichever model made the scores.
    merit = np.where(items >= 0, (1 - variety) / np.log2(np.arange(items.shape[1]) + 2), -np.inf)
    rows, similarity, picks = np.arange(len(items)), np.zeros(items.shape), np.zeros((len(items), n), int)
    for place in range(n):
        picks[:, place] = pick = np.argmax(merit - variety * similarity, axis=1)
        merit[rows, pick] = -np.inf
        similarity = np.maximum(similarity, content.take(items[rows, pick].clip(0)).similarity(content, items.clip(0)))
    found = lists.reordered(picks)
    return Lists(np.where(np.arange(n) < lists.lengths[:, None], found.items, -1), found.scores)


def with_new_items(lists: Lists, new: Lists, variants: Variants, start: int, stop: int) -> Lists:
    """Give the places from `start` up to `stop` to the best new items that are not above them, if there are any."""
    head = Lists(lists.items[:, :start], lists.scores[:, :start])
    head = variants.without_repeats(head.followed_by(new)).first(stop)
    # A place keeps its score, since the two rankers' scores are on different scales.
    return Lists(variants.without_repeats(head.followed_by(lists)).first(lists.items.shape[1]).items, lists.scores)
