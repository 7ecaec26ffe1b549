"""Fits the model of a kept release anew from the store alone, for a migration and after `forget`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stereostore.config.model import Model
from stereostore.errors import SetupError
from stereostore.model import Bundle, batch, related, rows
from stereostore.model.compute import Compute
from stereostore.pipeline.list_tables import related_tables
from stereostore.pipeline.lists import shown_columns
from stereostore.research.served import fit_served
from stereostore.stereotypes.rows import flatten
from stereostore.store.release import Release
from stereostore.store.store import Store
from stereostore.values.numbers import EARLIEST, LATEST, are_times


def rebuild_bundle(store: Store, release: Release, folder: Path, settings: Model, timed: bool | None) -> None:
    """Fit the model to a release's users and coordinates as they now are, and save its bundle in an empty folder.

    It keeps the release's own settings and rankers. A format-1 bundle has neither in a form that can be used, so its
    model is trained with `settings`, on times that are real if `timed` says so, or by default if they look like it.
    """
    state, definition = store.scan(release, "user_state").to_table(), store.definition(release.definition_id)
    indptr, item_ids, columns = rows.log_of(state)
    log = pa.table({"user_id": _repeated(state["user_id"], indptr), "item_id": item_ids, **columns})
    indptr, named = flatten(state["friends"])
    edges = pa.table({"user_id": _repeated(state["user_id"], indptr), "friend_id": named}) if len(named) else None
    kept = None
    if release.bundle and release.format_version > 1:
        kept = Bundle.load(store.bundle(release.bundle).local()).model
        settings, timed = kept.settings, kept.horizon is not None
    elif timed is None:
        times = log["time"].to_numpy()
        timed = are_times(((times >= EARLIEST) & (times <= LATEST)).sum(), np.isfinite(times).sum())
    data, items, users = rows.dataset(
        definition, store.scan(release, "item_coordinates").to_table(), state, log, edges, bool(timed)
    )
    data, model = replace(data, today=release.date.timestamp()), None
    with suppress(SetupError):  # the users who are left may no longer give a signal that the kept ranker reads
        model = kept and fit_served(data, settings, reuse=kept)
    model = model or fit_served(data, settings)
    Bundle(release.release_id, definition, data.items, shown_columns(items), model).save(folder)
    # Through an item that one user had, these tables would show that user's basket just as the bundle would.
    if kept and (parts := release.parts.get("similar_items")):
        blocks = (data.users.take(np.arange(part.start, part.stop)) for part in batch.parts_of(len(users)))
        vectors, ids = (related.user_embeddings(model, block) for block in blocks), users["user_id"].combine_chunks()
        for name, table in related_tables(model, data, ids, vectors, parts[0], Compute()):
            store.tables.write(name, parts[0], table)


def _repeated(ids: pa.ChunkedArray, indptr: np.ndarray) -> pa.ChunkedArray:
    return ids.take(np.repeat(np.arange(len(ids)), np.diff(indptr)))
