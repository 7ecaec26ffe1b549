"""The one rule by which events add up to a history. It is compiled, since each cut in time applies it anew."""

from typing import Any

import numpy as np

from stereostore.arrays import indptr_of
from stereostore.kernels import compiled, scratch


def merge_events(events: Any) -> tuple:
    """The fields of the events' `History`."""
    size = len(events.items)
    ratings, weights, hides = np.full(size, np.nan, np.float32), np.zeros(size, np.float32), np.zeros(size, bool)
    counts, first_times = np.zeros(size, np.int32), np.full(size, np.nan)
    log = events.indptr, events.items, events.ratings, events.weights, events.times, events.hides, events.undoes
    _merge(*log, *scratch(events.n_items), ratings, weights, hides, counts, first_times)
    latest = np.flatnonzero(counts)
    columns = events.items, ratings, weights.clip(0), events.times, hides, counts, first_times
    return indptr_of(counts > 0)[events.indptr], events.n_items, *(column[latest] for column in columns)


@compiled
def _merge(
    indptr: Any, items: Any, ratings: Any, weights: Any, times: Any, hides: Any, undoes: Any, slots: Any, undone: Any,
    pair_ratings: Any, pair_weights: Any, pair_hides: Any, counts: Any, first_times: Any,
) -> None:  # fmt: skip
    """Walks each user's events backwards, and gathers a pair's figures at the place of its latest standing event."""
    heaviest = np.empty(len(slots), np.float32)
    heaviest[items] = 0
    for user in range(len(indptr) - 1):
        start, stop = indptr[user], indptr[user + 1]
        for event in range(start, stop):
            if not undoes[event]:
                heaviest[items[event]] = max(heaviest[items[event]], np.inf if hides[event] else weights[event])
        for event in range(stop - 1, start - 1, -1):
            item = items[event]
            if undoes[event]:
                undone[item] += 1
            elif undone[item] and (hides[event] or weights[event] >= heaviest[item]):
                undone[item] -= 1
            else:
                if not slots[item]:
                    slots[item] = event - start + 1
                pair = start + slots[item] - 1
                if np.isnan(pair_ratings[pair]):
                    pair_ratings[pair] = ratings[event]
                pair_weights[pair] += weights[event]
                pair_hides[pair] |= hides[event]
                counts[pair] += times[event] != first_times[pair]
                first_times[pair] = times[event]
        for event in range(start, stop):
            slots[items[event]], undone[items[event]], heaviest[items[event]] = 0, 0, 0
