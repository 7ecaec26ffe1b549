import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import public
from stereostore import synthetic
from stereostore.config.features import CategorySpec, LabelsSpec
from stereostore.stereotypes import discover, grouping


def fitted(rows, **options):
    return discover({"tags": LabelsSpec(**options)}, table(rows))


def table(rows):
    return pa.table({"tags": pa.array(rows, pa.list_(pa.string()))})


def groups(encoder):
    return {frozenset(labels) for labels in encoder.describe()["labels"].to_pylist()}


def random_flags(seed):
    random = np.random.default_rng(seed)
    flags = random.random((60, random.integers(2, 14))) < 0.4
    flags[:2] = [[True], [False]]
    return flags


@given(st.integers(0, 10**6), st.integers(1, 59))
def test_correlations_of_two_partitions_equal_numpy(seed, split):
    flags = random_flags(seed)
    labels, numbers = list(map(str, range(flags.shape[1]))), sp.csr_array(flags.astype(np.int32))
    first = grouping.Cooccurrence.of(labels, numbers[:split])
    second = grouping.Cooccurrence.of(labels[::-1], numbers[split:, ::-1])
    np.testing.assert_allclose((first + second).correlation(), np.corrcoef(flags.T), atol=1e-12)


@given(st.integers(0, 10**6), st.booleans())
def test_the_cut_is_the_last_local_minimum_of_the_iteration_ratio(seed, absolute):
    flags = random_flags(seed)
    tree = grouping.ward(np.corrcoef(flags.T), absolute)
    ratios = []
    for merges in range(1, len(tree) + 1):
        sizes = [len(group) for group in grouping.groups(tree, merges, flags.shape[1]) if len(group) > 1]
        ratios.append(np.mean(sizes) / len(sizes))
    minima = [step + 1 for step in range(1, len(ratios) - 1) if ratios[step - 1] > ratios[step] < ratios[step + 1]]
    assert grouping.cut(tree) == max(minima, default=0)


def test_planted_groups_are_recovered():
    items = synthetic.catalogue(items=3000, users=1, interactions=1)["items"]
    assert groups(discover({"activities": LabelsSpec()}, items)) >= set(map(frozenset, synthetic.THEMES))


def test_movielens_genres_give_the_papers_eight_groups(public_data):
    items = public.snapshot(public_data, "movielens-1m")[0].items
    expected = (
        "Action Adventure Crime Romance / Animation Family Fantasy Short / Biography History / Comedy Mystery Thriller"
        " / Documentary Music / Drama Horror Sci-Fi / Film-Noir Musical / Sport War Western"
    )
    encoder = discover({"genres": LabelsSpec(penalty="absolute", min_count=5)}, items)
    assert groups(encoder) == {frozenset(group.split()) for group in expected.split("/")}


def test_a_feature_with_no_groups_says_so():
    encoder = fitted([["a"], ["b"], ["c"]] * 5, penalty="absolute")
    assert groups(encoder) == {frozenset("a"), frozenset("b"), frozenset("c")}
    assert "no groups" in " ".join(encoder.notes)


def test_a_label_on_every_row_is_set_aside_and_named():
    encoder = fitted([["all", "a"], ["all", "b"], ["all", "a", "b"], ["all"]] * 3)
    assert "'all' is on every row" in " ".join(encoder.notes)
    assert np.isfinite(encoder.evidence["tags"].together.correlation()).all()
    assert "all" not in set().union(*groups(encoder))
    assert encoder.blocks(table([["all", "a"], ["all", "new"]]))[0].unknown.tolist() == [False, True]


def test_many_labels_are_capped_before_the_square_and_reported():
    encoder = fitted([[f"{row % 20_000}"] for row in range(40_000)] + [["once"]], max_labels=50)
    assert encoder.evidence["tags"].together.correlation().shape == (50, 50)
    assert "19,950" in " ".join(encoder.notes)
    assert "'once'" in " ".join(encoder.notes)


def test_a_row_with_thousands_of_labels_is_encoded_but_kept_from_the_pairs():
    rows = [[f"{label}" for label in range(2000)], *([f"{row % 600}"] for row in range(1200)), ["other"]]
    encoder = fitted(rows)
    assert "left out of the correlations" in " ".join(encoder.notes)
    assert encoder.encode(table(rows[:1])).raw.nnz == 600


def test_new_labels_and_absent_metadata_keep_their_rows_and_are_flagged():
    (block,) = fitted([["a"], ["b"], ["a", "b"], []] * 3).blocks(table([["a", "new"], None, [], ["b", "b"]]))
    assert block.unknown.tolist() == [True, False, False, False]
    assert block.missing.tolist() == [False, True, True, False]
    assert block.raw.rows.tolist() == [0, 3]


@pytest.mark.parametrize("rows", [[], [None], [["a"]], [["a"], ["a"], []]])
def test_next_to_no_labels(rows):
    assert fitted(rows).encode(table([["a"], None])).stereotypes.shape[0] == 2


def test_rare_and_new_categories_share_the_pool():
    encoder = discover({"kind": CategorySpec(min_share=0.1)}, pa.table({"kind": ["a"] * 20 + ["b"] * 9 + ["c", "d"]}))
    assert encoder.describe()["labels"].to_pylist() == [["a"], ["b"], ["c", "d"]]
    found = encoder.encode(pa.table({"kind": ["b", "d", "new", None]})).stereotypes
    assert found.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 0]]


def test_spellings_of_a_word_are_one_under_the_commonest():
    clean = [["Drama", "War"], ["Drama", "War"], ["Drama"], ["Noir"], ["Noir"], ["Noir", "War"]] * 2
    typed = [["DRAMA", "war.", "War"], ["Ｄｒａｍａ", "War"], *clean[2:]]
    encoder = fitted(typed)
    assert encoder.content() == fitted(clean).content()
    assert (encoder.encode(table(typed)).raw != encoder.encode(table(clean)).raw).nnz == 0
    assert "2 values with several spellings" in " ".join(encoder.notes)
    assert "DRAMA" in fitted(typed, lowercase=False, min_count=1).features["tags"].vocabulary
    kinds = discover({"kind": CategorySpec()}, pa.table({"kind": ["Red", "RED", "Red", None]}))
    assert kinds.encode(pa.table({"kind": ["red"]})).stereotypes.toarray().tolist() == [[1]]


def test_one_pass_and_two_give_the_same_definition(monkeypatch):
    items = synthetic.catalogue(items=3000, users=1, interactions=1)["items"]
    once = discover({"tags": LabelsSpec(max_labels=150)}, items)
    monkeypatch.setattr("stereostore.stereotypes.labels.ONE_PASS", 10)
    assert discover({"tags": LabelsSpec(max_labels=150)}, items).content() == once.content()


def rows_of(flags):
    return [[f"{label}" for label in np.flatnonzero(row)] for row in flags]


@given(st.integers(0, 10**6), st.lists(st.integers(2, 8), min_size=3, max_size=8), st.sampled_from([0.5, 0.7, 0.9]))
def test_groups_of_any_size_come_out_whole_beside_noise(seed, sizes, strength):
    random, theme = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    chances = np.where(random.integers(len(sizes), size=(1000, 1)) == theme, strength, 0.02)
    flags = np.column_stack([random.random(chances.shape) < chances, random.random((1000, 3)) < 0.2])
    planted = {frozenset(map(str, np.flatnonzero(theme == number))) for number in range(len(sizes))}
    assert groups(fitted(rows_of(flags))) == planted | {frozenset([f"{len(theme) + n}"]) for n in range(3)}


@given(st.integers(0, 10**6), st.integers(2, 40))
def test_independent_labels_have_no_groups(seed, labels):
    encoder = fitted(rows_of(np.random.default_rng(seed).random((300, labels)) < 0.2))
    assert len(groups(encoder)) == labels
    assert "no groups" in " ".join(encoder.notes)
