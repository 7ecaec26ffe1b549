"""A store deletes and overwrites only what it wrote."""

import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from stereostore import SetupError
from stereostore.store.ownership import OWNER
from stores import drafted, night, opened


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_users_own_folders_among_the_files_stay(tmp_path):
    for name in "bundles/2024-spring-offers", "bundles/000001-abcdef", "scratch/notes":
        (tmp_path / "files" / name).mkdir(parents=True)
        (tmp_path / "files" / name / "mine.txt").write_text("mine")
    before = contents(tmp_path / "files")
    for _ in range(3):
        night(opened(tmp_path / "store", tmp_path / "files"))
    assert before.items() < contents(tmp_path / "files").items()


@pytest.mark.parametrize("format_1", [False, True])
@pytest.mark.parametrize("files", ["files", "prod"])
def test_a_second_store_may_not_share_the_files(tmp_path, files, format_1):
    night(opened(tmp_path / "prod", tmp_path / files))
    if format_1:
        (tmp_path / files / OWNER).unlink()
    before = contents(tmp_path)
    with pytest.raises(SetupError, match="holds the files of another store"):
        night(opened(tmp_path / "dev", tmp_path / files))
    assert contents(tmp_path) == before
    night(opened(tmp_path / "prod", tmp_path / files))


def test_a_store_may_move_away_from_its_files_but_a_copy_may_not_take_them(tmp_path):
    night(opened(tmp_path / "a" / "store", tmp_path / "a" / "files"))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    night(opened(tmp_path / "b" / "store", tmp_path / "b" / "files"))
    shutil.copytree(tmp_path / "a" / "store", tmp_path / "moved")
    with pytest.raises(SetupError, match="another store"):
        night(opened(tmp_path / "moved", tmp_path / "a" / "files"))
    shutil.rmtree(tmp_path / "a" / "store")
    night(opened(tmp_path / "moved", tmp_path / "a" / "files"))


def test_a_folder_with_somebody_elses_table_is_not_taken_over(tmp_path):
    write_deltalake(tmp_path / "recommendations", pa.table({"user_id": ["theirs"]}))
    with pytest.raises(SetupError, match="is not a store, but holds recommendations"):
        opened(tmp_path)


@pytest.mark.parametrize("kind", ["table", "folder", "table in place of ours"])
def test_what_a_user_adds_later_under_a_stores_name_is_not_overwritten(tmp_path, kind):
    store, theirs = opened(tmp_path), tmp_path / "recommendations"
    with store.changing():
        store.publish(drafted(store, table="recommendations" if "ours" in kind else "user_coordinates"), keep=2)
    shutil.rmtree(theirs, ignore_errors=True)
    write_deltalake(theirs / "2024-01" if kind == "folder" else theirs, pa.table({"user_id": ["theirs"]}))
    before = contents(theirs)
    with pytest.raises(SetupError, match="recommendations, which holds something that it did not write"):
        night(store)
    store.prune()
    assert contents(theirs) == before
    shutil.rmtree(theirs)
    night(store)
