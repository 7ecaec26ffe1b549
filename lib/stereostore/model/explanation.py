"""Why a user got an item, or did not."""

from dataclasses import dataclass, replace

import numpy as np

from stereostore.data import Users
from stereostore.kernels import lookup
from stereostore.model.retrieval import VOTES
from stereostore.model.rules import hidden
from stereostore.model.sources.covisits import CoVisits
from stereostore.model.stage import RANKER
from stereostore.model.two_stage import TwoStage

REASONS = 3
MIN_LINK = 0.25
"""An item of the user's is named if its link to the recommended one is at least this share of the strongest."""


@dataclass(frozen=True)
class Explanation:
    shares: list[tuple[str, float]]
    """What each source adds to the item's score, beside the user's other candidates, the largest first."""
    because: np.ndarray
    """The positions of the user's own items that lead to it, the strongest first."""
    rule: str | None
    """What bars the item from the list, if anything does."""


def explain(model: TwoStage, user: Users, item: int, *, new: bool = False) -> Explanation:
    """For one user, and the list of all items or of new ones."""
    retriever, stage, asked = model.retriever, model.stages.new if new else model.stages.main, np.array([[item]])
    signals = retriever.signals(user, new, stage.cold)
    others = retriever.candidates(signals, new, retriever.width(new), model.barred(user))
    votes = others.votes[others.valid & (others.items == item)].sum(keepdims=True)[None]
    one, serving = replace(others, items=asked, votes=votes), stage.models[model.tiers(user)[0]]
    if serving == RANKER and stage.ranker:
        typical = np.median(others.values(stage.ranker.names)[:, 0], axis=1)
        parts = stage.ranker.contributions(one.values(stage.ranker.names)[:, 0, 0], typical)
    else:
        parts = {serving: float(stage.scores(serving, one)[0, 0])}
    totals: dict[str, float] = {}
    for name, share in parts.items():
        label = "several sources agree" if name == VOTES else retriever.sources[name.partition(".")[0]].LABEL
        totals[label] = totals.get(label, 0) + share
    shares = sorted(totals.items(), key=lambda entry: -entry[1])
    return Explanation(shares, _because(model, user, item), _rule(model, user, item, new))


def _because(model: TwoStage, user: Users, item: int) -> np.ndarray:
    history = user.history.liked(model.settings.liked_from).latest(model.retriever.budget.history)
    own, target = history.items, np.full((len(history.items), 1), item)
    links = [model.content.take(own).similarity(model.content, target)[:, 0]]
    if isinstance(walks := model.retriever.sources.get("covisits"), CoVisits):
        links.append(lookup(walks.table[own], target)[:, 0])
    strength = sum(link / max(link.max(initial=0), 1e-9) for link in links) * model.retriever.ratings.liking(history)
    order = np.argsort(-strength, kind="stable")[:REASONS]
    return own[order[strength[order] > MIN_LINK * strength.max(initial=0)]]


def _rule(model: TwoStage, user: Users, item: int, new: bool) -> str | None:
    everything, fresh = model.retriever.pools
    if not everything.member[item]:
        return "it is not available"
    if new and not fresh.member[item]:
        return "it is not new"
    if item in hidden(user.history, model.settings).indices:
        return "the user has had it"
    if item in model.barred(user).indices:
        return "the user has had a variant of it"
    shown = model.recommend(user, new=new).items[0]
    products = model.variants.products
    if item not in shown and products[item] in products[shown[shown >= 0]]:
        return "a variant of it is in the list"
    return None
