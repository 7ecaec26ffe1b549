"""The night's model and lists. The driver holds the log as compact arrays, and shares out the heavy steps."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from threading import Event
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stereostore.config import Config
from stereostore.data import MAX_FRIENDS, Dataset
from stereostore.data.splits import DAY
from stereostore.errors import SetupError
from stereostore.model import TIERS, Bundle, TwoStage, batch, rows
from stereostore.model.budget import Budget, wanted_candidates
from stereostore.model.bundle import SHOWN_COLUMNS
from stereostore.model.compute import Compute
from stereostore.model.content import MAX_ENTRIES
from stereostore.model.retrieval import VOTES
from stereostore.model.validation import NEIGHBOURS
from stereostore.pipeline import hindsight, list_tables
from stereostore.pipeline.context import RunContext
from stereostore.research.served import fit_served
from stereostore.store.release import LISTS
from stereostore.store.store import Store
from stereostore.wording import counted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Tables = Iterable[tuple[str, pa.RecordBatchReader]]
TABLES = (
    *LISTS,
    "similar_items",
    "user_state",
    *(f"{entity}_{kind}" for entity in ("item", "user") for kind in ("embeddings", "activity", "context")),
)
TRAINED_WITH = ("features", "without", "meta", "repeats", "horizon_days")
"""The keys under `model` that decide what the rankers take as input."""
MODEL_NAMES = {VOTES: "blend", NEIGHBOURS: "neighbours"}
BYTES_PER_ROW = 250
"""About what training holds on the driver for each event, user and item, when it all runs there."""
CLUSTER_EVENTS = 5_000_000
"""With fewer events, sending a fold's many small steps to a cluster takes longer than they do."""


def kept_model(config: Config, store: Store) -> TwoStage:
    """The live model, for --keep-model."""
    live = store.live.release
    kept = Bundle.load(store.bundle(live.bundle).local()).model if live and live.bundle else None
    if kept is None or any(getattr(kept.settings, key) != getattr(config.model, key) for key in TRAINED_WITH):
        raise SetupError(f"--keep-model needs a live model with the same {', '.join(TRAINED_WITH)}. Run without it.")
    return kept


def make(
    context: RunContext,
    friends: "DataFrame | None",
    keep_model: bool = False,
    active_days: float | None = None,
) -> None:
    """Train the model, and write its bundle and TABLES into the context's release."""
    release, store, progress = context.release, context.store, context.progress
    reuse = kept_model(context.config, store) if keep_model else None
    progress("Collecting the interactions")
    data, items, users = collect_data(context, friends)
    context.cluster.free()
    pa.default_memory_pool().release_unused()
    user_ids, now = users["user_id"].combine_chunks(), release.date.timestamp()
    if context.parent:
        release.figures |= hindsight.score_last_lists(store, context.parent, data, user_ids)
    compute, fold_compute = _computes(context, data)
    with _writing(context) as write:
        write(list_tables.data_tables(data, users, now))
        del users
        model = fit_served(
            data, context.config.model, reuse=reuse, compute=compute, fold_compute=fold_compute, progress=progress
        )
    release.validation, release.bundle = model.stages.validation, release.release_id
    release.notes += _notes(model, data)
    with store.bundle(release.bundle).writing() as folder:
        Bundle(release.release_id, context.definition, data.items, items, model).save(folder)

    progress("Making the lists")
    active, history = np.full(len(user_ids), active_days is None), data.users.history
    if active_days is not None:
        active[history.rows[history.times >= now - active_days * DAY]] = True
    served, audiences = batch.serve(model, data.users, active, compute)
    figures, note = _count_lists(model, served, active, model.handed_over(data.users))
    release.figures |= figures
    release.notes.append(note)
    progress("Writing the lists, similar items and embeddings")
    with _writing(context) as write:
        for table in list_tables.model_tables(model, data, user_ids, served, audiences, release.release_id, compute):
            write([table])


@contextmanager
def _writing(context: RunContext) -> Iterator[Callable[[Tables], None]]:
    """Writes tables in order on one other thread, since a write keeps only one core busy. It ends with the block."""
    pool, started, stopped = ThreadPoolExecutor(1), [], Event()

    def write(tables: Tables) -> None:
        for name, table in takewhile(lambda _: not stopped.is_set(), tables):
            context.write(name, table)

    try:
        yield lambda tables: started.append(pool.submit(write, tables))
        for one in started:
            one.result()
    finally:
        stopped.set()
        pool.shutdown()


def collect_data(context: RunContext, friends: "DataFrame | None") -> tuple[Dataset, pa.Table, pa.Table]:
    """The night's data, what its items are shown with, and its users' coordinates."""
    from stereostore.spark.compute import collect

    def coordinates(table: str) -> pa.Table:
        if context.store.address.catalog:
            return collect(context.frame(table), context.scratch / table)
        return context.store.scan(context.release, table).to_table()

    log = collect(context.inputs.events, context.scratch / "events")
    edges = None if friends is None else collect(friends, context.scratch / "friends")
    tables = coordinates("item_coordinates"), coordinates("user_coordinates"), log, edges
    data, items, users = rows.dataset(context.definition, *tables, context.inputs.timed)
    return replace(data, today=context.release.date.timestamp()), shown_columns(items), users


def shown_columns(items: pa.Table) -> pa.Table:
    return items.select(["item_id", *(name for name in SHOWN_COLUMNS if name in items.column_names)])


def _computes(context: RunContext, data: Dataset) -> tuple[Compute, Compute]:
    """Where the served sources and the lists are computed, and where the folds are. The results are the same."""
    from stereostore.spark.compute import SparkCompute, is_one_machine

    spark, events = context.cluster.spark, len(data.events.items)
    threads, executors = Compute(context.progress), SparkCompute(spark, context.scratch, context.progress)
    if is_one_machine(spark):  # its executors would only hold a second copy of the model in the same memory
        return threads, threads
    outgrown = (events + len(data.users) + len(data.items)) * BYTES_PER_ROW > context.config.memory_gb * 2**30
    return executors, executors if outgrown or events > CLUSTER_EVENTS else threads


def _notes(model: TwoStage, data: Dataset) -> list[str]:
    budget, settings, figures = model.retriever.budget, model.settings, model.stages.validation
    fate = ", and are handed over" if settings.hand_over_warm else ""
    notes = [f"Users are warm from {counted(model.stages.warm_from, 'interaction')}{fate}."]
    if model.horizon and "lift" in figures:
        lift = f"{figures['lift']:.2f} ± {figures['lift_error']:.2f}"
        notes.append(f"The lists look {model.horizon / DAY:.3g} days ahead, and scored {lift} times recent popularity.")
    for title, stage in ("Recommendations", model.stages.main), ("New items", model.stages.new):
        if len(model.retriever.pools[stage.new].order):
            models = (MODEL_NAMES.get(name) or name.partition(".")[0] for name in stage.models)
            notes.append(f"{title}: " + ", ".join(map("{} by {}".format, TIERS, models)) + ".")
    if (allowed := Budget.of(budget.population, settings).candidates) < (wanted := wanted_candidates(settings)):
        need = 2 * wanted * budget.population
        notes.append(f"model.ranked_rows allows {allowed} candidates a user; {need:,} would allow {wanted}.")
    if capped := np.count_nonzero(data.users.history.lengths > budget.history):
        notes.append(f"The sources read the latest {budget.history} items of a user; users with more: {capped:,}.")
    if capped := np.count_nonzero(np.diff(data.items.features.raw.indptr) > 2 * MAX_ENTRIES):
        notes.append(
            f"The sources read {MAX_ENTRIES} of an item's labels, and of its words; items with far more: {capped:,}."
        )
    if data.users.friends and (capped := np.count_nonzero(np.diff(data.users.friends.links.indptr) == MAX_FRIENDS)):
        notes.append(f"The sources read {MAX_FRIENDS} friends of a user; users with as many or more: {capped:,}.")
    if "variety_ndcg_cost" in figures:
        cost, left = figures["variety_ndcg_cost"], figures["ndcg_at_10"]
        notes.append(f"Variety {settings.variety:g} costs {cost:.4f} of NDCG@10, leaving {left:.4f}.")
    return notes


def _count_lists(
    model: TwoStage, served: list[batch.Served], active: np.ndarray, warm: np.ndarray
) -> tuple[dict[str, float], str]:
    length, shown = model.settings.list_length, np.zeros(len(model.content) + 1, bool)
    for part in served:
        shown[part.main.items] = True
    full, handed_over = sum(int((part.main.lengths == length).sum()) for part in served), int((active & warm).sum())
    users = int(active.sum()) - handed_over
    figures = {"full": full, "short": users - full, "users": users, "handed_over": handed_over}
    figures["distinct_items"] = int(shown[:-1].sum())
    notes = [f"A list of {counted(length, 'item')} for {counted(full, 'user')}"]
    if users > full:
        notes.append(f"a short or empty one for {users - full:,}, since too few items are eligible")
    if handed_over:
        notes.append(f"{handed_over:,} warm and handed over")
    return {f"lists/{name}": value for name, value in figures.items()}, "; ".join(notes) + "."
