"""The MLflow model, which is logged as this file: a row for each user in, and their list out."""

import json
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from mlflow import MlflowException
from mlflow.models import ModelSignature, set_model
from mlflow.pyfunc import PythonModel
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, ParamSchema, ParamSpec, Schema

import stereostore
from stereostore.errors import InputError, StereostoreError
from stereostore.model import Bundle
from stereostore.serving.reader import Reader
from stereostore.serving.requests import UnknownUserError
from stereostore.values import source_columns
from stereostore.values.fields import loose_name
from stereostore.values.records import as_records, one_typo_apart

HISTORY = {f"history_{name}": name for name in ("items", "ratings", "weights")} | {"friends_items": "friends_items"}
"""The inputs that describe a user, and the arguments of `Reader.recommend` that they are."""
OPTIONS = ("n", "new", "where", "only", "exclude")
INPUTS = {loose_name(name): name for name in ("user_id", *HISTORY, *OPTIONS)}
"""The inputs beside the features, by any spelling."""
OUTPUTS = ["item_id", "score", "tier", "release_id", "user_source"]
REQUIREMENTS = (
    *("deltalake", "filelock", "lazy-loader", "mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic", "pyyaml"),
    *("regex", "scikit-learn", "scipy", "threadpoolctl"),
)
"""What serving imports."""
SENTENCE_ENCODER_REQUIREMENTS = ("huggingface-hub", "onnxruntime", "tokenizers")


def model_arguments(bundle: Path, store: str | None = None, unity: bool = False) -> dict[str, Any]:
    """The arguments of `mlflow.pyfunc.log_model` for a bundle.

    Args:
        bundle: The bundle's local folder.
        store: The path or URI of the store in which the model looks users up; None for a catalog.
        unity: Whether it goes to Unity Catalog, which insists on named inputs. Elsewhere the signature names none,
            since MLflow drops the columns that it does not name, and with them a row that has no other.
    """
    loaded = Bundle.load(bundle)
    specs = loaded.definition.user.specs
    names = [part for name in source_columns(specs) for part in (name, name.partition(".")[0])]
    names = list(dict.fromkeys(["user_id", *names, *HISTORY, *OPTIONS]))
    spellings = dict.fromkeys(one for name in names for one in (name, name.lower(), name.title(), name.upper()))
    inputs = Schema([ColSpec(AnyType(), name, required=False) for name in spellings]) if unity else None
    ids = DataType.long if loaded.items.ids.type == "int64" else DataType.string
    kinds = Array(ids), Array(DataType.double), DataType.string, DataType.string, DataType.string
    outputs = Schema([ColSpec(kind, name, required=name != "tier") for kind, name in zip(kinds, OUTPUTS, strict=True)])
    params = [ParamSpec("n", "long", loaded.model.settings.list_length), ParamSpec("new", "boolean", False)]
    params += [ParamSpec("where", "string", ""), *(ParamSpec(name, "string", [], (-1,)) for name in OPTIONS[3:])]
    packages = [*REQUIREMENTS, *(["torch"] if loaded.model.settings.meta else [])]
    if loaded.definition.user.dimensions.keys() & loaded.definition.user.sentence_models.keys():
        packages += SENTENCE_ENCODER_REQUIREMENTS
    return {
        "python_model": __file__,
        "artifacts": {"bundle": str(bundle)},
        "code_paths": [str(Path(stereostore.__file__).parent)],
        "signature": ModelSignature(inputs, outputs, ParamSchema(params)),
        "pip_requirements": [f"{name}=={version(name).partition('+')[0]}" for name in packages],
        "model_config": {"store": store or ""},
        "metadata": {"inputs": names, "release_id": loaded.release_id},
    }


class ListModel(PythonModel):
    """Serves its own bundle. The store, if it is in reach, adds its users and says which items are available."""

    def load_context(self, context: Any) -> None:
        self.bundle = Path(context.artifacts["bundle"])
        # A model that lies in a store's folder belongs to that store, wherever the folder was moved or copied.
        around = [folder for folder in self.bundle.resolve().parents if (folder / "live" / "_delta_log").is_dir()]
        self.store = str(around[0]) if around else (context.model_config or {}).get("store")
        self.alone = Reader(self.bundle, follow=None)
        self.with_store: Reader | None = None
        self.features = {loose_name(name) for name in source_columns(self.alone.definition.user.specs)}
        with suppress(InputError):
            self._store_reader()

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            rows = _rows(model_input)
            shared = {name: value for name, given in (params or {}).items() if (value := _plain(given)) not in ("", [])}
            answers = [self._answer(row, shared) for row in rows]
        except StereostoreError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
        return pd.DataFrame(answers, model_input.index if isinstance(model_input, pd.DataFrame) else None, OUTPUTS)

    def _answer(self, row: Mapping[str, Any], shared: dict[str, Any]) -> list:
        given, inputs = self._split(row)
        options = shared | {name: inputs[name] for name in OPTIONS if name in inputs}
        if isinstance(n := options.get("n"), float) and n.is_integer():  # pandas made it one, beside a gap
            options["n"] = int(n)
        if isinstance(options.get("where"), str):
            with suppress(ValueError):  # the reader then says what a filter looks like
                options["where"] = json.loads(options["where"])
        history = {argument: inputs[name] for name, argument in HISTORY.items() if name in inputs}
        found, source = None, "store"
        if "user_id" in inputs and "items" not in history:
            with suppress(UnknownUserError):
                found = self._store_reader().recommend_for(inputs["user_id"], **options)
        if found is None:
            found, source = (self.with_store or self.alone).recommend(given, **history, **options), "request"
        tier = found["tier"].iloc[0] if len(found) else None
        return [found["item_id"].tolist(), found["score"].tolist(), tier, self.alone.release_id, source]

    def _split(self, row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The user's metadata, and those of the INPUTS that have a value."""
        given: dict[str, Any] = {}
        inputs: dict[str, Any] = {}
        for name, value in row.items():
            loose = loose_name(str(name))
            if loose in INPUTS and loose not in self.features:
                inputs |= {} if _plain(value) is None else {INPUTS[loose]: _plain(value)}
                continue
            near = [own for other, own in INPUTS.items() if len(other) > 3 and one_typo_apart(loose, other)]
            if near and near[0] not in row and loose not in self.features:
                raise InputError(f"The model has no input {name!r}. Did you mean {near[0]!r}?")
            given[name] = _plain(value)
        return given, inputs

    def _store_reader(self) -> Reader:
        if not self.with_store:
            remedy = "Send `history_items` too, leave `user_id` out, or set `store` in the model's config."
            if not self.store:
                raise InputError(f"This model has no store in which to look `user_id` up. {remedy}")
            try:
                reader = Reader(self.store, model=self.bundle)
                reader._releases.current().read("user_state", pa.array([], pa.string()))  # builds its index too
            except (StereostoreError, OSError) as error:
                raise InputError(f"`user_id` cannot be looked up in {self.store}: {error} {remedy}") from error
            self.with_store = reader
        return self.with_store


def _rows(request: Any) -> list[Mapping[str, Any]]:
    """MLflow hands over a frame, a list of rows, one row, or for `instances` a dict of columns."""
    if isinstance(request, pd.DataFrame):
        if request.empty and not len(request.columns) and not len(request):
            raise InputError("The request has no row with a known input. Give each row one, even as null.")
        return [dict(zip(request.columns, values, strict=True)) for values in request.astype(object).to_numpy()]
    if isinstance(request, Mapping) and request:
        lists = [_plain(value) for name, value in request.items() if name in (*HISTORY, "only", "exclude")]
        flat = any(not pd.api.types.is_list_like(value[0]) for value in lists if isinstance(value, list) and value)
        if not flat and all(isinstance(value, np.ndarray) and value.ndim for value in request.values()):
            if len({len(value) for value in request.values()}) > 1:
                raise InputError("These rows have different inputs. Send them as `dataframe_records`.")
            return [dict(zip(request, values, strict=True)) for values in zip(*request.values(), strict=True)]
    return as_records(request)


def _plain(value: Any) -> Any:
    """Python's own types for NumPy's, and None for NaN."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return None if pd.isna(value) is True else value


set_model(ListModel())
