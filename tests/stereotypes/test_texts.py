import os
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from stereostore import InputError, SetupError
from stereostore.config.features import TextSpec, VectorSpec
from stereostore.stereotypes import Definition, discover, rows, sentences, words
from stereostore.stereotypes.discovery import add_up, summarise

WORDS_ALONE = {"title": TextSpec(encoder="none")}
NOBODY = discover({}, pa.table({}))


def table(texts):
    return pa.table({"title": pa.array(texts, pa.string())})


def photos(vectors):
    return pa.table({"photo": pa.array(vectors, pa.list_(pa.float32()))})


@pytest.fixture(scope="module", params=["words", "sentences"])
def encoder(request, titles, encoder_folder):
    return discover(
        {"title": TextSpec(encoder=str(encoder_folder))} if request.param == "sentences" else WORDS_ALONE, titles
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>Salt&nbsp;&amp; <b>PEPPER</b></p><script>x = 1</script>", ["salt", "pepper"]),
        ("Women’s T-shirt (2.5 oz), 3 < 4", ["women", "t", "shirt", "2.5", "oz", "3", "4"]),
        ("Crème Ｂrûlée™ Straße", ["creme", "brulee", "strasse"]),
        ("हिन्दी किताब", ["हिन्दी", "किताब"]),
        ("红色鞋", ["红色", "色鞋", "红", "色", "鞋"]),
        ("USBガイド", ["usb", "ガイ", "イド"]),
    ],
)
def test_words_survive_markup_punctuation_and_scripts(text, expected):
    assert words.words(words.plain(text)) == expected


def test_raw_columns_equal_scikit_learns_tf_idf(titles):
    encoder = discover(WORDS_ALONE, titles)
    vocabulary = encoder.features["title"].vocabulary
    assert "the" not in vocabulary
    reference = TfidfVectorizer(sublinear_tf=True, vocabulary=vocabulary).fit_transform(titles["title"].to_pylist())
    np.testing.assert_allclose(encoder.encode(titles).raw.toarray(), reference.toarray(), atol=1e-3)


def test_topics_keep_themes_apart_and_are_named_by_their_words(encoder, titles, themes):
    flags, described = encoder.encode(titles).stereotypes.toarray() > 0, encoder.describe().to_pylist()
    assert {topic["level"] for topic in described} == {0, 1}
    assert flags.any(axis=1).all()
    for topic in described:
        (theme,) = set(np.flatnonzero(flags[:, topic["index"]]) % 3)
        assert topic["labels"][0] in themes[theme]
        assert topic["labels"][0] in topic["name"]
        if topic["parent"] is not None:
            assert flags[flags[:, topic["index"]], topic["parent"]].all()


def test_the_definition_depends_on_neither_order_nor_partitioning(encoder, titles):
    shuffled = titles.take(np.random.default_rng(1).permutation(len(titles)))
    parts = [shuffled[:7], shuffled[7:7], shuffled[7:]]
    split = discover(encoder.specs, lambda steps: add_up(summarise(part, steps) for part in parts))
    assert Definition(split, NOBODY).id == Definition(encoder, NOBODY).id


@given(st.lists(st.none() | st.text(max_size=20) | st.sampled_from(["snow ski", "Mug!", "<br>"]), max_size=6))
def test_a_row_encodes_alike_alone_in_a_batch_and_through_the_table(encoder, texts):
    together = rows.features(encoder, rows.vectors(encoder, table(texts)))
    for row, text in enumerate(texts):
        alone = encoder.encode(table([text]))
        assert (alone.view("both") != together.view("both")[[row]]).nnz == 0
        assert alone.vectors is None or (alone.vectors == together.vectors[row]).all()


def test_sentence_vectors_are_centred_units_and_zero_where_missing(titles, encoder_folder):
    encoder = discover({"title": TextSpec(encoder=str(encoder_folder))}, titles)
    vectors = encoder.encode(table(["snow ski", "frost", "coffee", None, " <br> "])).vectors
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1, 1, 0, 0])
    assert vectors[0] @ vectors[1] > 0.5 > 0 > vectors[0] @ vectors[2]


def test_a_long_text_is_cut(encoder):
    found = encoder.encode(table(["ski " * 500 + "coffee " * 1_000_000, "ski " * 500]))
    assert (found.view("both")[[0]] != found.view("both")[[1]]).nnz == 0


@pytest.mark.parametrize("texts", [[], [None], ["the"], ["ski"] * 30, [f"x{n}" for n in range(30)]])
def test_next_to_no_text(encoder, texts):
    found = discover(encoder.specs, table(texts)).encode(table(["ski", None]))
    assert found.raw.shape[0] == 2
    assert found.vectors is None or found.vectors[0].any()


def test_a_saved_definition_holds_its_encoder_and_notices_damage(titles, encoder_folder, tmp_path, monkeypatch):
    fitted = Definition(discover({"title": TextSpec(encoder=str(encoder_folder))}, titles), NOBODY)
    fitted.save(tmp_path)
    monkeypatch.setattr(sentences, "_RUNNERS", {})
    loaded = pickle.loads(pickle.dumps(Definition.load(tmp_path)))
    assert loaded.id == fitted.id
    assert (loaded.item.encode(titles).vectors == fitted.item.encode(titles).vectors).all()
    monkeypatch.setattr(sentences, "_RUNNERS", {})
    next(tmp_path.glob("encoders/*/model.onnx")).write_bytes(b"")
    with pytest.raises(SetupError, match="absent or damaged"):
        loaded.item.encode(titles)


def test_with_no_network_the_error_names_the_choices(tmp_path):
    code = "from stereostore.stereotypes.sentences import load; load('Xenova/all-MiniLM-L6-v2')"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    last = subprocess.run(
        [sys.executable, "-c", code], env=offline, capture_output=True, text=True
    ).stderr.splitlines()[-1]
    assert all(part in last for part in ("SetupError", "no network", "a folder", "`none`"))
    with pytest.raises(SetupError, match="no sentence encoder in"):
        sentences.load(str(tmp_path))


@pytest.mark.slow
def test_the_default_encoder_knows_meanings_and_ignores_the_batch(titles):
    encoder = discover({"title": TextSpec()}, titles)
    assert len(encoder.sentence_models["title"].revision) == 40
    texts = ["a cup of cappuccino", "hot latte", "snowboard boots " * 40]
    vectors = encoder.encode(table(texts)).vectors
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2
    assert (encoder.encode(table(texts[1:2])).vectors[0] == vectors[1]).all()


def test_own_vectors_are_centred_and_clustered():
    random = np.random.default_rng(0)
    given = photos([*(5 + np.eye(8)[np.arange(300) % 3] + random.normal(0, 0.05, (300, 8))).tolist(), None, [0] * 8])
    encoder = discover({"photo": VectorSpec()}, given)
    found = encoder.encode(given)
    assert np.linalg.norm(found.vectors, axis=1) == pytest.approx([1] * 300 + [0, 0])
    assert found.vectors[0] @ found.vectors[3] > 0.9 > 0 > found.vectors[0] @ found.vectors[1]
    assert all(len(set(np.flatnonzero(column) % 3)) == 1 for column in found.stereotypes.toarray().T)
    assert encoder.blocks(given)[0].missing.sum() == 2


@pytest.mark.parametrize(
    ("bad", "cause"), [([1, 2], "length 2, where 3"), ([1, np.nan, 2], "NaN"), ([1, None, 2], "null")]
)
def test_a_bad_vector_gets_a_clear_error(bad, cause):
    good = [[1, 2, 3], [3, 2, 1]]
    with pytest.raises(InputError, match=f"'photo'.*{cause}"):
        discover({"photo": VectorSpec()}, photos([*good, bad]))
    with pytest.raises(InputError, match=f"'photo'.*{cause}"):
        discover({"photo": VectorSpec()}, photos(good)).encode(photos([bad]))


def test_vectors_that_discovery_never_saw_are_unknown():
    encoder = discover({"photo": VectorSpec()}, photos([None]))
    assert encoder.blocks(photos([[1, 2], None]))[0].unknown.tolist() == [True, False]
