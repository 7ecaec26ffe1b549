"""Fitting a definition, writing its tables, and the commands that change which definitions are in use."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from stereostore.config import Config, ConfigLike, load_config
from stereostore.config.features import NO_ENCODER, FeatureSpec
from stereostore.errors import SetupError
from stereostore.pipeline import tracking
from stereostore.pipeline.changing import changing
from stereostore.pipeline.context import RunContext, new_release
from stereostore.pipeline.opening import (
    Progress,
    Spark,
    cluster_of,
    inputs_of,
    moment,
    open_store,
    open_with_sources,
    quiet,
)
from stereostore.pipeline.pinned import read_alike, typed_columns
from stereostore.stereotypes import Definition, Encoder, comparison, evidence, sentences
from stereostore.store.release import Release
from stereostore.store.store import Store

if TYPE_CHECKING:
    from stereostore.sources import Inputs

EVIDENCE = {"label_correlations": evidence.correlations, "number_modes": evidence.modes}


def refit(
    config: ConfigLike, *, date: datetime | str | None = None, spark: Spark = None, progress: Progress = quiet
) -> Release:
    """Fit a candidate definition to the inputs as they are now. Nothing that is live changes.

    Args:
        config: The store's config.
        date: The date of the candidate's record; by default, now.
        spark: The session to use; by default, the active one or a new one.
        progress: Called with the name of each step.

    Returns:
        The record of the run, with the candidate's `definition_id`.

    >>> stereostore.refit("config.yml").outcome
    'candidate'
    """
    now = moment(date)
    config, store = open_with_sources(config, spark)
    tracking.check(config, store)
    progress("Reading the inputs")
    with cluster_of(config, spark) as handle:
        inputs = inputs_of(config, handle, store, now=now)
        with changing(config, store):
            progress("Finding stereotypes")
            live = store.definition(store.release.definition_id) if store.live.release else None
            definition = fit(config, inputs, live)
            reason = "`stereostore diff` shows what would move, and `stereostore promote` makes it live."
            release = new_release(store, inputs, definition, date=now, outcome="candidate", reason=reason)
            write(RunContext(config, handle, store, inputs, definition, release, None, progress), [])
            tracking.log(config, store, release, None, definition)
            store.record(release)
            store.prune()
    return release


def diff(config: ConfigLike, definition: str | None = None, *, spark: Spark = None) -> list[str]:
    """Say what would move if another definition replaced the live one.

    Args:
        config: The store's config.
        definition: A definition's id; by default, the latest candidate's.
        spark: The session, for a store in a catalog.

    Returns:
        Lines of text.

    >>> live = stereostore.Reader("config.yml").definition.id
    >>> stereostore.diff("config.yml", live)[0].endswith("nothing would move.")
    True
    """
    store = open_store(load_config(config), spark)
    old, new = store.definition(store.release.definition_id), store.definition(definition or candidate(store))
    rows = store.scan(store.release, "stereotypes").to_table().to_pylist()
    return comparison.differences(old, new, {(row["entity"], row["index"]): row["share"] for row in rows})


def pin(config: ConfigLike, definition: str | None = None, *, remove: bool = False, spark: Spark = None) -> list[str]:
    """Have a definition get fresh rows every night, also when it is not live.

    Args:
        config: The store's config.
        definition: A definition's id; by default, the live one's.
        remove: Take the pin away instead.
        spark: The session, for a store in a catalog.

    Returns:
        The ids of all the pinned definitions.

    >>> len(stereostore.pin("config.yml")), stereostore.pin("config.yml", remove=True)
    (1, [])
    """
    config = load_config(config)
    store = open_store(config, spark)
    live = store.release.definition_id
    chosen = store.definition(definition or live).id
    with changing(config, store, purge=False):
        store.advance(pins=sorted({*store.live.pins} - {chosen} if remove else {*store.live.pins, chosen}))
    return store.live.pins


def candidate(store: Store) -> str:
    """The id of the definition that the last `refit` made."""
    found = [release.definition_id for release in store.releases().values() if release.outcome == "candidate"]
    if not found:
        raise SetupError("There is no candidate definition. `stereostore refit` makes one.")
    return found[-1]


def fit(config: Config, inputs: "Inputs", live: Definition | None = None) -> Definition:
    """Find the stereotypes of the items and the users.

    Args:
        config: It names the features.
        inputs: The checked tables.
        live: A definition whose sentence encoders need not be downloaded again.
    """
    from stereostore.spark.coordinates import fits_driver
    from stereostore.spark.discovery import discover_in

    encoders, load = {}, partial(_sentence_model, config, live)
    for entity, specs in config.features.items():
        columns, rows = typed_columns(config, [], entity, specs), getattr(inputs, f"{entity}s").where("listed")
        if specs and fits_driver(inputs.rows[f"{entity}s"], specs):
            rows = rows.select(*columns.values()).toArrow()
        encoders[entity] = discover_in(rows, specs, columns, private=entity == "user", load_encoder=load)
        for name, feature in encoders[entity].features.items():
            if unknown := feature.unmatched():
                raise SetupError(
                    f"The config of {entity} feature {name!r} names {', '.join(map(repr, unknown))}, which is no "
                    "stereotype and no grouped label. Mend `rename`, `together` or `apart`.",
                )
    return Definition(encoders["item"], encoders["user"])


def write(context: RunContext, pinned: Sequence[Definition]) -> None:
    """The definition's file, what its discovery saw, and the names of its columns and of the pinned ones."""
    definition = context.definition
    if not context.parent or context.parent.definition_id != definition.id:
        context.store.save_definition(definition)
    if any(encoder.evidence for encoder in definition.encoders.values()):
        for table, rows in EVIDENCE.items():
            context.write(table, _with_id(definition, rows(definition)))
    else:
        for earlier in context.store.retained():
            if earlier.definition_id == definition.id:
                context.inherit(*EVIDENCE, source=earlier)
    if context.unchanged("names"):
        context.inherit("column_names")
    else:
        context.write(
            "column_names", pa.concat_tables(_with_id(one, one.column_names()) for one in [definition, *pinned])
        )


def mismatch(config: Config, definition: Definition) -> str:
    """How the config's features differ from the definition's; empty if they do not."""
    found = []
    for entity, wanted in config.features.items():
        encoder = definition.encoders[entity]
        fitted = encoder.specs
        for name in sorted({*wanted, *fitted}):
            if wanted.get(name) != fitted.get(name) and not _only_moved(config, encoder, name, wanted.get(name)):
                how = "is new" if name not in fitted else "is gone" if name not in wanted else "has other settings"
                found.append(f"{entity} feature {name!r} {how}")
    return "; ".join(found)


def _only_moved(config: Config, encoder: Encoder, name: str, spec: FeatureSpec | None) -> bool:
    """Whether the spec differs from the feature's only in naming another folder with the same sentence encoder."""
    model, folder = encoder.sentence_models.get(name), Path(config.resolve(getattr(spec, "encoder", NO_ENCODER)))
    if not (model and spec and read_alike(spec, encoder.specs[name]) and folder.is_dir()):
        return False
    return sentences.digest_of(sentences.files_in(folder)) == model.digest


def _sentence_model(config: Config, live: Definition | None, name: str) -> sentences.SentenceModel:
    """A folder beside the config comes first, then the store's copy, and then the hub."""
    if Path(folder := config.resolve(name)).is_dir():
        return sentences.load(folder)
    for encoder in live.encoders.values() if live else ():
        for feature, model in encoder.sentence_models.items():
            if encoder.features[feature].spec.encoder == name:
                return model
    return sentences.load(name)


def _with_id(definition: Definition, table: pa.Table) -> pa.Table:
    return table.add_column(0, "definition_id", pa.repeat(definition.id, len(table)))
