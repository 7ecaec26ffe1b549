"""Parquet files, each read by the types in its own footer."""

import re
from collections import Counter, defaultdict
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from pyspark.sql import types as st
from pyspark.sql.pandas.types import from_arrow_type

from stereostore.errors import InputError
from stereostore.sources.failures import SPARK_ERRORS
from stereostore.sources.parts import HELPERS, Part, positional
from stereostore.sources.paths import is_local, spark_patterns
from stereostore.sources.sql import literal

_FOOTER = "substring(content, -8 - int(conv(hex(concat({})), 16, 10)))".format(
    ", ".join(f"substring(content, {place}, 1)" for place in (-5, -6, -7, -8))
)
"""SQL for the end of a Parquet file: the footer, its length as four little-endian bytes, and PAR1."""

_WIDER_THAN_UNSIGNED = {8: st.ShortType(), 16: st.IntegerType(), 32: st.LongType(), 64: st.DecimalType(20, 0)}


def parquet_parts(spark: SparkSession, files: list[str]) -> list[Part]:
    """A part for each schema. Spark would take one file's schema for all, and refuses nanoseconds and UUIDs."""
    footers: dict[str, str | pa.BufferReader] = {file: file for file in files}
    if not is_local(files[0]):
        # Only Spark may have the credentials, and it fetches a whole file for its footer. Most sources need none.
        with suppress(*SPARK_ERRORS):
            if spark.conf.get("spark.sql.legacy.parquet.nanosAsLong", "false") == "false":
                return [Part.of(spark.read.parquet(*spark_patterns(files), mergeSchema=True), files)]
        ends = spark.read.format("binaryFile").load(spark_patterns(files)).selectExpr("path", _FOOTER).collect()
        footers = {path: pa.BufferReader(b"PAR1" + (end or b"")) for path, end in sorted(ends)}
    groups = defaultdict(list)
    for file, footer in footers.items():
        try:
            with pq.ParquetFile(footer, coerce_int96_timestamp_unit="us") as opened:
                groups[pa.struct(opened.schema_arrow)].append(file)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{file} is not a whole Parquet file ({error}). Write it again, or remove it.") from error
    return [_part(spark, kind, group) for kind, group in groups.items()]


def _part(spark: SparkSession, kind: pa.StructType, files: list[str]) -> Part:
    fields = _distinct_fields(kind)
    schema = st.StructType([st.StructField(field.name, spark_type(field.type, st.LongType())) for field in fields])
    part = Part.of(spark.read.schema(schema).parquet(*spark_patterns(files)), files)
    names = positional(part.names)
    columns = [_converted(name, field.type) for name, field in zip(names, fields, strict=True)]
    if columns == names:
        return part
    return part._replace(frame=part.frame.selectExpr(*columns, *HELPERS).toDF(*names, *HELPERS))


def spark_type(kind: pa.DataType, nanoseconds: st.DataType) -> st.DataType:
    """The type as which Spark can read values of an Arrow type. `nanoseconds` is that for such timestamps."""
    if isinstance(kind, pa.BaseExtensionType):
        return spark_type(kind.storage_type, nanoseconds)
    if pa.types.is_dictionary(kind):
        return spark_type(kind.value_type, nanoseconds)
    if pa.types.is_struct(kind):
        return st.StructType([st.StructField(f.name, spark_type(f.type, nanoseconds)) for f in _distinct_fields(kind)])
    if pa.types.is_map(kind):
        return st.MapType(spark_type(kind.key_type, nanoseconds), spark_type(kind.item_type, nanoseconds))
    if pa.types.is_nested(kind):
        return st.ArrayType(spark_type(kind.value_type, nanoseconds))
    if pa.types.is_timestamp(kind):
        return nanoseconds if kind.unit == "ns" else st.TimestampType()
    if pa.types.is_unsigned_integer(kind):
        return _WIDER_THAN_UNSIGNED[kind.bit_width]
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        return st.LongType() if kind.bit_width == 64 else st.IntegerType()
    others = {pa.null(): st.IntegerType(), pa.date64(): st.DateType(), pa.string_view(): st.StringType()}
    with suppress(TypeError):
        return others.get(kind) or from_arrow_type(kind)
    return st.BinaryType()  # so that only a config that uses the column is refused


def _distinct_fields(kind: pa.StructType) -> list[pa.Field]:
    """Spark reads no field whose name differs from another's only in letter case."""
    counts = Counter(field.name.lower() for field in kind)
    return [field for field in kind if counts[field.name.lower()] == 1]


def _converted(sql: str, kind: pa.DataType) -> str:
    """SQL for the values that were read as `spark_type` says: nanoseconds become times, and UUIDs text."""
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return f"timestamp_micros({sql} div 1000)"
    if kind == pa.uuid():
        return f"regexp_replace(lower(hex({sql})), '(.{{8}})(.{{4}})(.{{4}})(.{{4}})', '$1-$2-$3-$4-')"
    if pa.types.is_null(kind):
        return "null"
    if not re.search(r"timestamp\[ns|uuid|null", str(kind).replace("not null", "")):
        return sql
    if pa.types.is_struct(kind):
        names = {literal(field.name): field.type for field in _distinct_fields(kind)}
        return f"named_struct({', '.join(f'{name}, ' + _converted(f'{sql}[{name}]', names[name]) for name in names)})"
    if pa.types.is_map(kind):
        return f"transform_values({sql}, (key, value) -> {_converted('value', kind.item_type)})"
    return f"transform({sql}, value -> {_converted('value', kind.value_type)})" if pa.types.is_nested(kind) else sql
