"""Where the heavy steps of training run: on this machine's threads here, or on Spark through a subclass."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import blocks, stacked
from stereostore.kernels import top_k_product

Result = TypeVar("Result")
THREADS = os.cpu_count() or 1
QUIET_SECONDS = 15
BLOCK_PRODUCTS = 10_000_000
"""The multiplications in a block of a sparse product: enough to outweigh the call, and few enough to share out."""


class Compute:
    def __init__(self, progress: Callable[[str], None] = lambda _: None) -> None:
        self.progress = progress

    def map(self, what: str, function: Callable[[Any, Any], Result], shared: Any, parts: Sequence[Any]) -> list[Result]:
        """`function(shared, part)` for each part, in order. `what` names the work.

        The function is a module's own. `shared` and the results are anything that `serialise` takes.
        """
        done, said = count(1), [time.monotonic()]

        def run(part: Any) -> Result:
            result, number = function(shared, part), next(done)
            if time.monotonic() - said[0] > QUIET_SECONDS:
                said[0] = time.monotonic()
                self.progress(f"  {what}: {number / len(parts):.0%}")
            return result

        return in_threads(run, parts)

    def top_k_product(self, what: str, left: sp.csr_array, right: sp.csr_array, k: int) -> sp.csr_array:
        """`kernels.top_k_product`, a block of rows at a time."""
        products = np.concatenate([[0], np.cumsum(np.diff(right.indptr)[left.indices])])
        parts = list(blocks(np.diff(products[left.indptr]) + 4 * k, BLOCK_PRODUCTS))
        return stacked(self.map(what, _block_of_product, (left, right, k), parts))


def in_threads(function: Callable[[Any], Result], parts: Iterable[Any]) -> list[Result]:
    if len(parts := list(parts)) < 2:
        return [function(part) for part in parts]
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, parts))


def _block_of_product(shared: tuple[sp.csr_array, sp.csr_array, int], rows: slice) -> sp.csr_array:
    left, right, k = shared
    return top_k_product(left[rows], right, k)
