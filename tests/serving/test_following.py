import multiprocessing
import threading
from pathlib import Path

import pytest

import stereostore
from stereostore import InputError, Reader, SetupError
from stereostore.serving import following
from stereostore.serving.following import ReleaseFollower
from stereostore.store.files import Location


def answers(reader):
    return (
        reader.recommend({"age": 31}, ["item-7"]).item_id.tolist(),
        reader.recommend_for("user-3").item_id.tolist(),
        reader.coordinates("user", ["user-4"]).values.indices.tolist(),
    )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_serves_and_sees_a_new_release(restocked, copied):
    reader, context = Reader(copied, follow=0), multiprocessing.get_context("fork")
    before, (ours, theirs) = answers(reader), context.Pipe()

    def child():
        theirs.send((reader.release_id, answers(reader)))
        theirs.recv()
        reader.refresh()
        theirs.send((reader.release_id, answers(Reader(copied))))

    process = context.Process(target=child, daemon=True)
    process.start()
    theirs.close()
    assert ours.poll(60)
    assert ours.recv() == (restocked.second.release_id, before)
    stereostore.rollback(copied)
    ours.send("rolled back")
    assert ours.poll(60)
    reader.refresh()
    assert ours.recv() == (restocked.first.release_id, answers(reader))
    process.join()


def test_it_serves_its_release_while_the_store_is_away(restocked, copied, caplog):
    expected, reader, store = answers(Reader(copied)), Reader(copied, follow=0), copied.with_name("store")
    away = store.rename(copied.with_name("away"))
    assert answers(reader) == expected
    assert f"Still serving release {restocked.second.release_id}" in caplog.text
    with pytest.raises(SetupError):
        reader.refresh()
    away.rename(store)
    stereostore.rollback(copied)
    reader.refresh()
    assert reader.release_id == restocked.first.release_id


def test_a_poll_that_hangs_holds_up_one_request_only(restocked, monkeypatch):
    reader, polls, answered = Reader(restocked.store, follow=0), [], threading.Event()
    monkeypatch.setattr(following, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(ReleaseFollower, "_update", lambda _: polls.append(answered.wait(60)))
    assert [len(reader.recommend()) for _ in range(3)] == [10] * 3
    answered.set()
    reader.refresh()
    assert len(polls) == 2


@pytest.mark.slow
def test_an_open_reader_does_not_serve_a_forgotten_user(copied, spark):
    reader = Reader(copied, follow=None)
    assert len(reader.recommend_for("user-3")) == 10
    stereostore.forget(copied, ["user-3"], spark=spark)
    with pytest.raises(InputError, match="no user user-3"):
        reader.recommend_for("user-3")
    with pytest.raises(InputError, match="lacks 1 of these users"):
        reader.coordinates("user", ["user-3"])
    assert len(reader.recommend_for("user-4")) == 10


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_store_on_s3_is_read_in_forked_children_and_exported_to(restocked, s3):
    disk, path = Location(s3).filesystem()
    for file in filter(Path.is_file, restocked.store.rglob("*")):
        if "mlartifacts" not in file.parts:
            (Location(s3) / f"store/{file.relative_to(restocked.store)}").save(file.read_bytes())
    reader, context = Reader(f"{s3}/store", follow=0), multiprocessing.get_context("fork")
    expected, results = answers(Reader(restocked.store)), context.Queue()
    assert answers(reader) == expected
    children = [context.Process(target=lambda: results.put(answers(reader)), daemon=True) for _ in range(2)]
    for child in children:
        child.start()
    assert answers(reader) == results.get(timeout=60) == results.get(timeout=60) == expected
    assert restocked.export("recommendations", f"{s3}/out/lists.csv") == 800
    assert (Location(s3) / "out").names() == ["lists.csv"]
    with disk.open_input_stream(f"{path}/out/lists.csv") as file:
        assert file.read().startswith(b'"user_id","rank","item_id","title"')
