import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereostore.serving.lookup import KeyedTable


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """Two files of several row groups, of which the first lacks a column, and an empty one."""
    folder, ids = tmp_path_factory.mktemp("keyed"), [(number * 37) % 100 for number in range(100)]
    rows = pa.table({"id": ids, "lists": [[one] * (one % 3) for one in ids], "late": [str(one) for one in ids]})
    for name, part in ("a", rows[:60].drop_columns("late")), ("b", rows[:0]), ("c", rows[60:]):
        pq.write_table(part, folder / f"{name}.parquet", row_group_size=7)
    dataset = ds.dataset(folder, rows.schema)
    return KeyedTable(dataset, "id"), dataset.to_table()


@given(st.lists(st.integers(-5, 105)))
def test_point_reads_equal_a_scan(keyed, ids):
    table, whole = keyed
    wanted = pa.array(ids, pa.int64())
    expected = whole.filter(ds.field("id").isin(wanted)).sort_by("id")
    assert table.rows(wanted, whole.column_names).sort_by("id") == expected
