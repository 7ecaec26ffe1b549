"""One row for each item or user that any table knows."""

from collections.abc import Iterable
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from stereostore.config.features import FeatureSpec
from stereostore.config.sources import Entities, ItemSource
from stereostore.sources.audit import ANY, Aggregation, Audit, Check
from stereostore.sources.ids import IdColumn, Ids
from stereostore.sources.metadata import read_metadata
from stereostore.sources.sql import grouped, literal
from stereostore.spark.session import Cluster

MAX_LINKS = 1_000_000
"""A user's history is one row of a table, which a worker must hold whole."""

_ITEM_MERGES = {"available": "bool_and", "variant": "max", "listed_at": "min", "display": "max"}


class EntityTable:
    """The items or the users. The methods answer after the audit has run.

    Only ids are shuffled to find the repeated and the unlisted ones, since merging whole rows costs far more.
    """

    def __init__(
        self,
        cluster: Cluster,
        audit: Audit,
        ids: Ids,
        source: Entities | None,
        specs: dict[str, FeatureSpec],
        tables: list[IdColumn],
        mentions: list[DataFrame],
    ) -> None:
        """`tables` has the id column of the source and then of each join; `mentions` has the ids in other tables."""
        self.cluster, self.audit, self.source = cluster, audit, source
        self.entity, self.key = ids.entity, f"{ids.entity}s"
        self.features = {f"f{index}": feature for index, feature in enumerate(specs.items())}
        self.joined = [set(join.features) for join in source.joins] if source else []
        shares = [set(specs).difference(*self.joined), *self.joined]
        self.parts = [
            read_metadata(ids, table, {column: item for column, item in self.features.items() if item[0] in names})
            for table, names in zip(tables, shares, strict=False)
        ]
        keys = [part.select("id") for part in self.parts] + [part.toDF("id") for part in mentions]
        marked = _stacked(
            part.selectExpr("id", f"{1 << index}L AS tables", f"{int(index < len(tables))} AS copies")
            for index, part in enumerate(keys)
        )
        sums = {"tables": "bit_or(tables)", "copies": "sum(copies)", "mentions": "count(*)"}
        self.index = cluster.keep(grouped(marked, ["id"], sums))
        unlisted = Check("copies = 0", f"<{self.key}> with no metadata row, kept because another table has the id")
        crowded = Check(
            f"mentions - copies > {MAX_LINKS}",
            f"<users> with over {MAX_LINKS:,} events and friends, which is the limit",
            "Leave out robots and shared ids with `interactions.where` or `friends.where`.",
            ANY,
        )
        checks = ([unlisted] if source else []) + ([crowded] if self.entity == "user" else [])
        counts = {"listed": "copies > 0", "repeated": "copies > 1", "joined": "copies > 0 AND mentions > copies"}
        self.tally = audit.tally(self.key, self.index, checks, **{n: f"count_if({sql})" for n, sql in counts.items()})
        self.groups = self._variant_groups() if getattr(source, "variant_of", None) else None
        if len(keys) > 1:
            ids.check_spellings(audit, self.index.where(f"tables != {2 ** len(keys) - 1}"))

    def listed(self) -> int:
        return self.tally.results["listed"]

    def none_joins(self) -> bool:
        """Whether both this table and the others have ids, and share none."""
        counts = self.tally.results
        return 0 < counts["listed"] < counts["rows"] and not counts["joined"]

    def frame(self) -> DataFrame:
        """The frame that `Inputs` describes. If it merges rows, the audit has more to count."""
        counts = self.tally.results
        parts = [self._merged() if counts["repeated"] else _stacked(self.parts)] if self.parts else []
        if self.groups and 2 * self.groups.results["parents"] > self.groups.results["rows"]:
            parents = self.groups.frame.where("is_parent").selectExpr("key AS parent")
            joined = parts[0].join(parents, sf.expr("string(id) = parent"), "left")
            parts = [joined.withColumn("variant", sf.coalesce("variant", "parent")).drop("parent")]
        parts = [part.selectExpr("*", "true AS listed") for part in parts]
        if not parts or counts["rows"] > counts["listed"]:
            parts.append(self.index.where("copies = 0").selectExpr("id", "false AS listed"))
        columns = [f"id AS {self.entity}_id", "listed"]
        if isinstance(self.source, ItemSource):
            # An item outside the table may be one that `where` took out, and nothing says that it is available.
            columns += [
                f"coalesce(available, {not (self.source.available or self.source.where)}) AS available",
                "variant",
                "listed_at",
            ]
            if names := ", ".join(map(literal, dict.fromkeys(self.source.display))):
                columns.append(f"map_from_arrays(array({names}), display) AS display")
        return _stacked(parts).selectExpr(*columns, *self.features)

    def _variant_groups(self) -> Aggregation:
        """Counts the groups that are named after an item with no group, as WooCommerce names a variation's parent.

        If most are, each such item belongs to its group. If few are, their numbers only happen to be the same.
        """
        keys = self.parts[0].selectExpr("coalesce(variant, string(id)) AS key", "variant IS NULL AS alone")
        groups = grouped(keys, ["key"], {"is_parent": "bool_or(alone)", "unnamed": "bool_and(alone)"})
        return self.audit.tally(self.key, groups.where("NOT unnamed"), [], parents="count_if(is_parent)")

    def _merged(self) -> DataFrame:
        rows = _stacked(part.selectExpr("*", f"{index == 0} AS main") for index, part in enumerate(self.parts))
        repeated = self.index.where("copies > 1").select("id")
        columns = {name: f"{merge}({name})" for name, merge in _ITEM_MERGES.items() if name in rows.columns}
        facts = {"copies": "count_if(main)"}
        checks = [Check("copies > 1", "<ids> with several rows, merged")]
        for column, (name, spec) in self.features.items():
            united = f"if(count({column}) > 0, sort_array(array_distinct(flatten(collect_list({column})))), null)"
            columns[column] = united if spec.type == "labels" else f"max({column})"
            if spec.type != "labels" or not any(name in names for names in self.joined):
                digest = f"if({column} IS NULL, null, xxhash64({column}))"
                facts[f"{column}_differs"] = f"min({digest}) != max({digest})"
                rule = "their labels are united" if spec.type == "labels" else "the greatest value is taken"
                checks.append(Check(f"{column}_differs", f"<ids> with rows that disagree on {name!r}: {rule}"))
        merged = self.cluster.keep(grouped(rows.join(repeated, "id", "left_semi"), ["id"], columns | facts))
        self.audit.tally(self.key, merged, checks)
        single = rows.join(repeated, "id", "left_anti")
        return self.cluster.keep(_stacked(part.select("id", *columns) for part in (single, merged)))


def _stacked(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)
