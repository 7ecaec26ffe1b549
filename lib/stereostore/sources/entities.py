"""One row for each item or user that any table knows."""

from functools import reduce

from pyspark.sql import DataFrame

from stereostore.config.features import FeatureSpec, TextSpec
from stereostore.config.sources import Entities, Items
from stereostore.sources.audit import Audit, Check, Tally, grouped
from stereostore.sources.ids import IdColumn, Ids
from stereostore.sources.metadata import Features, read_metadata
from stereostore.spark.session import Cluster


def read_entities(
    cluster: Cluster,
    audit: Audit,
    ids: Ids,
    source: Entities | None,
    specs: dict[str, FeatureSpec],
    tables: list[IdColumn],
    mentions: list[DataFrame],
) -> tuple[DataFrame, Tally]:
    """The entities, and a tally whose `listed` counts those with metadata.

    `tables` has the id column of the source and then of each join; `mentions` has the ids in each other table.
    """
    key = f"{ids.entity}s"
    features = {f"f{index}": feature for index, feature in enumerate(specs.items())}
    joined = [set(join.features) for join in source.joins] if source else []
    shares = [set(specs).difference(*joined), *joined]
    parts = [
        read_metadata(ids, table, {column: feature for column, feature in features.items() if feature[0] in names})
        for table, names in zip(tables, shares, strict=False)
    ]
    parts = [part.selectExpr("*", f"{int(index == 0)} AS main", "true AS listed") for index, part in enumerate(parts)]
    parts += [part.toDF("id").distinct().selectExpr("id", "0 AS main", "false AS listed") for part in mentions]
    rows = reduce(
        lambda left, right: left.unionByName(right, allowMissingColumns=True),
        (part.selectExpr("*", f"{1 << index}L AS tables") for index, part in enumerate(parts)),
    )
    columns = {"listed": "bool_or(listed)"}
    if isinstance(source, Items):
        # An item outside the table may be one that `where` took out, and nothing says that it is available.
        unlisted = not (source.available or source.where)
        columns |= {"available": f"coalesce(bool_and(available), {unlisted})", "variant": "max(variant)"}
    columns |= {column: _merged(column, spec) for column, (_, spec) in features.items()}
    facts = {"copies": "sum(main)", "tables": "bit_or(tables)"}
    checks = [Check("copies > 1", "<ids> with several rows, merged")]
    if source:
        checks.append(Check("NOT listed", f"<{key}> with no metadata row, kept because another table has the id"))
    for column, (name, spec) in features.items():
        checks.append(Check(f"listed AND {column} IS NULL", f"{name!r} is missing for <{key}>"))
        if name in shares[0] or spec.type != "labels":
            digest = f"if({column} IS NULL, null, xxhash64({column}))"
            facts[f"{column}_differs"] = f"min({digest}) != max({digest})"
            rule = "their labels are united" if spec.type == "labels" else "the greatest value is taken"
            checks.append(Check(f"{column}_differs", f"<ids> with rows that disagree on {name!r}: {rule}"))
    merged = cluster.keep(grouped(rows, ["id"], columns | facts))
    tally = audit.tally(key, merged, checks, listed="count_if(listed)")
    if len(parts) > 1:
        ids.check_spellings(audit, merged)
    _check_letter_case(audit, key, merged, features)
    return merged.selectExpr(f"id AS {ids.entity}_id", *columns), tally


def _merged(column: str, spec: FeatureSpec) -> str:
    if spec.type != "labels":
        return f"max({column})"
    return f"if(count({column}) > 0, sort_array(array_distinct(flatten(collect_list({column})))), null)"


def _check_letter_case(audit: Audit, key: str, entities: DataFrame, features: Features) -> None:
    texts = {
        column: name
        for column, (name, spec) in features.items()
        if isinstance(spec, TextSpec) and spec.lowercase is None
    }
    if not texts:
        return
    lists = (column if features[column][1].type == "labels" else f"array({column})" for column in texts)
    words = entities.selectExpr(f"posexplode(array({', '.join(lists)})) AS (feature, words)")
    words = words.selectExpr("feature", "explode(words) AS word").selectExpr("*", "lower(word) AS folded")
    checks = [
        Check(
            f"feature = {index} AND varies",
            f"{name!r} has <values> in more than one letter case, kept apart; "
            f"`{key}.features.{name}.lowercase: true` joins them",
        )
        for index, name in enumerate(texts.values())
    ]
    audit.tally(key, grouped(words, ["feature", "folded"], {"varies": "min(hash(word)) != max(hash(word))"}), checks)
