"""The encoder as a scikit-learn transformer, for a catalogue in memory and no store."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import TypeAdapter, ValidationError
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from stereostore.config.features import MAX_UNREADABLE, FeatureSpec
from stereostore.config.model import FeatureSet
from stereostore.errors import InputError, SetupError
from stereostore.stereotypes import discover
from stereostore.values import columns_of, parse, typed
from stereostore.values.fields import UNREADABLE, field
from stereostore.values.records import Metadata, metadata
from stereostore.wording import counted


class StereotypeEncoder(TransformerMixin, BaseEstimator):
    """Finds stereotypes in raw metadata, and turns rows into a sparse matrix. After `fit`, `encoder_` holds them.

    Args:
        features: What a config has under `features`.
        vector: The columns that `transform` gives: `stereotypes`, `raw` or `both`.

    >>> import pandas as pd
    >>> items = pd.DataFrame({"tags": [["ski", "snow"], ["surf"], []] * 20})
    >>> encoder = stereostore.StereotypeEncoder({"tags": {"type": "labels"}}).fit(items)
    >>> encoder.get_feature_names_out().tolist()
    ['tags: ski + snow', 'tags: surf']
    >>> encoder.transform({"tags": ["snow"]}).toarray().tolist()
    [[1.0, 0.0]]
    """

    def __init__(self, features: Mapping[str, Any], vector: FeatureSet = "stereotypes") -> None:
        self.features, self.vector = features, vector

    def fit(self, X: Metadata, y: object = None) -> Self:
        """Find the stereotypes of the rows `X`. `y` is ignored."""
        try:
            specs = TypeAdapter(dict[str, FeatureSpec]).validate_python(self.features)
        except ValidationError as error:
            raise SetupError(f"The features are not valid: {error}") from None
        raw = metadata(specs, X)
        for name, spec in specs.items():
            columns = {column: field(raw, column) for column in columns_of(name, spec)}
            if absent := [column for column in columns if pa.types.is_null(columns[column].type)]:
                raise InputError(f"Feature {name!r} needs the column {absent[0]!r}, which is absent or empty.")
            values, faults = parse(name, spec, list(columns.values()))
            unreadable, limit = (faults == UNREADABLE).sum(), getattr(spec, "max_unreadable", MAX_UNREADABLE)
            if unreadable > limit * (unreadable + len(values) - values.null_count):
                raise InputError(
                    f"Feature {name!r} has {counted(unreadable, 'value')} that cannot be read as a {spec.type}."
                )
        self.encoder_ = discover(specs, typed(specs, raw))
        return self

    def transform(self, X: Metadata) -> sp.csr_array:
        """The coordinates of the rows `X`, one row each."""
        check_is_fitted(self)
        specs = self.encoder_.specs
        return self.encoder_.encode(typed(specs, metadata(specs, X))).view(self.vector)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The name of each column that `transform` gives."""
        check_is_fitted(self)
        return np.array(self.encoder_.names(self.vector), object)
