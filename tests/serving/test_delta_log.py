import json

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from pyarrow import fs

from stereostore.store.delta_log import read_state


def test_the_log_is_read_as_delta_rs_reads_it(tmp_path):
    disk, folder = fs.LocalFileSystem(), str(tmp_path)
    assert read_state(disk, folder) is None
    for step, mode in enumerate(["append", "append", "overwrite", "append", "overwrite", "append"]):
        rows = pa.table({"part": [f"a {step % 2}"], f"column{step // 3}": [step]})
        write_deltalake(folder, rows, mode=mode, partition_by=["part"], schema_mode="merge")
        if step in (1, 3):
            DeltaTable(folder).create_checkpoint()
            (tmp_path / "_delta_log" / f"{step - 1:020d}.json").unlink()
        delta, state = DeltaTable(folder), read_state(disk, folder)
        assert state.fields == json.loads(delta.schema().to_json())["fields"]
        assert sum(state.files.values()) == sum(pa.table(delta.get_add_actions())["size_bytes"].to_pylist())
        assert [(tmp_path / file).stat().st_size for file in state.files] == list(state.files.values())
