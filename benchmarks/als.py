"""The nightly job that a Spark team would write with MLlib: python benchmarks/als.py LOG USER ITEM RANK OUT

It reads a Parquet log with those two id columns, and writes ten unseen items for each user of the log as Parquet.
"""

import sys

from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as sf

from stereostore.spark import local

LENGTH, CANDIDATES = 10, 50
"""MLlib cannot leave out what a user has had, so the pipeline asks for more items than it keeps."""


def numbered(log: DataFrame, column: str) -> DataFrame:
    """ALS takes only 32-bit ids."""
    ids = log.select(f"{column}_id").distinct()
    return ids.withColumn(column, sf.row_number().over(Window.orderBy(f"{column}_id"))).cache()


def main(source: str, user: str, item: str, rank: str, out: str) -> None:
    spark = SparkSession.builder.config(map=local.settings(small=False)).getOrCreate()
    log = spark.read.parquet(source).select(sf.col(user).alias("user_id"), sf.col(item).alias("item_id"))
    users, items = numbered(log, "user"), numbered(log, "item")
    counts = log.join(users, "user_id").join(items, "item_id").groupBy("user", "item").count().cache()
    blocks = spark.sparkContext.defaultParallelism
    als = ALS(rank=int(rank), implicitPrefs=True, ratingCol="count", numUserBlocks=blocks, numItemBlocks=blocks, seed=0)
    offers = als.fit(counts).recommendForAllUsers(CANDIDATES)
    had = counts.groupBy("user").agg(sf.collect_list("item").alias("had"))
    best = sf.slice(sf.array_except("recommendations.item", "had"), 1, LENGTH)
    lists = offers.join(had, "user").select("user", sf.posexplode(best).alias("place", "item"))
    named = lists.join(users, "user").join(items, "item")
    named.select("user_id", (sf.col("place") + 1).alias("rank"), "item_id").write.parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
