"""Opening a source: files, a Delta or catalog table, or a frame."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import TimestampType

from stereostore.config.sources import TableSource
from stereostore.errors import InputError
from stereostore.sources.parquet import parquet_parts, spark_type
from stereostore.sources.parts import Part, RawTable, stacked
from stereostore.sources.paths import SourceAddress, data_files, is_local, local_files, spark_address
from stereostore.sources.sql import quoted
from stereostore.sources.textfiles import delimited_parts, json_parts


def open_source(spark: SparkSession, place: SourceAddress, source: TableSource) -> RawTable:
    """The source's rows. An InputError from here does not name the source's key."""
    if place.format == "frame":
        return stacked([Part.of(_frame(spark, source.frame), [])])
    if place.format in ("delta", "table"):
        frame, version = _table(spark, place)
        opened = stacked([Part.of(frame, [])])
        opened.version = version
        return opened
    files, sidecars = files_of(spark, place)
    if place.format == "parquet":
        opened = stacked(parquet_parts(spark, files))
    else:
        opened = stacked((delimited_parts if place.format == "csv" else json_parts)(spark, files, source))
    opened.version, opened.files, opened.sidecars = _fingerprint(files), files, sidecars
    return opened


def files_of(spark: SparkSession, place: SourceAddress) -> tuple[list[str], list[str]]:
    """The source's data files, and the other files beside them."""
    if is_local(place.address):
        found = local_files(place.address)
        found = [file for file in found if Path(file).stat().st_size] or found
    else:
        listing = spark.read.format("binaryFile").load(spark_address(place.address), recursiveFileLookup=True)
        found = sorted(map(unquote, listing.inputFiles()))
    if not (files := data_files(found, place.format)):
        raise InputError(f"there is no file at {place.address}.")
    return files, sorted(set(found) - set(files))


def _table(spark: SparkSession, place: SourceAddress) -> tuple[DataFrame, str]:
    """Pinned to its version, unless it cannot travel in time: a view, another format, or one with a filter or mask."""
    address = place.address if place.format == "table" else spark_address(place.address)
    name = address if place.format == "table" else f"delta.{quoted(address)}"
    try:
        version = spark.sql(f"DESCRIBE HISTORY {name} LIMIT 1").collect()[0]["version"]
        reader = spark.read.format("delta").option("versionAsOf", version)
        frame = (reader.table if place.format == "table" else reader.load)(address)
        frame.schema  # noqa: B018  Spark Connect analyses a plan only when it is asked for the schema
    except AnalysisException:
        if place.format == "delta":
            raise
        return spark.read.table(name), ""
    return frame, f"delta:{version}"


def _frame(spark: SparkSession, frame: Any) -> DataFrame:
    """A Spark frame as it is, and a pandas frame with its named index as a column."""
    if not isinstance(frame, pd.DataFrame):
        return frame
    columns = {}
    for name, values in frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame).items():
        try:
            column = pa.array(values, from_pandas=True)
            columns[str(name)] = column.cast(to_arrow_type(spark_type(column.type, TimestampType())), safe=False)
        except pa.ArrowException:  # a column of mixed types, as pandas leaves it after reading a spreadsheet
            columns[str(name)] = pa.array(values.map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return spark.createDataFrame(pa.table(columns))


def _fingerprint(files: list[str]) -> str:
    """Of a remote file, only the name is at hand."""
    states = [
        (file, (stat := Path(file).stat()).st_size, stat.st_mtime_ns) if is_local(file) else file for file in files
    ]
    return f"files:{hashlib.sha256(str(states).encode()).hexdigest()[:16]}"
