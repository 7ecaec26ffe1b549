import pickle
import tempfile

import pytest
from deltalake import DeltaTable

from stereostore import ConflictError, SetupError
from stereostore.store.files import Location
from stores import drafted, night, opened, shown_parts


@pytest.fixture(params=["volume", pytest.param("s3", marks=pytest.mark.slow)])
def remote(request, tmp_path, monkeypatch):
    """A folder that cannot be mapped where it lies, and the machine's cache of it."""
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "cache"))
    if request.param == "s3":
        return Location(request.getfixturevalue("s3")) / "a%20b"
    monkeypatch.setattr(Location, "on_disk", False)
    return Location(str(tmp_path / "volume"))


def fill(location, text):
    with location.writing() as folder:
        (folder / "model").mkdir()
        (folder / "model" / "arrays").write_text(text)


def cached(tmp_path):
    return sorted(path.read_text() for path in (tmp_path / "cache").rglob("arrays"))


def test_a_folder_on_a_disk_is_used_in_place(tmp_path):
    fill(location := Location(str(tmp_path / "bundle")), "one")
    assert location.local() == tmp_path / "bundle"
    assert location.is_complete()


def test_another_machine_fetches_a_folder_once_and_drops_it_when_it_is_gone(remote, tmp_path, monkeypatch):
    with monkeypatch.context() as driver:
        driver.setattr(tempfile, "tempdir", str(tmp_path))
        fill(remote / "first", "one")
        fill(remote / "second", "two")
    arrays = pickle.loads(pickle.dumps(remote / "first")).local() / "model" / "arrays"
    fetched = arrays.stat().st_mtime_ns
    assert ((remote / "first").local() / "model" / "arrays").stat().st_mtime_ns == fetched
    assert cached(tmp_path) == ["one"]
    with monkeypatch.context() as driver:
        driver.setattr(tempfile, "tempdir", str(tmp_path))
        (remote / "first").delete()
    (remote / "second").local()
    assert cached(tmp_path) == ["two"]
    fill(remote / "second", "three")
    assert ((remote / "second").local() / "model" / "arrays").read_text() == "three"
    remote.delete()
    assert cached(tmp_path) == []


def test_half_an_upload_is_never_served(remote):
    (remote / "bundle" / "arrays").save(b"half")
    with pytest.raises(SetupError, match="no complete folder"):
        (remote / "bundle").local()


@pytest.mark.slow
def test_a_store_lives_wholly_on_s3_and_one_of_two_writers_wins(s3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = [night(opened(s3), value).release_id for value in "abc"]
    slow = opened(s3)
    late = drafted(slow, "late")
    last = night(store := opened(s3), "d")
    with pytest.raises(ConflictError):
        slow.publish(late, keep=2)
    assert DeltaTable(f"{s3}/recommendations").to_pandas().user_id.tolist() == ["d"]
    assert shown_parts(s3, "recommendations") == {last.release_id}
    assert store.tables.parts("recommendations") == {made[2], last.release_id}
    assert (store.files / "bundles").names() == [made[2], last.release_id, "live"]
    assert (store.bundle(last.bundle).local() / "model").read_text() == "d"
    assert not list(tmp_path.iterdir())
