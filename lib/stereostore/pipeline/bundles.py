"""Making the kept releases' serving bundles anew: after users have left them, or from those of an earlier format."""

from collections.abc import Sequence

from stereostore.config import Config
from stereostore.store.release import FORMAT_VERSION, Release
from stereostore.store.store import Store


def outdated(store: Store) -> list[Release]:
    """The retained releases that an earlier format wrote."""
    return [release for release in store.retained() if release.format_version < FORMAT_VERSION]


def rebuild(config: Config, store: Store, releases: Sequence[Release]) -> None:
    """Fit each bundle of these releases to its tables as they now are, and delete the old ones.

    A new bundle takes a new name, and the records change only when all are whole. So readers go on meanwhile, and a
    kill loses only time.
    """
    from stereostore.pipeline.rebuilding import rebuild_bundle

    names: dict[str | None, str] = {}
    timed = config.interactions.timed if config.interactions else False
    for release in sorted(releases, key=lambda one: one.release_id):  # releases that kept their lists share a bundle
        if release.bundle and release.bundle not in names:
            names[release.bundle] = name = f"{store.live.next_id()}.{release.bundle.rpartition('.')[2]}"
            source = release if store.bundle(release.bundle).exists() else release.model_copy(update={"bundle": None})
            with store.bundle(name).writing() as folder:
                rebuild_bundle(store, source, folder, config.model, timed)
    store.amend(
        one.model_copy(update={"bundle": names.get(one.bundle), "format_version": FORMAT_VERSION}) for one in releases
    )
    store.prune()
