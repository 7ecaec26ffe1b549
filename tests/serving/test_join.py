import numpy as np
import pandas as pd
import pytest

import stereostore
from stereostore import InputError, Reader


@pytest.fixture(scope="module")
def log(restocked):
    log = restocked.source("interactions")
    return log.assign(at=pd.to_datetime(log.timestamp, unit="s"))


@pytest.mark.parametrize("earliest", [False, True])
def test_a_pandas_frame_gets_what_was_known_then(restocked, earliest):
    days = pd.to_datetime(["2024-06-01", "2025-01-01", "2025-01-07", "2025-01-08", None])
    ids = ["item-9", "arrival", "nothing", None]
    rows = pd.DataFrame([(item, day) for item in ids for day in days], [7] * 20, ["sku", "day"])
    found = stereostore.join_as_of(restocked.config, rows, "item", time="day", key="sku", earliest=earliest)
    first, second = restocked.first.release_id, restocked.second.release_id
    expected = [first, first, first, second, None, second, second, second, second, None]
    if not earliest:
        expected[0], expected[5:8] = None, [None] * 3
    assert found.item_release_id.tolist() == expected + [None] * 10
    assert found[rows.columns].equals(rows)
    assert found.item_indices.iloc[2].tolist() != found.item_indices.iloc[3].tolist()


@pytest.mark.parametrize("entity", ["item", "user"])
def test_activity_counts_only_earlier_events_and_ends_at_the_published_table(restocked, log, entity):
    key, options = f"{entity}_id", {"time": "at", "activity": True, "earliest": True}
    found = stereostore.join_as_of(restocked.config, log, entity, **options)
    assert found[f"{entity}_events"].tolist() == (log.groupby(key)["at"].rank(method="min") - 1).tolist()
    table = Reader(restocked.store).table(f"{entity}_activity").drop(columns="title", errors="ignore")
    then = stereostore.join_as_of(restocked.config, table[[key]].assign(at=restocked.first.date), entity, **options)
    for name in table.columns.drop(key):
        ours, published = (np.hstack(column.tolist()) for column in (then[f"{entity}_{name}"], table[name]))
        np.testing.assert_allclose(ours, published, rtol=1e-5, err_msg=name)


def test_a_spark_frame_gets_the_same_and_ml_vectors(restocked, log, spark):
    rows = pd.concat([log[:40], log[:2], log[:1].assign(user_id="nobody"), log[:1]], ignore_index=True)
    rows.loc[43, "at"] = pd.NaT
    rows = rows[["user_id"]].assign(at=pd.to_datetime(rows["at"], utc=True), row=rows.index)
    options = {"time": "at", "activity": True, "earliest": True}
    expected = stereostore.join_as_of(restocked.config, rows, "user", **options)
    joined = stereostore.join_as_of(restocked.config, spark.createDataFrame(rows), "user", ml_vectors=True, **options)
    found = pd.DataFrame(sorted(joined.collect(), key=lambda row: row.row), columns=joined.columns)
    for name in "user_release_id", "user_events_30d", "user_days_since_last":
        pd.testing.assert_series_equal(found[name], expected[name])
    reader = Reader(restocked.store)
    stored = reader.coordinates("user", rows.user_id[:42]).values.toarray()
    assert np.array_equal([vector.toArray() for vector in found.user_features[:42]], stored)
    assert found.user_features[42:].isna().all()
    tastes = stereostore.to_csr(
        expected.user_taste_indices, expected.user_taste_values, len(reader.definition.item.names())
    )
    assert np.array_equal([vector.toArray() for vector in found.user_taste_features[:42]], tastes[:42].toarray())
    assert tastes[:42].nnz > tastes[42:].nnz == 0
    with pytest.raises(InputError, match="must lie below 2"):
        stereostore.to_csr(expected.user_indices, expected.user_values, 2)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log, {"time": "timestamp"}, "must hold a timestamp or date, not int64"),
        (lambda log: log, {"time": "when"}, "need one column 'when'"),
        (lambda log: log, {"time": "at", "ml_vectors": True}, "for Spark frames"),
        (lambda log: log.assign(item_indices=1), {"time": "at"}, "already have item_indices"),
        (lambda log: log.to_dict(), {"time": "at"}, "a pandas or a Spark frame, not a dict"),
    ],
)
def test_bad_rows_are_named(restocked, log, change, options, message):
    with pytest.raises(InputError, match=message):
        stereostore.join_as_of(restocked.config, change(log), "item", **options)
