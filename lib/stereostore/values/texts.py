"""Categories, labels and free text, from columns of any type."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config.features import CategorySpec, LabelsSpec, NominalSpec, TextSpec
from stereostore.values.fields import Parsed, flattened, is_list, is_text
from stereostore.values.literals import LIST_START, listed
from stereostore.values.scalars import TRUTH, clean, extract

HTML_ENTITY = "&(?:amp|lt|gt|quot|apos|nbsp|[lr][sd]quo|[mn]dash|[a-zA-Z](?:acute|grave|uml)|#x?[0-9a-fA-F]+)"
_PLACEHOLDER = "\uffff"  # Unicode keeps it for a program's own use
_PYTHON_STRING = re.compile(r"u?'([^'\\]*)'")


def free_text(spec: TextSpec, column: pa.Array) -> Parsed:
    """Free text, cut at the spec's limit. A list of paragraphs is joined."""
    if is_list(column):
        column = pa.array(
            [" ".join(filter(None, parts or ())) for parts in column.cast(pa.list_(pa.string())).tolist()]
        )
    if pa.types.is_floating(column.type):
        distinct, codes = _distinct(column)
        column = pa.array(distinct, pa.string()).take(codes)
    values = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(column.cast(pa.string()), 0, spec.max_characters))
    values = pc.if_else(pc.is_in(values, pa.array(["", *spec.missing])), None, values)
    if spec.pattern:
        values = pa.array([value and (extract(value, spec.pattern) or None) for value in values.tolist()], pa.string())
    return Parsed(values, np.zeros(len(column), np.int8))


def category(spec: CategorySpec, column: pa.Array) -> Parsed:
    distinct, codes = _distinct(column)
    values = pa.array([_word(spec, text) for text in distinct], pa.string())
    return Parsed(values.take(codes), np.zeros(len(column), np.int8))


def labels(spec: LabelsSpec, *columns: pa.Array) -> Parsed:
    size = len(columns[0])
    faults = np.zeros(size, np.int8)
    if spec.flags:
        truth = np.array([_truth(column) for column in columns])
        codes, rows = np.nonzero(truth == 1)
        distinct, faults = list(spec.flags), np.isnan(truth).any(axis=0).astype(np.int8)
    else:
        rows, pieces = _pieces(columns[0], spec.separator)
        distinct, codes = _distinct(pieces)
    return Parsed(_lists([_word(spec, text) for text in distinct], rows, codes, size), faults)


def _distinct(column: pa.Array) -> tuple[list, np.ndarray]:
    """The distinct values as text or None, and each row's position among them."""
    if pa.types.is_floating(column.type):  # pandas turns whole numbers beside a gap into floats
        coded = column.cast(pa.float64()).dictionary_encode(null_encoding="encode")
        floats = coded.dictionary.to_pylist()
        texts = [None if x is None or x != x else repr(x + 0.0).removesuffix(".0") for x in floats]
        return texts, coded.indices.to_numpy()
    coded = column.cast(pa.string()).dictionary_encode(null_encoding="encode")
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def _word(spec: NominalSpec, raw: str | None) -> str | None:
    text = clean(raw or "")
    if match := _PYTHON_STRING.fullmatch(text):
        text = match[1]
    if text in spec.missing:
        return None
    text = (extract(text, spec.pattern) or "").strip()
    return (text.lower() if spec.lowercase else text) or None


def _truth(column: pa.Array) -> np.ndarray:
    """1, 0, or NaN for what is neither."""
    if not is_text(column):
        return (column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) > 0).astype(np.float32)
    distinct, codes = _distinct(column)
    return np.array([TRUTH.get(clean(text or "").lower(), np.nan) for text in distinct], np.float32)[codes]


def _pieces(column: pa.Array, separator: str | None) -> tuple[np.ndarray, pa.Array]:
    """Every label as it is written, with its row."""
    rows = np.arange(len(column))
    if is_text(column) and pc.any(pc.match_substring_regex(column.cast(pa.string()), LIST_START)).as_py():
        distinct, codes = _distinct(column)
        unquoted = separator in (None, ",")  # under any other separator, [new] is the same label as in [new]|sale
        column = pa.array([listed(text or "", unquoted) for text in distinct], pa.list_(pa.string())).take(codes)
    while is_list(column):
        rows, column = flattened(rows, column)
    if separator and is_text(column):
        # A separator after a backslash divides nothing, and nor does the semicolon that ends &amp;.
        column = pc.replace_substring(column.cast(pa.string()), f"\\{separator}", _PLACEHOLDER)
        if separator == ";":
            column = pc.replace_substring_regex(column, f"({HTML_ENTITY});", rf"\1{_PLACEHOLDER}")
        rows, column = flattened(rows, pc.split_pattern(column, separator))
        column = pc.replace_substring(column, _PLACEHOLDER, separator)
    return rows, column


def _lists(words: list[str | None], rows: np.ndarray, codes: np.ndarray, size: int) -> pa.Array:
    """For each row, its distinct words in order, or null if it has none."""
    vocabulary = sorted({word for word in words if word})
    position: dict[str | None, int] = {word: index for index, word in enumerate(vocabulary)}
    codes = np.array([position.get(word, -1) for word in words], np.int64)[codes]
    width = max(len(vocabulary), 1)
    cells = np.sort((rows * width + codes)[codes >= 0])
    cells = cells[np.diff(cells, prepend=-1) > 0]
    offsets = np.searchsorted(cells, np.arange(size + 1) * width).astype(np.int32)
    values = pa.array(vocabulary, pa.string()).take(cells % width)
    return pa.ListArray.from_arrays(offsets, values, mask=pa.array(offsets[1:] == offsets[:-1]))
