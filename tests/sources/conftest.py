from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from stereostore.config import load_config
from stereostore.errors import InputError
from stereostore.sources import read_inputs
from stereostore.spark.session import cluster


def _order(row):
    """By id, and then for events by time."""
    return row[:2], str(row[4:5])


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes, or columns as Parquet, and gives the file's name."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def read(spark, tmp_path):
    """Reads the sections of a config, or a config file, and gives the inputs with each frame as sorted tuples."""

    def read(path=None, *, options=None, **sections):
        if path is None:
            path = tmp_path / "config.yml"
            path.write_text(yaml.safe_dump({"store": "store", **sections}))
        with cluster(spark) as handle:
            config = load_config(path)
            inputs = vars(read_inputs(handle, config, **(options or {})))
            frames = {name: value for name, value in inputs.items() if hasattr(value, "collect")}
            if not config.items.listed_at:
                frames["items"] = frames["items"].drop("listed_at")
            rows = {name: sorted(map(tuple, frame.collect()), key=_order) for name, frame in frames.items()}
            return SimpleNamespace(**inputs | rows | {"notes": "\n".join(inputs["notes"])})

    return read


@pytest.fixture
def refused(read):
    """The problems of a config, one a line."""

    def refused(**sections):
        with pytest.raises(InputError) as caught:
            read(**sections)
        assert "\tat " not in str(caught.value)
        return str(caught.value)

    return refused
