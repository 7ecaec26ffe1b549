"""What the steps of one run share."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from stereostore.config import Config
from stereostore.pipeline.opening import Progress
from stereostore.spark.session import Cluster
from stereostore.stereotypes import Definition
from stereostore.store.files import Location
from stereostore.store.release import Release
from stereostore.store.store import Store
from stereostore.store.tables import Rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from stereostore.sources import Inputs


@dataclass(frozen=True)
class RunContext:
    """One run's settings and inputs, and the release that it is making."""

    config: Config
    cluster: Cluster
    store: Store
    inputs: "Inputs"
    definition: Definition
    release: Release
    """Tonight's, which the steps fill in."""
    parent: Release | None
    progress: Progress

    @property
    def scratch(self) -> Location:
        """A folder that executors can read, deleted when the run ends."""
        return self.store.scratch(self.release.release_id)

    def write(self, table: str, rows: Rows, suffix: str = "") -> None:
        self.store.write(self.release, table, rows, suffix)

    def frame(self, table: str, release: Release | None = None) -> "DataFrame":
        return self.store.frame(self.cluster.spark, release or self.release, table)

    def inherit(self, *tables: str, source: Release | None = None) -> None:
        """Take over the tables that the parent, or another release, has."""
        if source := source or self.parent:
            self.release.parts |= {table: source.parts[table] for table in tables if table in source.parts}

    def unchanged(self, what: str) -> bool:
        """Whether the parent was made from the same content."""
        return self.parent is not None and self.parent.digests.get(what) == self.release.digests.get(what)


def new_release(store: Store, inputs: "Inputs", definition: Definition, **fields: object) -> Release:
    """The record of a run that is starting, with what its inputs and its definition say of themselves."""
    frames = {"item": inputs.items, "user": inputs.users}
    return Release.model_validate(
        {
            "release_id": store.live.next_id(),
            "parent_id": store.live.release and store.live.release.release_id,
            "definition_id": definition.id,
            "started": datetime.now(UTC),
            "id_types": {entity: dict(frame.dtypes)[f"{entity}_id"] for entity, frame in frames.items()},
            "versions": inputs.versions,
            "figures": {f"rows/{table}": count for table, count in inputs.rows.items()},
            "notes": inputs.notes + [f"{e}s: {n}" for e, encoder in definition.encoders.items() for n in encoder.notes],
            **fields,
        }
    )
