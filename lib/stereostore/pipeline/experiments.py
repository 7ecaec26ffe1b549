"""`backtest` and `evaluate`: the inputs are brought to the driver, and the store's tables are left alone."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from stereostore.config import Config, ConfigLike
from stereostore.config.features import NO_ENCODER, FeatureSpec
from stereostore.data import Dataset
from stereostore.errors import ConflictError, SetupError
from stereostore.model import rows
from stereostore.pipeline import definitions, tracking
from stereostore.pipeline.opening import Progress, Spark, cluster_of, inputs_of, moment, open_with_sources, quiet
from stereostore.pipeline.pinned import typed_columns
from stereostore.snapshot import Snapshot
from stereostore.stereotypes.rows import coordinate_rows
from stereostore.store.files import MARKER
from stereostore.store.store import Store

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from stereostore.backtesting.report import Report
    from stereostore.sources import Inputs

ROW_BYTES = 2000
"""What the experiments need for each item, user and interaction."""
CATALOGUE_SHARE = 0.75
"""The most of the memory that the items may take, since they cannot be sampled."""
HASH_BUCKETS = 2**20

Collect = Callable[["DataFrame"], pa.Table]


def backtest(
    config: ConfigLike,
    out: str | Path,
    *,
    at: datetime | str | None = None,
    horizon_days: float | None = None,
    spark: Spark = None,
    progress: Progress = quiet,
) -> "Report":
    """Score the served model and simple baselines on what users did in the last periods of the log.

    Args:
        config: The store's config. The store need not have had a night.
        out: The folder for backtest.csv and report.html. MLflow gets a run with both.
        at: Cut the log here, and score one period. It is in UTC unless it names a zone.
        horizon_days: The length of a period; by default, the model's own horizon.
        spark: A session to use in place of the job's own.
        progress: Takes a line of text at each step.

    Returns:
        The report, with the CSV file's rows as `results` and its opening lines as `verdict`.

    >>> list(stereostore.backtest("config.yml", "backtest").results)  # doctest: +SKIP
    ['cut', 'model', 'slice', 'metric', 'value']
    """
    from stereostore.backtesting import report, run
    from stereostore.research.served import fit_served

    cut = None if at is None else moment(at).timestamp()
    if horizon_days is not None and not 0 < horizon_days < math.inf:
        raise SetupError(f"--horizon-days must be a positive number, not {horizon_days}.")
    config, store = open_with_sources(config, spark)
    if not (config.interactions and config.interactions.timestamp):
        raise SetupError(run.NO_TIMES)
    report.make_room(Path(out), run.CSV)
    progress("Reading the inputs")
    with cluster_of(config, spark) as handle, _collector(store) as collect:
        data = _dataset(config, store, inputs_of(config, handle, store), collect)
    found = run.backtest(
        data, config.model, Path(out), at=cut, horizon_days=horizon_days, fit_served=fit_served, progress=progress
    )
    means = found.results.groupby(["model", "slice", "metric"]).value.mean()
    tracking.log_report(config, store, "backtest", {"at": at, "horizon_days": horizon_days}, _named(means), found.files)
    return found


def evaluate(
    config: ConfigLike,
    out: str | Path,
    *,
    quick: bool = False,
    experiment: str | None = None,
    spark: Spark = None,
    progress: Progress = quiet,
) -> "Report":
    """Test on held-out users and items which features suit this data, and say what to put under `model`.

    Args:
        config: The store's config. The store need not have had a night.
        out: The folder for results.csv and report.html. MLflow gets a run with both.
        quick: One split, no ablations, and no meta-learners unless the config or `experiment` asks for them.
        experiment: Only `new_user`, `new_item` or `few_shot`.
        spark: A session to use in place of the job's own.
        progress: Takes a line of text at each step.

    Returns:
        The report, with the CSV file's rows as `results` and its advice as `verdict`.

    >>> stereostore.evaluate("config.yml", "report", quick=True, experiment="new_item")  # doctest: +SKIP
    """
    from stereostore.research.evaluation import results, run

    config, store = open_with_sources(config, spark)
    run.check_options(Path(out), experiment)
    progress("Reading the inputs")
    with cluster_of(config, spark) as handle, _collector(store) as collect:
        data = _snapshot(config, inputs_of(config, handle, store), collect, progress)
    features = {entity: _with_encoder_folders(config, specs) for entity, specs in config.features.items()}
    found = run.evaluate(
        data, features, Path(out), quick=quick, experiment=experiment, settings=config.model, progress=progress
    )
    params, means = {"quick": quick, "experiment": experiment or "all"}, found.results.set_index(results.KEY)["mean"]
    tracking.log_report(config, store, "evaluate", params, _named(means), found.files)
    return found


@contextmanager
def _collector(store: Store) -> Iterator[Collect]:
    """Frames come to the driver through the store's scratch folder, so `spark.driver.maxResultSize` is no limit."""
    from stereostore.spark.compute import collect

    if store.address.unity and not store.live.release:  # its Volume is made by the first night
        yield lambda frame: frame.toArrow()
        return
    scratch = store.scratch(store.live.next_id())
    try:
        (scratch / MARKER).save(b"")
        yield lambda frame: collect(frame, scratch / "rows")
        # An experiment holds no lock, so another command may take this folder for that of a killed run.
        if not scratch.is_complete():
            raise ConflictError("Another command tidied the store while this one read the inputs. Run it again.")
    finally:
        scratch.delete()


def _snapshot(config: Config, inputs: "Inputs", collect: Collect, progress: Progress) -> Snapshot:
    """The inputs in memory. Past `memory_gb`, the users are a sample by hash."""
    from pyspark.sql import functions as sf

    room, items = config.memory_gb * 2**30 / ROW_BYTES, inputs.items.count()
    if items > CATALOGUE_SHARE * room:
        raise SetupError("The catalogue is too large for the experiments. Raise `memory_gb`, or set `items.where`.")
    share = (room - items) / max(inputs.users.count() + inputs.rows.get("interactions", 0), 1)
    if share < 1:
        progress(f"Taking {share:.1%} of the users, to keep within memory_gb")
    user, friend = (sf.pmod(sf.xxhash64(key), HASH_BUCKETS) < share * HASH_BUCKETS for key in ("user_id", "friend_id"))
    tables = []
    for entity, frame in ("item", inputs.items), ("user", inputs.users.where(user)):
        columns = typed_columns(config, [], entity, config.features[entity])
        tables.append(collect(frame.select(f"{entity}_id", *columns.values())).rename_columns(["(id)", *columns]))
    friends = inputs.friends and collect(inputs.friends.where(user & friend))
    return Snapshot.of(tables[0], tables[1], collect(inputs.events.where(user)), friends, inputs.timed)


def _dataset(config: Config, store: Store, inputs: "Inputs", collect: Collect) -> Dataset:
    """As a night would see it: under the live definition if that fits the config, or else under a new one."""
    live = store.definition(store.release.definition_id) if store.live.release else None
    definition = live if live and not definitions.mismatch(config, live) else definitions.fit(config, inputs, live)
    items, users = (
        coordinate_rows(encoder, collect(frame), typed_columns(config, [], entity, config.features[entity]), {})
        for entity, encoder, frame in (("item", definition.item, inputs.items), ("user", definition.user, inputs.users))
    )
    friends = inputs.friends and collect(inputs.friends)
    return rows.dataset(definition, items, users, collect(inputs.events), friends, inputs.timed)[0]


def _with_encoder_folders(config: Config, specs: Mapping[str, FeatureSpec]) -> dict[str, FeatureSpec]:
    """A sentence encoder may be a folder beside the config, which the experiments would not find."""
    folders = {name: config.resolve(getattr(spec, "encoder", NO_ENCODER)) for name, spec in specs.items()}
    return {
        name: spec.model_copy(update={"encoder": folders[name]}) if Path(folders[name]).is_dir() else spec
        for name, spec in specs.items()
    }


def _named(values: pd.Series) -> dict[str, float]:
    return {"/".join(map(str, key)): value for key, value in values.items()}
