"""Hashes of ids. Items and users are kept in order of them, so samples and ties never follow the ids' own order."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

HASHED_AT_ONCE = 2**19
"""pandas hashes Python strings, so a long column is converted a slice at a time."""


def hash_ids(ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A uint64 for each id, the same on every machine, and the same for 42 and "42"."""
    slices = (ids.slice(start, HASHED_AT_ONCE) for start in range(0, len(ids) + 1, HASHED_AT_ONCE))
    texts = (part.cast(pa.string()).to_numpy(zero_copy_only=False) for part in slices)
    return np.concatenate([pd.util.hash_array(part, categorize=False) for part in texts])


def draw(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each uint64 key, which depends on nothing but the key and the seed."""
    salt = pd.util.hash_array(np.array([seed + 1], np.uint64))
    return (pd.util.hash_array(keys ^ salt) >> np.uint64(11)) / 2**53


def positions_of(ids: pa.Array | pa.ChunkedArray, keys: np.ndarray) -> np.ndarray:
    """Where each id's hash lies among sorted keys, or -1. The time does not grow with the number of keys."""
    if not len(keys) or not len(ids):
        return np.full(len(ids), -1, np.int32)
    distinct = pc.dictionary_encode(ids)
    distinct = distinct.combine_chunks() if isinstance(distinct, pa.ChunkedArray) else distinct
    wanted = hash_ids(distinct.dictionary)
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[found] == wanted, found, -1).astype(np.int32)[distinct.indices.to_numpy()]
