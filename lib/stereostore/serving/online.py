"""The online store: a Feast repository over the live tables, kept in Redis or Valkey."""

import hashlib
import os
import re
from datetime import UTC, datetime
from itertools import compress, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from stereostore.errors import SetupError, StereostoreError, require
from stereostore.serving.lookup import IdIndex
from stereostore.store.release import KEYS, PRIVATE
from stereostore.store.store import Store

LISTS = {
    "recommendations": "item_id",
    "new_item_recommendations": "item_id",
    "similar_items": "similar_item_id",
}
"""The lists that go online, and what each lists. Audiences stay out: `forget` finds users by their keys alone."""
VIEWS = [*(name for name, key in KEYS.items() if len(key) == 1 and name not in PRIVATE), *LISTS]
FEAST_TYPES = {"string": "String", "bool": "Bool", "int32": "Int32", "int64": "Int64", "float": "Float32"}
FEAST_TYPES |= {"double": "Float64"}
BATCH_ROWS = 10_000
LOCAL_SETTINGS = {"provider": "local", "registry": "registry.db", "entity_key_serialization_version": 3}
MARK = "# `stereostore feast` writes this file anew.\n"
DEFINITIONS = """from feast import Entity, FeatureView, Field, FileSource, PushSource, ValueType
from feast.data_format import DeltaFormat
from feast.types import Array, Bool, Float32, Float64, Int32, Int64, String


def view(name, entity, **types):
    table = FileSource(name=name, path={tables!r} + "/" + name, file_format=DeltaFormat(), timestamp_field="written_at")
    source = PushSource(name=name + "_push", batch_source=table)
    schema = [Field(name=column, dtype=dtype) for column, dtype in types.items()]
    return FeatureView(name=name, entities=[entity], schema=schema, source=source)

"""


def materialise(store: Store, repository: Path, redis: str | None) -> dict[str, int]:
    """Write the repository, register its views, and make the online store hold the live release."""
    feast = require("feast", "feast")
    settings, views = _write_settings(store, repository, redis), [name for name in VIEWS if name in store.release.parts]
    code = _definitions(store, {name: _rows(store, name, pa.array([])).schema for name in views})
    (repository / "stereostore_views.py").write_text(code, "utf-8")
    # The record comes first, so that `forget` reaches whatever a killed command has written.
    record = yaml.safe_dump({key: settings[key] for key in ("project", "online_store")}).encode()
    (store.files / "online" / f"{hashlib.sha256(record).hexdigest()[:16]}.yaml").save(record)
    _delete_stale(store, record)
    online, counts = feast.FeatureStore(str(repository)), {}
    objects: dict[str, Any] = {}
    exec(code, objects)
    online.apply([objects[name] for name in ("item", "user", *views)])
    written_at = datetime.now(UTC)
    for name in views:
        rows = _rows(store, name, _ids(store, _entity(name)))
        for batch in rows.to_batches(BATCH_ROWS):
            # Objects, since pandas would turn integers beside a gap into floats.
            frame = batch.to_pandas(integer_object_nulls=True).assign(written_at=written_at)
            online.write_to_online_store(name, frame)
        counts[name] = len(rows)
    return counts


def purge(store: Store) -> None:
    """Fill every online store that was ever filled anew, from the tables that the forgotten users have left.

    Deleting their keys would not do, since similar items and embeddings were made with them. The repository may be on
    another machine, so a temporary one stands in.
    """
    for name in (store.files / "online").names():
        if not (name.endswith(".yaml") and (record := (store.files / "online" / name).load())):
            continue
        try:
            in_use = _delete_stale(store, record)
        except StereostoreError as error:
            raise StereostoreError(f"{error} If it is gone for good, delete {store.files}/online/{name}.") from error
        if in_use:  # a server that its owner has emptied stays empty
            with TemporaryDirectory() as folder:
                _save_settings(Path(folder), LOCAL_SETTINGS | yaml.safe_load(record))
                materialise(store, Path(folder), None)


def _write_settings(store: Store, repository: Path, redis: str | None) -> dict[str, Any]:
    """A `feature_store.yaml` that exists is the user's to edit, and only `redis` changes it."""
    path = repository / "feature_store.yaml"
    if path.exists():
        settings = yaml.safe_load(path.read_bytes())
        if not (repository / "stereostore_views.py").exists():
            raise SetupError(f"{repository} is another Feast repository. Give this store a folder of its own.")
    elif not redis:
        raise SetupError("A new repository needs `--redis HOST:PORT`.")
    else:
        # Two stores that share a server must not share keys.
        project = f"stereostore_{hashlib.sha256(store.address.tables.encode()).hexdigest()[:8]}"
        settings = {"project": project, **LOCAL_SETTINGS, "online_store": {"type": "redis", "skip_dedup": True}}
    if redis:
        if not re.match(r"[^:/,]+:\d+(,|$)", os.path.expandvars(redis)):
            raise SetupError("Write the server as HOST:PORT, with any options after commas: `cache:6379,db=1`.")
        settings["online_store"]["connection_string"] = redis
        _save_settings(repository, settings)
    if settings["online_store"].get("type") != "redis":
        raise SetupError(f"The online store in {path} must have `type: redis`, so that `forget` can reach it.")
    return settings


def _save_settings(repository: Path, settings: dict[str, Any]) -> None:
    repository.mkdir(parents=True, exist_ok=True)
    (repository / "stereostore_views.py").touch()
    (repository / "feature_store.yaml").write_text(yaml.safe_dump(settings, sort_keys=False), "utf-8")


def _entity(table: str) -> str:
    return KEYS[table][0].removesuffix("_id")


def _ids(store: Store, entity: str) -> pa.Array:
    return store.scan(store.release, f"{entity}_coordinates", columns=[f"{entity}_id"]).to_table()[0].combine_chunks()


def _rows(store: Store, table: str, ids: pa.Array) -> pa.Table:
    """A row for every id, so that nothing of an earlier release stays: null where the table has none."""
    key, scanner = KEYS[table][0], store.scan(store.release, table)
    rows = scanner.to_table() if len(ids) else scanner.projected_schema.empty_table()
    if table in LISTS:
        rows = rows.sort_by([(key, "ascending"), ("rank", "ascending")])
        groups = rows.group_by(key, use_threads=False).aggregate([(LISTS[table], "list"), ("score", "list")])
        rows = groups.rename_columns({f"{LISTS[table]}_list": "items", "score_list": "scores"})
    ids = ids.cast(rows[key].type)
    rows = rows.select([field.name for field in rows.schema if _feast_type(field.type)])
    rows = rows.take(pc.index_in(ids, rows[key])).drop_columns(key).append_column(key, ids)
    return rows.append_column("live_release_id", pa.repeat(store.release.release_id, len(ids)))


def _feast_type(kind: pa.DataType) -> str | None:
    if pa.types.is_list(kind):
        return (inner := FEAST_TYPES.get(str(kind.value_type))) and f"Array({inner})"
    return FEAST_TYPES.get(str(kind))


def _definitions(store: Store, schemas: dict[str, pa.Schema]) -> str:
    lines = [MARK + DEFINITIONS.format(tables=store.address.tables)]
    for entity, kind in store.release.id_types.items():
        value_type = "ValueType.INT64" if kind == "bigint" else "ValueType.STRING"
        lines.append(f'{entity} = Entity(name="{entity}", join_keys=["{entity}_id"], value_type={value_type})')
    for name, schema in schemas.items():
        types = ", ".join(f"{field.name}={_feast_type(field.type)}" for field in schema)
        lines.append(f'{name} = view("{name}", {_entity(name)}, {types})')
    return "\n".join(lines) + "\n"


def _delete_stale(store: Store, record: bytes) -> bool:
    """Delete the keys whose id, or one of whose views, the live release lacks. Returns whether there was any key.

    Feast has no call for it, so this goes by its documented format. A key is the entity's and then the project's name,
    and it has a field `_ts:VIEW` for each view.
    """
    require("feast", "feast")
    from feast.infra.key_encoding_utils import deserialize_entity_key, serialize_entity_key_prefix
    from feast.infra.online_stores.redis import RedisOnlineStore, RedisOnlineStoreConfig
    from redis import RedisError

    settings, in_use = yaml.safe_load(os.path.expandvars(record.decode())), False
    project, gone = settings["project"].encode(), {f"_ts:{name}".encode() for name in {*VIEWS} - {*store.release.parts}}
    try:
        client = RedisOnlineStore()._get_client(RedisOnlineStoreConfig(**settings["online_store"]))
        for entity in "item", "user":
            live = IdIndex(_ids(store, entity))
            found = client.scan_iter(serialize_entity_key_prefix([f"{entity}_id"]) + b"*" + project, BATCH_ROWS)
            while keys := list(islice(found, BATCH_ROWS)):
                values = [deserialize_entity_key(key.removesuffix(project)).entity_values[0] for key in keys]
                ids = pa.array([str(getattr(value, value.WhichOneof("val"))) for value in values])
                in_use, requests = True, client.pipeline(transaction=False)
                for key in keys:
                    requests.hkeys(key)
                outdated = [not gone.isdisjoint(fields) for fields in requests.execute()]
                if stale := list(compress(keys, (live.positions(ids) < 0) | outdated)):
                    client.delete(*stale)
    except RedisError as error:
        raise StereostoreError(f"The online store cannot be reached: {error}") from error
    return in_use
