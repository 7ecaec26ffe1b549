import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from stereostore import activity
from stereostore.activity import EventIndex
from stereostore.data import Events
from stereostore.data.splits import DAY

EVENTS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(0, 40).map(lambda day: day * DAY)))


@given(EVENTS, st.integers(-1, 4), st.integers(0, 41))
def test_features_equal_a_plain_count_of_the_earlier_events(events, entity, day):
    entities, others, times = np.array(events, int).reshape(-1, 3).T
    now = float(day * DAY)
    found = EventIndex(entities, others, times.astype(float)).counts(np.array([entity]), np.array([now]))
    earlier = (entities == entity) & (times < now)
    ages = (now - times[earlier]) / DAY
    expected = {
        "events": len(ages),
        "distinct": len(set(others[earlier])),
        "events_1h": 0,
        **{f"events_{days}d": (ages <= days).sum() for days in (1, 7, 30)},
        "days_since_first": max(ages, default=np.nan),
        "days_since_last": min(ages, default=np.nan),
        "trend": np.log2(((ages <= 7).sum() + 1) / (((ages > 7) & (ages <= 14)).sum() + 1)),
    }
    assert {name: values[0] for name, values in found.items()} == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("timed", [True, False])
def test_the_nights_tables(timed):
    items = np.array([0, 0, 1, 1, *[0] * 10, *[1] * activity.TASTE_EVENTS])
    history = Events.in_order(np.array([0, 4, 4, len(items)]), items, {"time": pa.array(range(len(items)))}, 3)
    stereotypes = sp.csr_array(np.array([[1, 0, 1], [0, 0, 1], [0, 1, 0]], np.float32))
    users = activity.user_activity(history, pa.array(["a", "b", "c"]), stereotypes, DAY, timed).to_pydict()
    assert (users["events"], users["distinct"]) == ([4, 0, 60], [2, 0, 2])
    assert users["taste_indices"] == [[0, 2], [], [2]]
    assert np.concatenate(users["taste_values"]) == pytest.approx([0.5, 1, 1], abs=1e-5)
    assert users["days_since_first"] == ([1, None, pytest.approx(1 - 4 / DAY)] if timed else [None] * 3)
    found = activity.item_activity(history, pa.array([7, 8, 9]), DAY, timed).to_pydict()
    assert (found["item_id"], found["events"], found["distinct"]) == ([7, 8, 9], [12, 52, 0], [2, 2, 0])
    assert found["events_1d"] == ([12, 52, 0] if timed else [None] * 3)
