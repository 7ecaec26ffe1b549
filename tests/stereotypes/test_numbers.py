import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gaussian_kde

from stereostore.config.features import NumberSpec
from stereostore.stereotypes import Definition, density, discover

RANDOM = np.random.default_rng(0)


def table(values):
    return pa.table({"x": pa.array(values, pa.float64())})


def fitted(values):
    return discover({"x": NumberSpec()}, table(values))


def test_the_binned_density_equals_scipys():
    values = np.sort(np.concatenate([RANDOM.normal(0, 1, 700), RANDOM.normal(6, 0.5, 300)]))
    curve = density.kde(values, np.ones(1000), 0.3)
    np.testing.assert_allclose(curve.heights, gaussian_kde(values, 0.3 / values.std(ddof=1))(curve.grid), atol=2e-4)


def test_persistence_orders_the_peaks_of_the_papers_figure():
    heights = np.array([0, 10, 8.5, 9, 1, 6, 1.5, 4, 0])
    peaks, lives = density.persistence(heights)
    assert [{1: "A", 3: "B", 5: "C", 7: "D"}[peak] for peak in peaks] == ["A", "C", "D", "B"]
    assert lives.tolist() == [10, 5, 2.5, 0.5]


def test_planted_modes_are_recovered_and_a_small_one_is_dropped():
    values = np.concatenate(
        [RANDOM.normal(mean, 1, size) for mean, size in [(100, 5000), (110, 3000), (120, 1700), (130, 300)]]
    )
    encoder = fitted(values)
    number, modes = encoder.features["x"], encoder.evidence["x"].modes
    assert (number.kind, number.log) == ("I", False)
    assert number.edges == pytest.approx([105, 115], abs=1.5)
    assert [mode.mode for mode in modes] == pytest.approx([100, 110, 120, 130], abs=0.7)
    assert [mode.significant for mode in modes] == [True, True, True, False]


def test_orders_of_magnitude_go_on_a_log_scale():
    number = fitted(np.exp(np.concatenate([RANDOM.normal(9, 0.5, 2000), RANDOM.normal(17, 0.5, 2000)]))).features["x"]
    assert (number.kind, number.log, len(number.edges)) == ("I", True, 1)
    assert 11 < np.log(number.edges[0]) < 15


@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential", "lognormal"])
@pytest.mark.parametrize("size", [200, 100_000])
def test_one_mode_or_none_gives_quartiles(draw, size):
    values = getattr(np.random.default_rng(1), draw)(size=size)
    number = fitted(values).features["x"]
    assert number.kind == "II"
    assert [np.mean(values < edge) for edge in number.edges] == pytest.approx([0.25, 0.5, 0.75], abs=0.01)


@pytest.mark.parametrize(
    ("values", "populations"),
    [
        ([7] * 50, [50, 0]),
        ([7] * 999 + [8], [999, 1, 0]),
        ([None] * 5, [0, 5]),
        ([0, 1] * 50, [50, 50, 0]),
        ([-0.0, 0.0, np.nan, np.inf, -np.inf], [2, 3]),
        ([0] * 900 + list(range(1, 101)), [900, 100, 0]),
        ([*range(399), 1e300], [100, 100, 100, 100, 0]),
        ([1e12 + step / 100 for step in range(400)], [100, 100, 100, 100, 0]),
    ],
)
def test_awkward_numbers_get_sensible_intervals_with_missing_apart(values, populations):
    assert fitted(values).encode(table(values)).stereotypes.sum(0).tolist() == populations


@given(
    st.lists(st.one_of(st.none(), st.floats(), st.sampled_from([0, 1, 1e-320, 1e308])), max_size=30), st.integers(1, 50)
)
def test_any_numbers_give_rising_edges_and_one_coordinate_a_row(values, copies):
    encoder = fitted(values * copies)
    edges, found = encoder.features["x"].edges, encoder.encode(table(values))
    assert edges == sorted(set(edges))
    assert (found.stereotypes.sum(1) == 1).all()
    assert np.isfinite(found.raw.data).all()
    assert Definition.from_json(Definition(encoder, encoder).json).item == encoder


def test_a_number_out_of_range_takes_an_open_end_and_is_flagged():
    (block,) = fitted(range(100)).blocks(table([-5, 50, 1e9]))
    assert block.stereotypes.columns.tolist() == [0, 2, 3]
    assert block.unknown.tolist() == [True, False, True]
