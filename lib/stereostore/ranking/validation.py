"""Measures the ranker and the simple models on held-out episodes, and picks one for each tier."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stereostore.ranking.episodes import BANDS, Episodes
from stereostore.ranking.ranker import Ranker
from stereostore.ranking.recommender import RANKER, SIMPLE, TIERS, model_scores
from stereostore.ranking.rules import ranked, varied

CUTOFF = 10
MIN_EPISODES = 30
CAUGHT_UP = 0.95
"""A user is warm once plain item neighbours reach this share of the best model's NDCG."""


@dataclass(frozen=True)
class Trial:
    """NDCG@10 of each episode under each model."""

    ndcg: dict[str, np.ndarray]
    varied: dict[str, np.ndarray]
    """The same, after the rule for variety."""
    lengths: np.ndarray
    users: int

    @classmethod
    def of(cls, episodes: Episodes, ranker: Ranker | None) -> Self:
        retriever, size = episodes.retriever, len(episodes.users)
        models = [RANKER] * (ranker is not None) + [
            name for name in SIMPLE if name != "neighbours" or "covisits" in retriever.tables
        ]
        plain, mixed = ({name: np.zeros(size) for name in models} for _ in range(2))
        discounts = 1 / np.log2(np.arange(CUTOFF) + 2)
        relevant = np.diff(episodes.truth.indptr)
        ideal = np.cumsum(discounts)[relevant.clip(1, CUTOFF) - 1]
        for rows, candidates, hits in episodes.play(retriever.budget.candidates):
            for name in models:
                items, _ = ranked(candidates.items, candidates.valid, model_scores(name, ranker, candidates))
                for figures, variety in (plain, 0.0), (mixed, retriever.settings.variety):
                    top, _ = varied((items, items), retriever.content, variety, CUTOFF)
                    found = (top[:, :, None] == np.where(hits, candidates.items, -2)[:, None, :]).any(axis=2)
                    figures[name][rows] = found @ discounts / ideal[rows]
        keep = relevant > 0
        plain, mixed = ({name: values[keep] for name, values in figures.items()} for figures in (plain, mixed))
        return cls(plain, mixed, episodes.users.history.lengths[keep], len(np.unique(episodes.users.keys[keep])))

    def choose(self, among: np.ndarray) -> str:
        """The first model, unless another beats it on these episodes by more than the standard error."""
        default = next(iter(self.ndcg))
        if among.sum() < MIN_EPISODES:
            return default
        gains = {name: (values - self.ndcg[default])[among] for name, values in self.ndcg.items()}
        return max(gains, key=lambda name: gains[name].mean() - gains[name].std() / np.sqrt(among.sum()))

    def warm_from(self) -> int:
        """The start of the band from which on plain collaborative filtering does as well as anything."""
        start, bands = int(BANDS[-1]), np.digitize(self.lengths, BANDS) - 1
        for band in range(len(BANDS) - 1, 1, -1):
            among = bands == band
            if among.sum() >= MIN_EPISODES and "neighbours" in self.ndcg:
                if self.ndcg["neighbours"][among].mean() <= CAUGHT_UP * self.ndcg[self.choose(among)][among].mean():
                    break
                start = int(BANDS[band])
        return start

    def figures(self, models: list[str], tiers: np.ndarray, prefix: str) -> dict[str, float]:
        """Of what is served, where episode i is in `tiers[i]` and tier t is served by `models[t]`."""
        if not len(tiers):
            return {}
        served, plain = (
            np.choose(tiers, [figures.get(name, figures["blend"]) for name in models])
            for figures in (self.varied, self.ndcg)
        )
        found = {"validation_users": float(self.users), "variety_ndcg_cost": float((plain - served).mean())}
        groups = {"": tiers >= 0} | {f"{name}_": tiers == tier for tier, name in enumerate(TIERS) if not prefix}
        for group, among in groups.items():
            if among.any():
                found[f"{group}ndcg_at_10"] = float(served[among].mean())
                found[f"{group}popularity_ndcg_at_10"] = float(self.ndcg["popularity"][among].mean())
        return {prefix + name: value for name, value in found.items()}
