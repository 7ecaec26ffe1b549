"""Reading the features of pinned definitions beside those of the config."""

from collections.abc import Sequence

from stereostore.config import Config
from stereostore.config.features import FeatureSpec
from stereostore.errors import SetupError
from stereostore.stereotypes import Definition
from stereostore.values import columns_of


def with_features_of(config: Config, pinned: Sequence[Definition]) -> Config:
    """The config, also reading each feature that a pinned definition has and it lacks, under a name of its own."""
    sections = {}
    for entity in config.features:
        section = getattr(config, f"{entity}s")
        if extra := _extra_features(config, pinned, entity):
            if section is None:
                raise SetupError("A pinned definition has user features. Restore `users`, or run `pin --remove`.")
            joins = [
                join.model_copy(
                    update={"features": (*join.features, *(a for a, (n, _) in extra.items() if n in join.features))}
                )
                for join in section.joins
            ]
            features = section.features | {alias: _with_column(*feature) for alias, feature in extra.items()}
            sections[f"{entity}s"] = section.model_copy(update={"features": features, "joins": tuple(joins)})
    return config.model_copy(update=sections)


def typed_columns(
    config: Config, pinned: Sequence[Definition], entity: str, specs: dict[str, FeatureSpec]
) -> dict[str, str]:
    """The column of each of these features, in inputs that were read `with_features_of` the pinned definitions."""
    read = {name: (name, spec) for name, spec in config.features[entity].items()}
    read |= _extra_features(config, pinned, entity)
    features = [read[alias] for alias in sorted(read)]
    return {
        name: next(
            f"f{at}"
            for at, (its_name, its_spec) in enumerate(features)
            if its_name == name and read_alike(its_spec, spec)
        )
        for name, spec in specs.items()
    }


def read_alike(one: FeatureSpec | None, other: FeatureSpec) -> bool:
    """Whether the specs are the same but for their `encoder`, which has no part in reading a column."""
    return one is not None and one.model_dump(exclude={"encoder"}) == other.model_dump(exclude={"encoder"})


def _extra_features(config: Config, pinned: Sequence[Definition], entity: str) -> dict[str, tuple[str, FeatureSpec]]:
    return {
        f"{name} (pinned in {definition.id})": (name, spec)
        for definition in pinned
        for name, spec in definition.encoders[entity].specs.items()
        if not read_alike(config.features[entity].get(name), spec)
    }


def _with_column(name: str, spec: FeatureSpec) -> FeatureSpec:
    return spec.model_copy(update={"column": name}) if columns_of(name, spec) == [name] else spec
