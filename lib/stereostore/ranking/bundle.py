"""A nested dict on disk: arrays as files that can be memory-mapped, and the rest as JSON."""

import json
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

INDEX = "model.json"


def write(folder: Path, tree: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    numbers = count()

    def encode(value: np.ndarray | sp.csr_array) -> dict[str, Any]:
        if sp.issparse(value):
            return {"$csr": [value.data, value.indices, value.indptr], "shape": value.shape}  # type: ignore[union-attr]
        name = f"{next(numbers)}.npy"
        np.save(folder / name, value, allow_pickle=False)
        return {"$array": name}

    (folder / INDEX).write_text(json.dumps(tree, default=encode))


def read(folder: Path) -> dict[str, Any]:
    def decode(value: dict[str, Any]) -> Any:
        if "$array" in value:
            return np.asarray(np.load(folder / value["$array"], mmap_mode="r"))
        return sp.csr_array(tuple(value["$csr"]), shape=tuple(value["shape"])) if "$csr" in value else value

    return json.loads((folder / INDEX).read_text(), object_hook=decode)
