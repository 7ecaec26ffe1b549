"""The config file of a store."""

import re
from pathlib import Path

import yaml
from pydantic import Field, PrivateAttr, ValidationError

from stereostore.config.features import FeatureSpec
from stereostore.config.model import Model
from stereostore.config.operations import Gates, Retention, Tracking
from stereostore.config.section import Section
from stereostore.config.sources import Entities, Friends, Interactions, ItemSource
from stereostore.errors import SetupError


class Config(Section):
    store: str
    """A folder, a URI, or catalog.schema."""
    files: str | None = None
    """The folder or Volume for definitions and serving bundles; by default, the store's folder."""
    items: ItemSource
    users: Entities | None = None
    interactions: Interactions | None = None
    friends: Friends | None = None
    model: Model = Model()
    gates: Gates = Gates()
    retention: Retention = Retention()
    tracking: Tracking = Tracking()
    memory_gb: float = Field(8, gt=0)
    """The driver's budget for training. Past it, all heavy steps run on a cluster, if there is one. It is no cap."""
    spark: dict[str, str | int | bool] = {}  # noqa: RUF012
    """Settings for the Spark session, when the job starts its own."""

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    def resolve(self, path: str) -> str:
        """A URI as it is; any other path made absolute, from the config file's folder."""
        return path if re.match(r"\w\w+:/", path) else str((self._folder / Path(path).expanduser()).resolve())

    @property
    def features(self) -> dict[str, dict[str, FeatureSpec]]:
        """The features of `item` and `user`, in order of name, so that the order in the file does not matter."""
        users = self.users.features if self.users else {}
        return {"item": dict(sorted(self.items.features.items())), "user": dict(sorted(users.items()))}


ConfigLike = Config | dict | str | Path


def load_config(config: ConfigLike) -> Config:
    """A checked config, from a YAML file or from a dict whose paths are relative to the working folder."""
    if isinstance(config, Config):
        return config
    try:
        loaded = Config.model_validate(
            config if isinstance(config, dict) else yaml.safe_load(Path(config).read_bytes())
        )
    except (OSError, yaml.YAMLError) as error:
        raise SetupError(f"Cannot read the config: {error}") from error
    except ValidationError as error:
        lines = [
            f"{'.'.join(map(str, problem['loc'])) or 'config'}: "
            + ("unknown key" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        ]
        raise SetupError("The config is not valid:\n  " + "\n  ".join(lines)) from error
    if not isinstance(config, dict):
        loaded._folder = Path(config).resolve().parent
    return loaded
