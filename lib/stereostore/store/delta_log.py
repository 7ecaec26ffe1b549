"""The state of a store's Delta table, read from its log with Arrow alone.

delta-rs starts a runtime that panics in a forked child, such as a gunicorn worker, so readers do without it. The
store's tables have no deletion vectors and no column mapping: their state is a schema and a list of files.
"""

import json
import re
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow.parquet as pq
from pyarrow import fs

ACTIONS = ["add.path", "add.size", "metaData.schemaString"]
"""What is read of a checkpoint."""


class TableState(NamedTuple):
    fields: list[dict]
    """The columns, in the JSON form that Delta and Spark share."""
    files: dict[str, int]
    """The size of each data file, by its path within the table."""


def read_state(disk: fs.FileSystem, folder: str) -> TableState | None:
    """Replay the commits that follow the last checkpoint. None if the folder holds no commit."""
    log = f"{folder}/_delta_log"
    names = sorted(entry.base_name for entry in disk.get_file_info(fs.FileSelector(log, allow_not_found=True)))
    actions, checkpoint = [], max((name for name in names if name[20:] == ".checkpoint.parquet"), default="")
    if checkpoint:
        with pq.ParquetFile(f"{log}/{checkpoint}", filesystem=disk) as file:
            actions = file.read(ACTIONS, use_threads=False).to_pylist()
    for name in names:
        if re.fullmatch(r"\d{20}\.json", name) and name[:20] > checkpoint[:20]:
            with disk.open_input_stream(f"{log}/{name}") as file:
                commit = [json.loads(line) for line in file.read().splitlines() if line]
            # One commit may remove a file and add it again.
            actions += sorted(commit, key=lambda action: "add" in action)
    fields = None
    files: dict[str, int] = {}
    for action in actions:
        if metadata := action.get("metaData"):
            fields = json.loads(metadata["schemaString"])["fields"]
        if removed := action.get("remove"):
            files.pop(unquote(removed["path"]), None)
        if added := action.get("add"):
            files[unquote(added["path"])] = added["size"]
    return None if fields is None else TableState(fields, dict(sorted(files.items())))
