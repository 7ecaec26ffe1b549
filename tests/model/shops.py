"""Small shops for the tests of the model. Users and items are numbered by their positions."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from stereostore import synthetic
from stereostore.arrays import compact
from stereostore.config.model import Model
from stereostore.data import Dataset, Events, Features, Items, friend_links, hash_ids
from stereostore.model import Lists, TwoStage, batch, serialise
from stereostore.model.compute import Compute

HOUR, DAY, WEEK = 3600.0, 86_400.0, 604_800.0
START = 1.7e9
GROUPS, UNSOLD = 8, 40


def built(items, users, user=(), item=(), item_features=None, user_features=None, friends=None, **log):
    """`user` and `item` give the two sides of each event, and `log` its other columns. Any times are real."""
    item_ids, user_ids = (pa.array(np.argsort(hash_ids(pa.array(np.arange(size))))) for size in (items, users))
    columns = {name: pa.array(np.broadcast_to(values, len(user))) for name, values in log.items()}
    events = Events.of(np.array(user, np.int32), np.array(item, np.int32), columns, (users, items))
    catalogue = Items.of(item_ids, item_features or labelled(np.full(items, -1)))
    links = None if friends is None else friend_links(*friends, users)
    attributes = user_features or labelled(np.full(users, -1))
    return Dataset.of(catalogue, hash_ids(user_ids), attributes, events, links, "time" in log)


def labelled(labels, **others):
    """One label for each entity, or none for -1."""
    raw = sp.csr_array(labels[:, None] == np.arange(labels.max(initial=-1) + 1))
    return Features(compact(sp.csr_array((len(labels), 0))), compact(raw), **others)


def with_items(data, **changes):
    return replace(data, items=replace(data.items, **changes))


def visitors(data, histories, **log):
    """Users with no attributes or friends who have had these items, in this order."""
    lengths = [len(items) for items in histories]
    user, item = np.repeat(np.arange(len(lengths)), lengths), [one for items in histories for one in items]
    log = {"time": (data.now or 0) - np.arange(len(item))[::-1]} | log
    own = data.users.features
    blank = [compact(sp.csr_array((len(lengths), matrix.shape[1]))) for matrix in (own.stereotypes, own.raw)]
    features = Features(*blank, None if own.points is None else np.zeros((len(lengths), 3)))
    return built(len(data.items), len(lengths), user, item, user_features=features, **log).users


@cache
def shop(items=300, users=400, interactions=3000, seed=0):
    return synthetic.dataset(items, users, interactions, seed)


@cache
def towns(items=320, users=409, visits=10, seed=0, junk=False):
    """Item i and user u belong to towns i % GROUPS and u % GROUPS, which their labels, vectors and places give away.

    Users visit their own town, and its first items most. The last UNSOLD items and users have no visit. A user has
    friends at home and in the next town. One town lies on the date line, and some places nowhere. With `junk`, the
    visits and the items' metadata are random, and the log is ten years older.
    """
    random, sold = np.random.default_rng(seed), (items - UNSOLD) // GROUPS
    town = random.integers(GROUPS, size=items) if junk else np.arange(items) % GROUPS
    home = np.arange(users) % GROUPS
    latitude, longitude = np.radians([np.linspace(-60, 60, GROUPS), np.linspace(-100, 180, GROUPS)])
    centres = np.column_stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude)])
    centres = np.column_stack([centres, np.sin(latitude)])
    points = centres[town] + random.normal(0, 3e-4, (items, 3))
    points *= (np.arange(items) % 50 > 0)[:, None] / np.linalg.norm(points, axis=1, keepdims=True)
    vectors = (np.eye(GROUPS)[town] + random.normal(0, 0.2, (items, GROUPS))).astype(np.float32)

    active = np.arange(users - UNSOLD)
    ranks = np.argsort(random.exponential(size=(len(active), sold)) * (np.arange(sold) + 3), axis=1)[:, :visits]
    user, item = np.repeat(active, visits), (home[active, None] + GROUPS * ranks).ravel()
    user_of_link = np.repeat(np.arange(users - 5), 4)
    friend = GROUPS * random.integers(users // GROUPS - 1, size=len(user_of_link)) + home[user_of_link]
    return built(
        items,
        users,
        user,
        random.integers(items - UNSOLD, size=len(user)) if junk else item,
        labelled(town, points=points, vectors=vectors),
        labelled(np.where(np.arange(users) % 5, home, -1), points=centres[home] * (np.arange(users) % 3 == 0)[:, None]),
        (user_of_link, friend + (np.arange(len(friend)) % 4 == 0)),
        time=START + random.random(len(user)) * 100 * DAY - junk * 3650 * DAY,
        rating=random.integers(3, 6, len(user)).astype(float),
    )


@cache
def trained(kind):
    """Data and its model under the defaults. The untimed shop is trained on held-out users and items."""
    data = {"shop": shop, "towns": towns, "untimed": lambda: replace(shop(), now=None)}[kind]()
    return data, TwoStage.fit(data, Model())


def served(model, users):
    """The night's lists, lists of new items, and audiences."""
    parts, audiences = batch.serve(model, users, np.ones(len(users), bool), Compute())
    main, new = ([getattr(part, name) for part in parts] for name in ("main", "new"))
    return *(
        Lists(np.vstack([x.items for x in one]), np.vstack([x.scores for x in one])) for one in (main, new)
    ), audiences


def alone(users, row):
    """As the reader builds a user: with their own friends only, or with no graph at all."""
    user = users.take(np.array([row]))
    return replace(user, friends=user.friends.narrowed() if user.friends and user.friends.links.nnz else None)


def had(users, lists):
    """Whether the user has had the item at each place of their list."""
    return np.take_along_axis(users.history.matrix().toarray() > 0, lists.items, axis=1) & (lists.items >= 0)


def assert_same(ours, theirs):
    np.testing.assert_array_equal(ours.items, theirs.items)
    np.testing.assert_array_equal(ours.scores[ours.items >= 0], theirs.scores[ours.items >= 0])


def as_bytes(value, folder):
    serialise.write(folder, value)
    return [path.read_bytes() for path in sorted(folder.iterdir())]


def arrays_in(value):
    """Every dense and sparse array in a tree of dataclasses, dicts and sequences."""
    if isinstance(value, np.ndarray) or sp.issparse(value):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from arrays_in(part)
    elif isinstance(value, dict):
        yield from arrays_in(list(value.values()))
    elif hasattr(value, "__dataclass_fields__"):
        yield from arrays_in(vars(value))
