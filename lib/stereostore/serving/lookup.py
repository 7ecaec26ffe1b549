"""Point reads: a table's rows by id, at the cost of one small Parquet row group each."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from stereostore.data import hash_ids


class IdIndex:
    """Finds ids in a column of distinct ones, in a time that does not grow with it."""

    def __init__(self, ids: pa.Array | pa.ChunkedArray) -> None:
        self._hashes = pd.Index(hash_ids(ids))
        self.positions(ids[:1])  # pandas builds its hash table at the first search, which is not thread-safe

    def positions(self, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """-1 for an id that the column lacks."""
        return self._hashes.get_indexer(hash_ids(ids))


class KeyedTable:
    """The Parquet files of a table with one row an id, held open.

    The index lives in memory and is built at the first read. So the files need no order and no statistics, and no
    copy of a user's data lies where `forget` cannot reach it.
    """

    def __init__(self, dataset: ds.FileSystemDataset, key: str) -> None:
        self.schema, self._key, self._disk, self._paths = dataset.schema, key, dataset.filesystem, dataset.files
        handles = [self._disk.open_input_file(path) for path in self._paths]
        self._files = [(handle, pq.read_metadata(handle)) for handle in handles]
        self._groups = [(file, group) for file in self._files for group in range(file[1].num_row_groups)]
        self._starts = np.cumsum([0, *(footer.row_group(group).num_rows for (_, footer), group in self._groups)])

    @cached_property
    def index(self) -> IdIndex:
        columns = [pq.ParquetFile(handle, metadata=footer).read([self._key])[0] for handle, footer in self._files]
        chunks = [chunk for column in columns for chunk in column.chunks]
        return IdIndex(pa.chunked_array(chunks, self.schema.field(self._key).type))

    def is_replaced(self, ids: pa.Array) -> bool:
        """Whether a file with one of these ids has been deleted, as by `forget`, from a store that is in reach."""
        places = self.index.positions(ids)
        ends = np.cumsum([footer.num_rows for _, footer in self._files])
        for file in np.unique(np.searchsorted(ends, places[places >= 0], "right")):
            path = self._paths[file]
            if self._disk.get_file_info(path).type == fs.FileType.NotFound:
                return self._disk.get_file_info(path.rpartition("/part=")[0]).type != fs.FileType.NotFound
        return False

    def rows(self, ids: pa.Array, columns: Sequence[str]) -> pa.Table:
        """The rows of those ids that the table has, in no set order."""
        schema = pa.schema([self.schema.field(name) for name in columns])
        places = np.unique(self.index.positions(ids))
        places = places[places >= 0]
        groups, pieces = np.searchsorted(self._starts, places, "right") - 1, []
        for run in np.split(np.arange(len(places)), np.flatnonzero(np.diff(groups)) + 1) if len(places) else []:
            number = groups[run[0]]
            (handle, footer), group = self._groups[number]
            read = pq.ParquetFile(handle, metadata=footer).read_row_group(group, columns, use_threads=False)
            found = read.take(places[run] - self._starts[number])
            # A part that was written before a column was added lacks it.
            arrays = [found[name] if name in found.column_names else pa.nulls(len(found)) for name in columns]
            pieces.append(pa.table(arrays, columns).cast(schema))
        return pa.concat_tables(pieces) if pieces else schema.empty_table()
