"""The encoder as a scikit-learn transformer, for a catalogue in memory and no store."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import TypeAdapter, ValidationError
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from stereostore.config.features import FeatureSpec
from stereostore.config.model import FeatureSet
from stereostore.errors import InputError, SetupError
from stereostore.stereotypes import discover
from stereostore.values import columns_of, parse, typed
from stereostore.values.fields import UNREADABLE, field
from stereostore.values.records import Metadata, metadata


class StereotypeEncoder(TransformerMixin, BaseEstimator):
    """`features` is a config's mapping of that name. After `fit`, `encoder_` holds the stereotypes."""

    def __init__(self, features: Mapping[str, Any], vector: FeatureSet = "stereotypes") -> None:
        self.features, self.vector = features, vector

    def fit(self, X: Metadata, y: object = None) -> Self:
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
            unreadable, limit = (faults == UNREADABLE).sum(), getattr(spec, "max_unreadable", 0.5)
            if unreadable > limit * (unreadable + len(values) - values.null_count):
                raise InputError(f"Feature {name!r} has {unreadable:,} values that cannot be read as a {spec.type}.")
        self.encoder_ = discover(specs, typed(specs, raw))
        return self

    def transform(self, X: Metadata) -> sp.csr_array:
        check_is_fitted(self)
        specs = self.encoder_.specs
        return self.encoder_.encode(typed(specs, metadata(specs, X))).view(self.vector)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.encoder_.names(self.vector), object)
