"""Each stage beside its peer, in one warm Spark session."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mllib
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from mllib import Race
from pyspark.sql import SparkSession
from warp import lightfm

import stereostore
from stereostore.config import load_config
from stereostore.pipeline.starting import write_shop
from stereostore.spark.session import session


def refresh(spark: SparkSession, scale: float) -> Race:
    """Whole `run` commands on an item table. The full write is a `promote`, so neither side fits a definition."""
    scratch, random = tempfile.TemporaryDirectory(), np.random.default_rng(0)
    folder = Path(scratch.name)
    loaded = load_config(write_shop(folder, items=int(2_000_000 * scale), users=1, interactions=1))
    config = loaded.model_copy(update={"users": None, "interactions": None})
    definition = stereostore.refit(config, spark=spark).definition_id
    shutil.copytree(folder / "store", folder / "empty")
    stereostore.promote(config, spark=spark)
    items = pq.read_table(folder / "items.parquet")
    price = items["price"].to_numpy() * np.where(random.random(len(items)) < 0.0125, 2, 1)  # a fifth have no price
    edited = items.set_column(items.column_names.index("price"), "price", pa.array(price, from_pandas=True))
    pq.write_table(edited, folder / "items.parquet", row_group_size=250_000)

    def on_a_copy(name: str, command: Callable[..., Any]) -> Any:
        store = Path(tempfile.mkdtemp(dir=scratch.name))
        shutil.copytree(folder / name, store, dirs_exist_ok=True, ignore=shutil.ignore_patterns("mlartifacts"))
        command(config.model_copy(update={"store": str(store)}), spark=spark)
        return store

    def agree(*stores: Path) -> str:
        ours, whole = (stereostore.Reader(store).coordinates("item", vector="both") for store in stores)
        assert (ours.ids, ours.definition_id, (ours.values != whole.values).nnz) == (whole.ids, definition, 0)
        return "equal coordinates"

    return Race(lambda: on_a_copy("store", stereostore.run), lambda: on_a_copy("empty", stereostore.promote), agree)


STAGES = {
    "discovery": (mllib.discovery, 8),
    "linear": (mllib.linear, 10),
    "xgboost": (mllib.boosted, 8),
    "top": (mllib.top, 5),
    "lightfm": (lightfm, 3),
    "refresh": (refresh, 3),
}


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", default=list(STAGES), help=", ".join(STAGES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="a share of the full sizes")
    parser.add_argument("--blas", help="the path of a native BLAS library for MLlib")
    options = parser.parse_args()
    native = {"spark.driver.defaultJavaOptions": f"-Ddev.ludovic.netlib.blas.nativeLibPath={options.blas}"}
    spark = session(native if options.blas else {}, small=False)
    print("MLlib's BLAS:", spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName())
    for name in options.stages:
        build, target = STAGES[name]
        warming = build(spark, options.scale / 50)
        warming.ours(), warming.peer()
        race, times = build(spark, options.scale), []
        for _ in range(options.repeats):
            (ours, result), (peer, other) = timed(race.ours), timed(race.peer)
            times.append((ours, peer, peer / ours))
        (ours, peer, ratio), ratios = np.median(times, 0), np.array(times)[:, 2]
        spread = f"{ratio:.1f}x ({ratios.min():.1f} to {ratios.max():.1f}; target {target}x)"
        print(f"{name:10} ours {ours:.1f} s, peer {peer:.1f} s: {spread}; {race.agree(result, other)}", flush=True)
        spark.catalog.clearCache()


if __name__ == "__main__":
    main()
