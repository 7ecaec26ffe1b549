"""The ways to hide part of a data set, and to ask a model for it."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import column_counts, compact, normalised, where
from stereostore.config.model import Model
from stereostore.data.dataset import Dataset, Users
from stereostore.data.history import History
from stereostore.data.keys import draw

DAY = 86_400.0
HORIZON_SHARE = 0.06
HORIZON_EVENTS = 5000
"""A horizon holds at least so many events, if that is no more than a fifth of the log."""
PERIODS, BEST_SELLERS, PERSISTENCE = 16, 20, 0.5
BANDS = np.array([0, 1, 2, 4, 8, 16, 32])
"""Where each band of history lengths starts. A held-out user is cut once in each band that they reach."""
CUT_SEED, SAMPLE_SEED = 7002, 7003


@dataclass(frozen=True)
class Questions:
    """Users as a model may see them, and what each went on to like. A user may have several rows."""

    users: Users
    truth: sp.csr_array

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: np.ndarray) -> "Questions":
        return Questions(self.users.take(rows), self.truth[rows])

    def answerable(self, among: np.ndarray) -> "Questions":
        """With only the answers in a mask of items, and only the users who have some."""
        truth = where(self.truth, among[self.truth.indices])
        return replace(self, truth=truth).take(np.flatnonzero(np.diff(truth.indptr)))

    def sample(self, limit: int) -> "Questions":
        """By a hash, so that much the same users are taken every night."""
        if len(self) <= limit:
            return self
        keys = self.users.keys + self.users.history.lengths.astype(np.uint64)
        return self.take(np.sort(np.argsort(draw(keys, SAMPLE_SEED))[:limit]))


@dataclass(frozen=True)
class Fold:
    """What a model may learn from, and the questions for its two kinds of list."""

    past: Dataset
    eligible: np.ndarray
    new: np.ndarray
    questions: Questions
    new_questions: Questions


def is_new(data: Dataset, settings: Model) -> np.ndarray:
    """By its age where an item has a date, and otherwise by its number of users."""
    listed_at, unsold = data.items.listed_at, data.counts <= settings.new_item_max_interactions
    if np.isnan(listed_at).all():
        return unsold
    now = data.today if data.today is not None else data.now if data.now is not None else np.nanmax(listed_at)
    return np.where(np.isnan(listed_at), unsold, listed_at > now - settings.new_item_days * DAY)


def horizon_of(data: Dataset) -> float | None:
    """The log's own time scale, in seconds. None if its times cannot be cut.

    It is the span of the latest events, halved for as long as the best sellers at its start fade within it.
    """
    if data.now is None or not (earlier := data.events.times < data.now).any():
        return None
    times, items = data.events.times[earlier], data.events.items[earlier]
    horizon = data.now - float(np.quantile(times, 1 - np.clip(HORIZON_EVENTS / len(times), HORIZON_SHARE, 0.2)))
    while _persistence(items, (data.now - times) / horizon * 2) < PERSISTENCE:
        horizon /= 2
    return horizon


def period_of(data: Dataset, settings: Model) -> float | None:
    """The seconds ahead that lists should look: the config's horizon or the log's own. None without real times."""
    own = horizon_of(data)
    return own and (settings.horizon_days * DAY if settings.horizon_days else own)


def _persistence(items: np.ndarray, ages: np.ndarray) -> float:
    """The share of their events that one period's best sellers keep from the next period to the one after."""
    recent = ages < PERIODS
    items, periods = items[recent], ages[recent].astype(int)
    if len(items) < HORIZON_EVENTS:
        return 1
    counts = sp.csr_array((np.ones(len(items)), (periods, items)), shape=(PERIODS, items.max() + 1))
    shares = np.zeros(2)
    for period in range(2, PERIODS):
        row, later = counts[[period]], normalised(compact(counts[[period - 1, period - 2]]))
        shares += later[:, row.indices[np.argsort(-row.data, kind="stable")[:BEST_SELLERS]]].sum(axis=1)
    return shares[1] / shares[0] if shares[0] else 1


def forward(data: Dataset, cut: float, end: float, settings: Model, hide: np.ndarray | None = None) -> Fold:
    """The events before the cut, and as the truth, those from it up to the end.

    The items in the mask `hide` that still sell lose their past, and so pass for launches. The main lists lack them.
    """
    past, events, listed_at = data.as_of(cut), data.events, data.items.listed_at
    ahead = events.where((events.times >= cut) & (events.times < end)).history()
    truth = _liked(ahead, settings)
    # An item that is first heard of after the end was most likely not on offer at the cut.
    heard_of = np.bincount(events.items[~(events.times >= end)], minlength=events.n_items) > 0
    never_had = np.bincount(events.items, minlength=events.n_items) == 0
    eligible = heard_of | np.where(np.isnan(listed_at), never_had, listed_at < end)
    hide = np.zeros_like(eligible) if hide is None else hide & (past.counts > 0) & (column_counts(truth) > 0)
    if hide.any():
        past = past.where(~hide[past.events.items])
    if not settings.repeats:
        history = past.users.history
        truth = compact(truth > history.where(history.hides).matrix())
    new, questions = (is_new(past, settings) & eligible) | hide, Questions(past.users, truth)
    return Fold(past, eligible & ~hide, new, questions.answerable(eligible & ~hide), questions.answerable(new))


def held_out(data: Dataset, users: np.ndarray, items: np.ndarray, settings: Model) -> Fold:
    """Without the events of a mask of users and a mask of items.

    The users are asked for their later items, given their first few. Everybody else is asked for the held-out items.
    """
    events, history = data.events, data.users.history
    past = data.where(~np.repeat(users, events.lengths) & ~items[events.items])
    hidden = Questions(past.users, _liked(history.where(~np.repeat(users, history.lengths)), settings))
    whole = replace(past.users, history=history.where(~items[history.items]))
    questions = cut_back(whole.take(np.flatnonzero(users)), settings).answerable(~items)
    return Fold(past, ~items, items, questions, hidden.answerable(items))


def cut_back(users: Users, settings: Model) -> Questions:
    """Each user with only their first items, once for each band of lengths that they reach."""
    lengths = users.history.lengths
    rows, bands = np.nonzero(lengths[:, None] > BANDS)
    ends = np.minimum(np.append(BANDS[1:], 4 * BANDS[-1])[bands], lengths[rows])
    shares = draw(users.keys[rows] + bands.astype(np.uint64), CUT_SEED)
    return first_items(users.take(rows), BANDS[bands] + (shares * (ends - BANDS[bands])).astype(int), settings)


def first_items(users: Users, shots: np.ndarray, settings: Model) -> Questions:
    """Each user with their first so many items, and the rest as the truth."""
    history = users.history
    known = history.positions < np.repeat(shots, history.lengths)
    return Questions(replace(users, history=history.where(known)), _liked(history.where(~known), settings))


def _liked(history: History, settings: Model) -> sp.csr_array:
    liked = history.liked(settings.liked_from)
    return liked.where(liked.weights > 0).matrix()
