"""Embeddings, from lists of numbers or from such lists written as text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config.features import VectorSpec
from stereostore.values.fields import UNREADABLE, Parsed, flattened, is_list, is_text
from stereostore.values.scalars import BLANKS

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def vector(spec: VectorSpec, column: pa.Array) -> Parsed:
    """A list of float32 for each row. An empty one is missing, and one with a NaN, a null or a word is a fault."""
    size = len(column)
    if is_text(column) or (column.null_count == size and not is_list(column)):
        text = pc.utf8_trim_whitespace(pc.replace_substring_regex(column.cast(pa.string()), r"[][{}(),]", " "))
        column = pc.utf8_split_whitespace(pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(BLANKS)), None, text))
    if not is_list(column):
        raise pa.ArrowTypeError(column.type)
    rows, numbers = flattened(np.arange(size), column)
    if is_text(numbers):
        numbers = pc.if_else(pc.match_substring_regex(numbers, _NUMBER), numbers, None).cast(pa.float64())
    floats = numbers.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    broken = np.bincount(rows[~np.isfinite(floats)], minlength=size) > 0
    lengths = np.where(broken, 0, np.bincount(rows, minlength=size))
    offsets = np.append(0, lengths.cumsum()).astype(np.int32)
    values = pa.ListArray.from_arrays(offsets, floats[~broken[rows]], mask=pa.array(lengths == 0))
    return Parsed(values, np.where(broken, UNREADABLE, 0).astype(np.int8))
