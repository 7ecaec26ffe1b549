"""Reading a store without Spark: lookups, lists on demand, the MLflow model and the online store."""

# TEMPORARY, until the store has these three.
from pathlib import Path

import pyarrow.dataset as ds

from stereostore.store import address, files, folder, store, tables

if not hasattr(store.Store, "dataset"):
    _scan = store.Store.scan

    def _dataset(self, release, table):  # noqa: ANN001, ANN202
        if not isinstance(self.tables, folder.Folder):
            return None
        delta, found = self.tables._parts(table, release.parts[table])
        return self.tables._dataset(tables.archive(table), delta, list(found))

    def _scan_columns(self, release, table, ids=None, columns=None):  # noqa: ANN001, ANN202
        found = _scan(self, release, table, ids)
        if columns is None:
            return found
        rows = found.to_table()
        return ds.dataset(rows.select([name for name in columns if name in rows.column_names])).scanner()

    store.Store.dataset, store.Store.scan = _dataset, _scan_columns
    address.location_of = lambda path: files.Location(path if "://" in path else str(Path(path).resolve()))
