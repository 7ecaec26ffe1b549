"""One row a user with all that the model reads, and the part of it that training takes to the driver."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from stereostore.data import MAX_FRIEND_ITEMS, MAX_FRIENDS, Users, hash_ids
from stereostore.stereotypes import Definition, rows
from stereostore.stereotypes.rows import FEATURE_COLUMNS
from stereostore.store.rows import Shelf


def user_state(
    coordinates: DataFrame, interactions: DataFrame, friends: DataFrame | None, liked_from: float | None
) -> DataFrame:
    """Coordinates, the history in order, friends, and under `shared` the items that the user's friends go by."""
    event = sf.struct("time", sf.xxhash64("user_id", "item_id").alias("tie"), "item_id", "rating", "weight")
    events = sf.col("events")
    liked = events
    if liked_from is not None:
        liked = sf.filter(events, lambda one: sf.coalesce(one.rating >= liked_from, sf.lit(True)))
    shared = sf.slice(sf.reverse(liked.item_id), 1, 0 if friends is None else MAX_FRIEND_ITEMS)
    histories = interactions.groupBy("user_id").agg(sf.sort_array(sf.collect_list(event)).alias("events"))
    lists = {"items": "item_id", "ratings": "rating", "weights": "weight", "times": "time"}
    histories = histories.select(
        "user_id", *(events[f].alias(name) for name, f in lists.items()), shared.alias("shared")
    )
    state = coordinates.select("user_id", *FEATURE_COLUMNS).join(histories, "user_id", "full")
    if friends is None:
        return state.withColumn("friends", sf.slice(sf.array("user_id"), 1, 0))
    drawn = sf.sort_array(sf.collect_list(sf.struct(sf.xxhash64("user_id", "friend_id"), "friend_id")))
    edges = friends.groupBy("user_id").agg(sf.slice(drawn.friend_id, 1, MAX_FRIENDS).alias("friends"))
    return state.join(edges, "user_id", "left")


def with_circles(users: DataFrame, state: DataFrame, social: bool) -> DataFrame:
    """Some rows of the state, each with what its friends have shared."""
    plain = users.drop("friends", "shared")
    if not social:
        return plain
    shared = state.select(sf.col("user_id").alias("friend_id"), sf.col("shared").alias("items"))
    links = users.select("user_id", sf.explode("friends").alias("friend_id")).join(shared, "friend_id", "inner")
    circles = links.groupBy("user_id").agg(sf.collect_list(sf.struct("friend_id", "items")).alias("circle"))
    return plain.join(circles, "user_id", "left")


def in_sample(column: str, share: float) -> Column:
    """This share of the ids, chosen by a hash, and so much the same ones every night."""
    return sf.pmod(sf.xxhash64(column), sf.lit(2**30)) < share * 2**30


def collect_shelf(definition: Definition, coordinates: DataFrame, interactions: DataFrame) -> Shelf:
    """The whole catalogue. An item that has only interactions left is in it, but not available."""
    counts = interactions.groupBy("item_id").count()
    items = coordinates.select("item_id", *FEATURE_COLUMNS, "available", "variant").join(counts, "item_id", "full")
    return Shelf.of(definition.item, items.fillna({"count": 0, "available": False}).toArrow())


def collect_users(definition: Definition, shelf: Shelf, state: DataFrame, share: float, social: bool) -> Users:
    table = with_circles(state.where(in_sample("user_id", share)), state, social).toArrow()
    table = table.take(np.argsort(hash_ids(table["user_id"])))
    return shelf.users(rows.features(definition.user, table), table)
