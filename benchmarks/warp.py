"""The time to reach LightFM's best NDCG@10. Each side is timed at its cheapest setting that gets there."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from lightfm import LightFM
from race import Race, timed
from sklearn.preprocessing import normalize
from stereostore.ranking import train

from stereostore import synthetic
from stereostore.config.model import Model
from stereostore.data import draw, hash_ids
from stereostore.evaluation.metrics import list_metrics, top_lists
from stereostore.stereotypes import discover

EPOCHS = (2, 3, 5, 10, 10)


def lightfm(spark: Any, scale: float) -> Race:
    """A fifth of the users keep their first three items, and the rest of theirs are the truth."""
    whole, item_specs, user_specs = synthetic.snapshot(*(int(size * scale) for size in (20_000, 30_000, 300_000)))
    hidden = (draw(hash_ids(whole.users.column(0)), 7) < 0.2)[whole.history.rows] & (whole.history.positions >= 3)
    items, users = (
        discover(item_specs, whole.items).encode(whole.items),
        discover(user_specs, whole.users).encode(whole.users),
    )
    data, truth = whole.where(~hidden).dataset(items, users), whole.history.where(hidden).matrix()
    tested, seen = np.flatnonzero(truth.sum(1)), data.users.history.matrix()
    sides = {
        name: sp.csr_matrix(sp.hstack([normalize(side.raw), sp.eye(side.raw.shape[0])], dtype=np.float32))
        for name, side in (("user_features", users), ("item_features", items))
    }

    def ndcg(lists: np.ndarray) -> float:
        return list_metrics(lists, truth[tested], [10])["ndcg_at_10"].mean()

    def theirs(model: LightFM) -> float:
        bias, vectors = model.get_item_representations(sides["item_features"])
        tastes = model.get_user_representations(sides["user_features"])[1][tested]
        return ndcg(top_lists(lambda rows: tastes[rows] @ vectors.T + bias, (len(tested), len(bias)), 10, seen[tested]))

    def ours(model: Any) -> float:
        return ndcg(model.recommend(data.users.take(tested)).items.reshape(-1, 10))

    def fit(epochs: int, model: LightFM | None = None) -> LightFM:
        model = model or LightFM(32, loss="warp", item_alpha=1e-6, user_alpha=1e-6, random_state=0)
        return model.fit_partial(sp.coo_matrix(seen), **sides, epochs=epochs, num_threads=2)

    growing = fit(0)
    curve = [theirs(fit(epochs, growing)) for epochs in EPOCHS]
    epochs, cheap = int(np.cumsum(EPOCHS)[np.argmax(curve)]), Model(ranked_rows=1)
    settings = cheap if ours(train(data, cheap)) >= max(curve) else Model()

    def agree(model: Any, _: LightFM) -> str:
        assert ours(model) >= max(curve)
        seconds, full = timed(lambda: train(data, Model()))
        default = f"the default takes {seconds:.0f} s to reach {ours(full):.4f}"
        return f"NDCG@10 {ours(model):.4f} against {max(curve):.4f} after {epochs} epochs; {default}"

    return Race(lambda: train(data, settings), lambda: fit(epochs), agree)
