"""The served model, with the meta-learners where the config has them on. Only then is torch loaded."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from stereostore.config.model import Model
from stereostore.data import Dataset
from stereostore.model import TwoStage, batch
from stereostore.stereotypes.rows import vector_array

SOURCE = "meta"


def fit_served(data: Dataset, settings: Model, *, reuse: TwoStage | None = None, **options: Any) -> TwoStage:
    """`TwoStage.fit`, with the same options. The learners' figures join the model's validation figures.

    With `reuse`, that model's learners are kept as its rankers are.
    """
    if settings.meta is None:
        return TwoStage.fit(data, settings, reuse=reuse, **options)
    from stereostore.research.meta import source

    kept: Any = reuse and reuse.retriever.sources.get(SOURCE)
    progress = options.get("progress", lambda _: None)
    learners = (kept.learners if kept else {}) if reuse else source.train_learners(data, settings, progress)
    model = TwoStage.fit(data, settings, reuse=reuse, sources=source.sources_with(learners), **options)
    figures = {
        f"meta_{name}_ndcg_at_10_shots_{shots}": value
        for name, learner in learners.items()
        for shots, value in learner.validation
    }
    return replace(model, stages=replace(model.stages, validation=model.stages.validation | figures))


def context_tables(model: TwoStage, data: Dataset, user_ids: pa.Array) -> Iterator[tuple[str, Iterator[pa.Table]]]:
    """The parts of `item_context` and of `user_context`; nothing for a model without meta-learners."""
    source: Any = model.retriever.sources.get(SOURCE)
    if source is None:
        return

    def parts(key: str, ids: pa.Array, vectors: Any) -> Iterator[pa.Table]:
        for part in batch.parts_of(len(ids)):
            found = vectors(np.arange(len(ids))[part]).items()
            yield pa.table({key: ids[part]} | {name: vector_array(one) for name, one in found})

    shared = source.retriever
    context = shared.sources["context"]
    yield "item_context", parts("item_id", data.items.ids, context.item_vectors)
    yield "user_context", parts("user_id", user_ids, lambda rows: context.user_vectors(shared, data.users.take(rows)))
