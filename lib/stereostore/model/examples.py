"""The candidates of a fold's questions with their answers: what the ranker learns from, and is judged on."""

from dataclasses import replace

import numpy as np

from stereostore.data import Users, draw
from stereostore.data.metrics import gains, ideal_dcg
from stereostore.data.splits import Questions
from stereostore.model.ranker import Examples
from stereostore.model.retrieval import VOTES, Candidates, Retriever
from stereostore.model.rules import hidden
from stereostore.model.stage import Stage

MISSES, EXAMPLES = 36, 1_600_000
"""A ranker trains on at least so many of a question's misses, and on more while they add up to no more than this.

A question keeps about half as many hits at most.
"""


def candidates_of(retriever: Retriever, stage: Stage, users: Users, width: int | None = None) -> Candidates:
    signals = retriever.signals(users, stage.new, stage.cold)
    return retriever.candidates(
        signals, stage.new, width or retriever.width(stage.new), hidden(users.history, retriever.settings)
    )


def examples(shared: tuple[Retriever, Stage, Questions, int, int], rows: np.ndarray) -> Examples:
    """Of a block of questions. One with no hit among its candidates says nothing about their order."""
    retriever, stage, questions, width, misses = shared
    questions = questions.take(rows)
    found = candidates_of(retriever, stage, questions.users, width)
    hits = (gains(found.items, questions.truth) > 0) & found.valid
    chance = draw((questions.users.keys[:, None] + found.items.astype(np.uint64)).ravel(), 0).reshape(hits.shape)
    counts = hits.sum(axis=1, keepdims=True)
    share = np.minimum(misses / 2 / counts.clip(1), 1)
    keep = (
        found.valid
        & (counts > 0)
        & (chance < np.where(hits, share, misses / found.valid.sum(axis=1, keepdims=True).clip(1)))
    )
    # The votes depend on the other candidates, so a ranker that read them could not score one pair alone.
    names = found.names if stage.new else [*found.names, VOTES]
    sizes = keep.sum(axis=1)
    order = np.argsort(~keep, axis=1, kind="stable")[:, : max(sizes.max(), 1)]
    items, votes, kept = (np.take_along_axis(part, order, axis=1) for part in (found.items, found.votes, keep))
    values = replace(found, items=items, votes=votes).values(names)[:, kept]
    return Examples(names, values, hits[keep], sizes[sizes > 0], (1 / ideal_dcg(questions.truth))[sizes > 0])
