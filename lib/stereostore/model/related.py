"""What the model knows of items apart from any user: their embeddings, and which are like which."""

import numpy as np
import scipy.sparse as sp

from stereostore.arrays import from_padded, scaled, unit
from stereostore.data import Features, Users
from stereostore.kernels import Quantised, top_k
from stereostore.model.base import Lists
from stereostore.model.paging import list_length, paged
from stereostore.model.retrieval import Candidates
from stereostore.model.sources.base import Product, Queries, Signal
from stereostore.model.sources.content import Similarity
from stereostore.model.sources.covisits import CoVisits
from stereostore.model.sources.factors import Factors
from stereostore.model.sources.ridge import Ridge
from stereostore.model.two_stage import TwoStage

VIEW = "fine"
PROBED_COLUMNS = 8
SHARES = {"content": 0.4, "embedding": 0.4, "covisits": 0.2}
"""What each adds to the similarity of two items, which is 1 at most."""


def item_embeddings(model: TwoStage, items: np.ndarray | Features) -> np.ndarray:
    """Unit vectors for positions in the catalogue, or for metadata alone. A new item's is predicted."""
    found, ridge = unit(_embedded(model, items).values()), model.retriever.sources.get("ridge")
    if isinstance(ridge, Ridge) and isinstance(items, np.ndarray) and (unknown := ~found.any(axis=1)).any():
        # Unsold stock that is old or unavailable is not among the new items, whose predictions are kept.
        found[unknown] = ridge.embeddings(ridge.index.weights(model.content.take(items[unknown]))["all"], VIEW)
    return found


def user_embeddings(model: TwoStage, users: Users, lists: Lists | None = None) -> np.ndarray:
    """Unit vectors beside the items': the mean of the user's items, or for a user with none, of their list."""
    retriever = model.retriever
    profile = Queries(users, False, retriever.ratings, model.settings, retriever.budget).profile
    blank = np.flatnonzero(profile.sum(axis=1) == 0)
    shown = model.recommend(users.take(blank)).items if lists is None else lists.items[blank]
    stand_ins = np.full((len(users), shown.shape[1]), -1)
    stand_ins[blank] = shown
    weights = (profile + from_padded(np.ones(stand_ins.shape), stand_ins, profile.shape[1])).sorted_indices()
    items, columns = np.unique(weights.indices, return_inverse=True)
    narrow = sp.csr_array((weights.data, columns.astype(np.int32), weights.indptr), shape=(len(users), len(items)))
    return unit(_embedded(model, items).combine(narrow))


def similar(
    model: TwoStage, items: np.ndarray | Features, n: int | None = None, allowed: np.ndarray | None = None
) -> Lists:
    """The available items most like each of these, in metadata and in who has them, among a mask if one is given."""
    retriever, catalogue = model.retriever, len(model.content)
    content = model.content_of(items) if isinstance(items, Features) else model.content.take(items)
    positions = np.full(len(content), -1) if isinstance(items, Features) else items
    own, embedded = from_padded(np.ones((len(content), 1)), positions[:, None], catalogue), _embedded(model, items)

    def page(rows: np.ndarray, barred: sp.csr_array, width: int) -> tuple[Candidates, Lists]:
        signals: dict[str, Signal] = {}
        if isinstance(source := retriever.sources.get("content"), Similarity):
            probes = top_k(scaled(content.take(rows).by_rarity(source.rarity), columns=source.rarity), PROBED_COLUMNS)
            signals |= {"old": Product(probes, source.postings), "new": Product(probes, source.new_postings, 0.3)}
        if isinstance(walks := retriever.sources.get("covisits"), CoVisits):
            signals["covisits"] = Product(own[rows], walks.table)
        found = retriever.candidates(signals, False, width, barred, allowed)
        distinct, places = np.unique(found.items, return_inverse=True)
        scores = SHARES["content"] * content.take(rows).similarity(model.content, found.items)
        scores += SHARES["embedding"] * embedded.take(rows).dots(_embedded(model, distinct), places)
        if "covisits" in signals:
            strengths = signals["covisits"](found.items)
            scores += SHARES["covisits"] * strengths / strengths.max(axis=1, keepdims=True).clip(1e-9)
        return found, model.variants.one_of_each(Lists.ranked(found.items, found.valid, scores))

    n = list_length(model.settings.list_length if n is None else n, catalogue)
    return paged(page, own, model.variants, retriever.width(new=True), n)


def _embedded(model: TwoStage, items: np.ndarray | Features) -> Quantised:
    factors, ridge = (model.retriever.sources.get(name) for name in ("factors", "ridge"))
    views = factors.views if isinstance(factors, Factors) else ridge.views if isinstance(ridge, Ridge) else None
    size = items.raw.shape[0] if isinstance(items, Features) else len(items)
    if views is None or isinstance(items, Features):
        found = Quantised.of(np.zeros((size, views[VIEW].codes.shape[1] if views else 0), np.float32))
    else:
        found = views[VIEW].take(items)
    if isinstance(ridge, Ridge) and len(unknown := np.flatnonzero(found.scales == 0)):
        if isinstance(items, Features):
            ridge, items = ridge.for_items(items, model.content_of(items)), np.arange(size)
        assert ridge.predictions
        predicted = ridge.predictions.views[VIEW].take(ridge.predictions.rows[items[unknown]])
        found.codes[unknown], found.scales[unknown] = predicted.codes, predicted.scales
    return found
