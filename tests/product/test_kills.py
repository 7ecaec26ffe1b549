"""Every command, killed before each of its writes, first writes included.

A command runs once, and the shop's folder is copied before each write. Each copy is what a kill would have left.
The tests follow one store, and run in order.
"""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import stereostore
from shop import Shop, files_holding
from stereostore.pipeline import tracking
from stereostore.store.files import Location
from stereostore.store.folder import Folder
from stereostore.store.release import KEYS, PRIVATE
from stereostore.store.tombstones import Tombstones
from stores import frozen, opened, shown_parts

pytestmark = pytest.mark.slow
WRITES = [
    *((Folder, name) for name in ("create_live", "swap_live", "append", "_commit", "drop", "erase")),
    (Location, "save"),
    *((tracking, name) for name in ("log", "follow", "forget")),
]
LEAVER = "user-79"


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("kills"), spark)


@contextmanager
def kills(shop, folder):
    """Gives a list that fills with (the write that was next, the copy's config)."""
    copies = []

    def link(source, target):  # a store never writes into a file that it has made, but SQLite and the tests do
        (os.link if "/store/" in source and not source.endswith((".db", ".lock")) else shutil.copy)(source, target)

    def copying(name, write):
        def wrapper(*arguments, **options):
            ignored = shutil.ignore_patterns("code")  # a logged model's copy of the package is most of the files
            copy = shutil.copytree(shop.folder, folder / str(len(copies)), copy_function=link, ignore=ignored)
            copies.append((f"{name} {arguments[1]}" if name == "_commit" else name, copy / "config.yml"))
            return write(*arguments, **options)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in WRITES:
            patch.setattr(owner, name, copying(name, getattr(owner, name)))
        yield copies


def assert_whole(config):
    """All that is retained can be read, and the next command brings the rest into line."""
    folder = config.with_name("store")
    store = opened(folder)
    wholes = [release.parts for release in store.releases().values()]
    for table in KEYS:
        assert shown_parts(folder, table) in [set(), *({*parts.get(table, [])} for parts in wholes)]
    with store.changing():
        retained = store.retained()
    assert not (store.files / "scratch").names()
    for table in KEYS:
        assert store.tables.parts(table) == {part for release in retained for part in release.parts.get(table, [])}
        if store.live.release and table not in PRIVATE:
            assert shown_parts(folder, table) == {*store.release.parts.get(table, [])}
    bundles = {path.parent.name for path in folder.glob("bundles/*/definition.json")}
    assert bundles == {release.bundle for release in retained if release.bundle}
    return store


def again(command, copies, write, spark=None, **options):
    """Run the command on the copy that was made before this write, which is then not checked as the others are."""
    config = copies.pop([name for name, _ in copies].index(write))[1]
    getattr(stereostore, command)(config, spark=spark, **options)
    return assert_whole(config)


def test_the_first_night_and_the_first_lists(shop, spark, tmp_path):
    with kills(shop, tmp_path) as copies:
        shop.run(date="2025-01-01", coordinates_only=True)
        shop.run(date="2025-01-02")
    assert len(copies) > 40
    assert again("run", copies, "_commit archive_recommendations", spark).release.bundle
    assert {len(assert_whole(config).live.kept) for _, config in copies} == {0, 1, 2}


def test_refit_pin_and_the_first_promote(shop, spark, tmp_path):
    items = shop.settings()["items"]
    del items["features"]["brand"]
    shop.configure(items=items)
    with kills(shop, tmp_path) as copies:
        shop.refit()
        shop.pin()
        promoted = shop.promote(date="2025-01-03")
    store = again("promote", copies, "_commit archive_pinned_item_coordinates", spark)
    assert store.release.definition_id == promoted.definition_id
    assert len({assert_whole(config).release.definition_id for _, config in copies}) == 2


def test_backfill(shop, tmp_path):
    with kills(shop, tmp_path) as copies:
        past = shop.backfill("2025-01-02")
    assert {assert_whole(config).release.release_id for _, config in copies} == {past.parent_id}


def test_rollback_goes_back_one_release_however_often_it_is_begun(shop, tmp_path):
    with kills(shop, tmp_path) as copies:
        target = shop.rollback()
    for _, config in {*copies[::3], *copies[-2:]}:
        assert stereostore.rollback(config).release_id == target.release_id
    for _, config in copies:
        store = assert_whole(config)
        assert store.release.parent_id == target.release_id or store.release.release_id == target.release_id
    assert shop.rollback().release_id == target.parent_id
    shop.rollback(target.release_id)


def test_forget_counts_as_done_only_when_it_is(shop, tmp_path):
    with kills(shop, tmp_path) as copies:
        shop.forget([LEAVER])
    assert files_holding(shop.store, LEAVER) == []
    for write in "_commit archive_user_state", "erase":
        store = again("forget", copies, write, users=[LEAVER])
        assert (store.live.purged, files_holding(Path(store.address.tables), LEAVER)) == (1, [])
    for _, config in copies:
        store = assert_whole(config)
        assert len(Tombstones(store)) >= store.live.purged == 0


def test_the_migration(tmp_path):
    shop = frozen(1, tmp_path / "shop")
    with kills(shop, tmp_path / "copies") as copies:
        shop.rollback()
    between_two_commits = [name for name, _ in copies].index("append") + 1
    assert stereostore.migrate(copies[between_two_commits][1]).format_version == 2
    for _, config in copies:
        store = assert_whole(config)
        assert store.live.purged == 0 or config == copies[between_two_commits][1] or store.release.format_version == 1
