"""Request-time filters, as masks over the positions of a bundle's catalogue."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj
import scipy.sparse as sp

from stereostore.config.features import FeatureSpec, LabelsSpec, NominalSpec, NumberSpec
from stereostore.errors import InputError, SetupError
from stereostore.serving.requests import as_list
from stereostore.stereotypes.rows import flatten
from stereostore.stereotypes.vocabulary import key_of
from stereostore.values import parse
from stereostore.values.fields import find
from stereostore.values.scalars import clean

Where: TypeAlias = Mapping[str, Any]


class AttributeIndex:
    """Finds the items whose features have given values. A feature is indexed at its first use.

    Args:
        specs: The items' features.
        attributes: For each item, a JSON object of its features' values; None if the release has none.
    """

    def __init__(self, specs: Mapping[str, FeatureSpec], attributes: pa.ChunkedArray | None) -> None:
        self._specs = {name: spec for name, spec in specs.items() if isinstance(spec, NominalSpec | NumberSpec)}
        self._attributes = attributes
        self.indexed: dict[str, Any] = {}

    def matching(self, where: Where) -> list[np.ndarray]:
        """A mask for each of the conditions."""
        if not isinstance(where, Mapping):
            raise InputError(
                f"`where` is a dict such as {{'brand': ['Alder'], 'price': {{'max': 50}}}}, not {where!r}."
            )
        masks, names = [], list(self._specs)
        for given, wanted in where.items():
            found = find(str(given), names)
            if not found or found[1]:
                raise InputError(f"`where` cannot filter on {given!r}. It can on: {', '.join(names) or 'no feature'}.")
            name = names[found[0]]
            is_number = isinstance(self._specs[name], NumberSpec)
            masks.append(self._in_range(name, wanted) if is_number else self._with_any(name, wanted))
        return masks

    def index(self, name: str) -> Any:
        """A number's values, or for words each one's row in a matrix of posting lists, and that matrix."""
        if name not in self.indexed:
            values = self._values(name)
            if isinstance(self._specs[name], NumberSpec):
                self.indexed[name] = values.to_numpy()
            else:
                if pa.types.is_list(values.type):
                    indptr, words = flatten(values)
                else:
                    indptr, words = np.arange(len(values) + 1), values.fill_null("").combine_chunks()
                coded = pc.dictionary_encode(words)
                keys = [self._key(name, word) for word in coded.dictionary.to_pylist()]
                codes, distinct = pd.factorize(np.array(keys, object))
                entries = np.ones(len(words), bool), codes[coded.indices.to_numpy()], indptr
                postings = sp.csr_array(entries, shape=(len(indptr) - 1, len(distinct))).T.tocsr()
                self.indexed[name] = {key: row for row, key in enumerate(distinct)}, postings
        return self.indexed[name]

    def _values(self, name: str) -> pa.ChunkedArray:
        if self._attributes is None or self._attributes.null_count == len(self._attributes):
            raise SetupError("This release was made before `where` existed. The next `stereostore run` adds it.")
        kinds = {NumberSpec: pa.float64(), LabelsSpec: pa.list_(pa.string())}
        schema = pa.schema({name: kinds.get(type(self._specs[name]), pa.string())})
        lines = self._attributes.fill_null("{}").cast(pa.large_string()).combine_chunks()
        text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("\n", lines.type))[0]
        options = pj.ParseOptions(schema, unexpected_field_behavior="ignore")
        return pj.read_json(pa.BufferReader(text.as_buffer()), parse_options=options)[name]

    def _with_any(self, name: str, wanted: Any) -> np.ndarray:
        rows, postings = self.index(name)
        mask = np.zeros(postings.shape[1], bool)
        for value in as_list(f"where[{name!r}]", wanted) if pd.api.types.is_list_like(wanted) else [wanted]:
            if pd.api.types.is_list_like(value) or pd.isna(value):
                raise InputError(f"`where` takes values of {name!r}, not {value!r}.")
            text = str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
            row = rows.get(self._key(name, text.removesuffix(".0") if isinstance(value, float) else clean(text)))
            if row is not None:
                mask[postings.indices[postings.indptr[row] : postings.indptr[row + 1]]] = True
        return mask

    def _in_range(self, name: str, wanted: Any) -> np.ndarray:
        if not isinstance(wanted, Mapping) or not wanted or set(wanted) - {"min", "max"}:
            raise InputError(f"{name!r} is a number, so `where` takes a range such as {{'min': 10, 'max': 50}}.")
        numbers = self.index(name)
        lower, upper = self._bound(name, wanted.get("min"), -np.inf), self._bound(name, wanted.get("max"), np.inf)
        return (numbers >= lower) & (numbers <= upper)

    def _bound(self, name: str, value: Any, default: float) -> float:
        """A text or a date is read as the source's values are."""
        if value is None or isinstance(value, Real):
            return default if value is None else float(value)
        if (number := parse(name, self._specs[name], [pa.array([value])]).values[0].as_py()) is None:
            raise InputError(f"`where` cannot read {value!r} as a value of {name!r}.")
        return number

    def _key(self, name: str, word: str) -> str:
        spec = self._specs[name]
        assert isinstance(spec, NominalSpec)
        return key_of(spec, word.lower() if spec.lowercase else word)
