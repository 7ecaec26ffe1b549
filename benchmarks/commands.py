"""The other commands, on the folder that scale.py leaves: python benchmarks/commands.py FOLDER

It changes the store, and the prices of a hundredth of the items.
"""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measure import stereostore

from stereostore.pipeline.starting import ROW_GROUP


def main(folder: Path) -> None:
    def report(words: str, remark: str = "") -> None:
        name, *arguments = words.split()
        print(f"{stereostore(name, folder / 'config.yml', *arguments).seconds:7.1f} s  {words}{remark}", flush=True)

    for words in "releases", "explain --item item-7 --user user-7", "export recommendations out.parquet", "check":
        report(words)
    report("run", ", with nothing changed")
    items = pq.read_table(folder / "items.parquet")
    prices = items["price"].to_numpy().copy()
    prices[::100] *= 2
    items = items.set_column(items.column_names.index("price"), "price", pa.array(prices, from_pandas=True))
    pq.write_table(items, folder / "items.parquet", row_group_size=ROW_GROUP)
    for words in "run --coordinates-only", "rollback", "refit", "diff", "forget user-7":
        report(words)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
