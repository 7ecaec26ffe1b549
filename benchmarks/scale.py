"""The whole default job on 2M items, 5M users and 10M interactions, with its memory and the time of each step.

One item has a tenth of the interactions, one user has up to 100,000, and one item has 5,000 labels. The folder keeps
the inputs for the next run with the same options, and the store for reader.py and commands.py. For a cap on memory,
start it under `systemd-run --scope -p MemoryMax=16G -p MemorySwapMax=0`.
"""

import argparse
import json
import re
import shutil
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from measure import Run, stereostore

from stereostore import synthetic
from stereostore.pipeline.starting import write_tables

TITLE_WORDS, VOCABULARY = 8, 100_000
FRIENDSHIPS = 5
"""For each user, who so has twice as many friends on average."""


def generate(folder: Path, share: float, titles: bool, friends: bool) -> None:
    tables, random = synthetic.catalogue(*(int(size * share) for size in (2e6, 5e6, 1e7))), np.random.default_rng(0)
    items, log = tables["items"], tables["interactions"]
    rows = np.arange(len(log))
    log = log.set_column(0, "user_id", pc.if_else(rows < len(log) // 100, "user-0", log["user_id"]))
    tables["interactions"] = log.set_column(1, "item_id", pc.if_else(rows % 10 == 0, "item-0", log["item_id"]))
    if titles:  # the item's activities, and words by Zipf's law
        words = pa.array(["".join(letters) for letters in random.choice(list("bdegiklmnoprtu"), (VOCABULARY, 7))])
        parts = [words.take((VOCABULARY ** random.random(len(items))).astype(int) - 1) for _ in range(TITLE_WORDS)]
        items = items.append_column(
            "title", pc.binary_join_element_wise(pc.binary_join(items["activities"], " "), *parts, " ")
        )
    tags = [pa.array([[f"tag-{n}" for n in range(5000)]], items["tags"].type), *items["tags"][1:].chunks]
    tables["items"] = items.set_column(items.column_names.index("tags"), "tags", pa.chunked_array(tags))
    if friends:  # a few users have very many
        ids = tables["users"]["user_id"]
        ends = (len(ids) * random.random((2, FRIENDSHIPS * len(ids))) ** [[1], [2]]).astype(int)
        tables["friends"] = pa.table({"user_id": ids.take(ends[0]), "friend_id": ids.take(ends[1])})
    write_tables(folder, tables)


def step_times(run: Run) -> Counter:
    """From the command's lines of progress. The numbered repeats of a step are added up."""
    found = ((second, re.match(r"\[ *\d+ s\] (\S.*?)(, \d+ of \d+)?$", text)) for second, text in run.lines)
    starts = [(0, "Starting"), *((second, match[1]) for second, match in found if match), (run.seconds, "")]
    times: Counter = Counter()
    for (start, step), (end, _) in pairwise(starts):
        times[step] += end - start
    return times


def seconds_in_spark(event_log: Path) -> tuple[float, float]:
    """The time for which some Spark job ran, and for which one of the model's did."""
    spans: dict[int, list] = {}
    with event_log.open(encoding="utf-8") as lines:
        for event in (json.loads(line) for line in lines if line.startswith('{"Event":"SparkListenerJob')):
            if "Submission Time" in event:
                own = event["Properties"].get("spark.job.description", "").startswith("Fitting and scoring")
                spans[event["Job ID"]] = [event["Submission Time"], event["Submission Time"], own]
            else:
                spans[event["Job ID"]][1] = event["Completion Time"]
    totals, reached = [0, 0], 0
    for start, end, own in sorted(spans.values()):
        totals[0] += max(end - max(start, reached), 0)
        totals[1] += end - start if own else 0
        reached = max(reached, end)
    return totals[0] / 1000, totals[1] / 1000


def main(folder: Path, master: str | None, memory_gb: float | None, **inputs: float) -> None:
    record, events, config = folder / "inputs.json", folder / "spark-events", folder / "config.yml"
    if any(folder.glob("*")) and not record.exists():
        sys.exit(f"{folder} holds other files. Give the benchmark a folder of its own.")
    for old in folder / "store", events:
        shutil.rmtree(old, ignore_errors=True)
    events.mkdir(parents=True)
    if not record.exists() or json.loads(record.read_text()) != inputs:
        record.write_text("{}")
        with ProcessPoolExecutor(1) as pool:  # so that its memory is free again when the job starts
            pool.submit(generate, folder, **inputs).result()
        record.write_text(json.dumps(inputs))
    logged = {"enabled": "true", "dir": events.as_uri(), "compress": "false", "rolling.enabled": "false"}
    keys = yaml.safe_load(config.read_bytes())
    keys["spark"] = {f"spark.eventLog.{key}": value for key, value in logged.items()}
    keys["spark"] |= {"spark.master": master} if master else {}
    (folder / "measured.yml").write_text(yaml.safe_dump(keys | ({"memory_gb": memory_gb} if memory_gb else {})))

    run = stereostore("run", folder / "measured.yml", echo=True)
    for step, seconds in step_times(run).items():
        print(f"{seconds:7.1f} s  {step}")
    print(f"{run}, of the driver's Python {run.python_peak_gb:.1f} GB")
    spark, model = seconds_in_spark(next(events.glob("[!.]*")))
    print(f"Spark jobs ran for {spark:.0f} s, the model's for {model:.0f} s.", end=" ")
    print(f"The driver worked alone for {1 - spark / run.seconds:.0%} of the time.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--share", type=float, default=1.0, help="of that size")
    parser.add_argument("--titles", action="store_true", help="give each item a title, read as words alone")
    parser.add_argument("--friends", action="store_true", help=f"add {FRIENDSHIPS} friendships for each user")
    parser.add_argument("--master", help="a cluster whose workers see the folder; their memory is not counted")
    parser.add_argument("--memory-gb", type=float, help="a small value sends the folds to the cluster too")
    main(**vars(parser.parse_args()))
