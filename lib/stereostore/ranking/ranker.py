"""The XGBoost model that orders candidates."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from stereostore.ranking.budget import Budget
from stereostore.ranking.retrieval import Candidates

if TYPE_CHECKING:
    import xgboost


@dataclass(frozen=True)
class Examples:
    """Candidates of episodes, one row each. An episode's rows are adjacent."""

    names: list[str]
    values: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    """The number of rows of each episode."""


@dataclass(frozen=True)
class Ranker:
    names: list[str]
    model: np.ndarray
    """The bytes of XGBoost's own format, which holds no code."""

    @classmethod
    def fit(cls, examples: Examples, budget: Budget, new: bool) -> Self:
        import xgboost

        parameters = {"max_depth": budget.depth, "eta": min(0.3, 12 / budget.trees), "max_bin": 64, "seed": 0}
        parameters |= {"colsample_bytree": 0.5, "min_child_weight": 10, "lambda": 10}
        data = xgboost.QuantileDMatrix(examples.values, examples.labels, max_bin=64)
        booster = xgboost.train(parameters | {"objective": "binary:logistic"}, data, budget.trees)
        return cls(examples.names, np.frombuffer(booster.save_raw("ubj"), np.uint8))

    @cached_property
    def _booster(self) -> "xgboost.Booster":
        import xgboost  # it takes a second, which a reader that only looks up coordinates should not pay

        return xgboost.Booster(model_file=bytearray(self.model.tobytes()))

    def scores(self, candidates: Candidates) -> np.ndarray:
        values = candidates.matrix(self.names).reshape(-1, len(self.names))
        return self._booster.inplace_predict(values, predict_type="margin").reshape(candidates.items.shape)

    def contributions(self, values: np.ndarray) -> dict[str, float]:
        """The SHAP value of each clue, for one row of values."""
        import xgboost

        shares = self._booster.predict(xgboost.DMatrix(values[None]), pred_contribs=True)[0]
        return dict(zip(self.names, shares[:-1].tolist(), strict=True))
