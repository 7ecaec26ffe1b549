"""The MLflow model, which is logged as this file: a user's raw metadata and items in, their list out."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import ModelSignature, set_model
from mlflow.pyfunc import PythonModel
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, ParamSchema, ParamSpec, Schema

from stereostore.reader import Reader
from stereostore.stereotypes import Definition
from stereostore.values import source_columns

HISTORY = ("history_items", "history_ratings", "history_weights", "friends_items")


def signature(definition: Definition, item_type: str) -> ModelSignature:
    """Raw metadata may be spelled in many ways, and the definition's own parser checks it."""
    names = dict.fromkeys(["user_id", *source_columns(definition.user.specs), *HISTORY])
    nested = [name.partition(".")[0] for name in names if "." in name]
    inputs = [ColSpec(AnyType(), name, required=False) for name in dict.fromkeys([*names, *nested])]
    ids = DataType.long if item_type == "bigint" else DataType.string
    outputs = [ColSpec(Array(ids), "item_id"), ColSpec(Array(DataType.double), "score")]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema([ParamSpec("new", "boolean", False)]))


class Lists(PythonModel):
    def load_context(self, context: Any) -> None:
        self.reader = Reader(Path(context.artifacts["bundle"]))

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        lists = []
        for row in model_input.astype(object).where(model_input.notna(), None).to_dict("records"):
            items, ratings, weights, friends = (row.get(name) for name in HISTORY)
            new = bool(params and params.get("new"))
            found = self.reader.recommend(row, items, ratings=ratings, weights=weights, friends_items=friends, new=new)
            lists.append({"item_id": found["item_id"].tolist(), "score": found["score"].tolist()})
        return pd.DataFrame(lists, model_input.index, ["item_id", "score"])


set_model(Lists())
