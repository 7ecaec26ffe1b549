"""Titles on three themes, and a tiny sentence encoder that knows their words."""

import numpy as np
import pyarrow as pa
import pytest

THEMES = [
    ["snow", "ski", "winter", "alpine", "sledge", "frost"],
    ["surf", "beach", "wave", "summer", "sand", "swim"],
    ["coffee", "mug", "espresso", "bean", "roast", "brew"],
]


@pytest.fixture(scope="session")
def themes():
    return THEMES


@pytest.fixture(scope="session")
def titles():
    """Three hundred titles. Title n takes its words from theme n % 3."""
    random = np.random.default_rng(0)
    return pa.table({"title": [f"The {' '.join(random.choice(THEMES[n % 3], 4))}" for n in range(300)]})


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    """A real ONNX encoder with one layer, a table of word vectors in which the words of a theme lie close."""
    from onnx import TensorProto, helper, numpy_helper, save
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    folder, words = tmp_path_factory.mktemp("encoder"), ["?", *np.ravel(THEMES).tolist()]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "?"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = np.random.default_rng(0).normal(0, 0.1, (len(words), 16)).astype(np.float32)
    table[np.arange(1, len(words)), np.repeat(range(3), 6)] += 1
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["hidden"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "tokens"])],
        [helper.make_tensor_value_info("hidden", TensorProto.FLOAT, ["batch", "tokens", 16])],
        [numpy_helper.from_array(table, "table")],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / "model.onnx")
    return folder
