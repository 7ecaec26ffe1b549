"""The package's dataclasses on disk: a tree as JSON, and all its arrays in one file that can be memory-mapped."""

import json
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import BaseModel

from stereostore.errors import SetupError

TREE, ARRAYS = "tree.json", "arrays.bin"
ALIGNMENT = 64


def write(folder: Path, value: Any) -> None:
    """An array that the tree holds in several places is written once."""
    written: dict[Any, tuple[Any, dict]] = {}
    with (folder / ARRAYS).open("wb") as file:
        file.write(bytes(ALIGNMENT))  # an empty file cannot be mapped

        def stored(one: np.ndarray | pa.Table) -> dict:
            key = (one.ctypes.data, one.shape, one.strides, one.dtype) if isinstance(one, np.ndarray) else id(one)
            if key not in written:
                file.write(bytes(-file.tell() % ALIGNMENT))
                start = file.tell()
                if isinstance(one, pa.Table):
                    with pa.ipc.new_stream(file, one.schema) as stream:
                        stream.write_table(one.combine_chunks())
                    place: dict[str, Any] = {"$table": [start, file.tell()]}
                else:
                    np.ascontiguousarray(one).tofile(file)
                    place = {"$array": [start, file.tell()], "type": one.dtype.str, "shape": one.shape}
                written[key] = one, place
            return written[key][1]

        def encode(one: Any) -> Any:
            if isinstance(one, np.ndarray | pa.Table):
                return stored(one)
            if isinstance(one, np.generic):
                return one.item()
            if sp.issparse(one):
                return {"$csr": [one.data, one.indices, one.indptr], "shape": one.shape}
            if isinstance(one, pa.Array):
                return {"$column": pa.table({"": one})}
            name = [type(one).__module__, type(one).__name__]
            if isinstance(one, BaseModel):
                return {"$class": name, "fields": one.model_dump(mode="json")}
            return {"$class": name, "fields": {field.name: getattr(one, field.name) for field in fields(one)}}

        (folder / TREE).write_text(json.dumps(value, default=encode), "utf-8")


def read(folder: Path) -> Any:
    """The processes of a machine share the arrays' pages. A tuple comes back as a list."""
    raw = np.asarray(np.memmap(folder / ARRAYS, np.uint8, "c"))

    def decode(one: dict[str, Any]) -> Any:
        if "$array" in one:
            return raw[slice(*one["$array"])].view(one["type"]).reshape(one["shape"])
        if "$table" in one:
            return pa.ipc.open_stream(pa.py_buffer(raw[slice(*one["$table"])])).read_all()
        if "$column" in one:
            column = one["$column"].column(0)
            return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if "$csr" in one:
            # SciPy's constructor would copy an array that is a small part of a larger buffer.
            matrix = sp.csr_array((0, 0), dtype=np.float32)
            (matrix.data, matrix.indices, matrix.indptr), matrix._shape = one["$csr"], tuple(one["shape"])
            return matrix
        return _own_class(*one["$class"])(**one["fields"]) if "$class" in one else one

    return json.loads((folder / TREE).read_text("utf-8"), object_hook=decode)


def _own_class(module: str, name: str) -> Any:
    """A file can name only the package's own records, so reading one runs nobody's code."""
    found = getattr(import_module(module), name, None) if module.startswith("stereostore.") else None
    if not isinstance(found, type) or not (is_dataclass(found) or issubclass(found, BaseModel)):
        raise SetupError(f"The bundle holds a {module}.{name}, which this version of stereostore does not know.")
    return found
