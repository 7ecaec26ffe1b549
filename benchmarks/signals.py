"""What each signal contributes on the public data sets, and what the large-catalogue path costs.

python benchmarks/signals.py DATA_FOLDER [DATA_SET ...]
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from stereostore.ranking.budget import Budget
from stereostore.ranking.episodes import Episodes, Stager, unit_content
from stereostore.ranking.ranker import Examples, Ranker
from stereostore.ranking.retrieval import BLEND, Candidates
from stereostore.ranking.rules import ranked, varied
from stereostore.ranking.training import examples
from stereostore.ranking.validation import CUTOFF, ndcg

from stereostore.config.model import Model
from stereostore.data import Dataset, History, Users, draw, hash_ids
from stereostore.stereotypes import discover

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import public

SHOTS = {"movielens-1m": (0, 5, 15), "amazon-sports": (1, 3), "gowalla-nyc": (0, 5), "gowalla-world": (0, 1, 5)}
WITH_NEW_ITEMS = ("movielens-1m", "amazon-sports")
HELD_OUT, TESTED_USERS, SEED = 0.3, 5000, 1
ABLATION_TREES = 40
LARGE_POPULATION = 5_000_000


def cases(folder: Path, name: str) -> Iterator[tuple[bool, Dataset, History]]:
    """Whether the items are new, the training data, and what was hidden from it."""
    whole, item_specs, user_specs = public.snapshot(folder, name)
    features = [
        discover(specs, table).encode(table) for specs, table in ((item_specs, whole.items), (user_specs, whole.users))
    ]
    history, shots = whole.history, np.array(SHOTS[name])
    lot = draw(hash_ids(whole.users.column(0)), SEED) / HELD_OUT
    cut = np.where((lot < 1) & (history.lengths > shots.max() + 1), shots[(lot % 1 * len(shots)).astype(int)], np.inf)
    splits = {False: history.positions >= cut[history.rows]}
    if name in WITH_NEW_ITEMS:
        splits[True] = (draw(hash_ids(whole.items.column(0)), SEED) < HELD_OUT)[history.items]
    for new, hidden in splits.items():
        yield new, whole.where(~hidden).dataset(*features), history.where(hidden)


def measure(
    data: Dataset, hidden: History, new: bool, settings: Model, ablate: bool, tested: Users | None = None
) -> dict[str, float]:
    budget, rows = Budget.of(data, settings), np.flatnonzero(hidden.lengths)[:TESTED_USERS]
    stager = Stager(data, unit_content(data, settings)[0], settings, budget)
    lessons = examples(stager.new_items if new else stager.new_users, budget)
    test = Episodes(stager.tonight(new), (tested or data.users).take(rows), hidden.take(rows).matrix())
    blocks = [(candidates, test.truth[part]) for part, candidates, _ in test.play(budget.candidates)]

    def quality(model: Ranker | str, variety: float = 0) -> float:
        def top(candidates: Candidates) -> np.ndarray:
            scores = candidates.values[model] if isinstance(model, str) else model.scores(candidates)
            return varied(ranked(candidates.items, candidates.valid, scores), stager.content, variety, CUTOFF)[0]

        return float(np.concatenate([ndcg(top(candidates), truth) for candidates, truth in blocks]).mean())

    def without(signal: str) -> float:
        """A small ranker on the same candidates. The votes are left out, since they would speak for the signal."""
        gone = {signal, "blend", *(["popularity"] if signal == "appeal" else [])}
        keep = np.array([name.partition(".")[0] not in gone for name in lessons.names])
        sizes = lessons.sizes[::3]
        third = np.repeat(np.arange(len(lessons.sizes)) % 3 == 0, lessons.sizes)
        fewer = Examples(
            np.array(lessons.names)[keep].tolist(), lessons.values[third][:, keep], lessons.labels[third], sizes
        )
        return quality(Ranker.fit(fewer, replace(budget, trees=ABLATION_TREES), new))

    ranker = Ranker.fit(lessons, budget, new)
    figures = {"ranker": quality(ranker)}
    if ablate:
        figures |= {"blend": quality(BLEND), "variety 0.2": quality(ranker, 0.2), "variety 0.5": quality(ranker, 0.5)}
        reference = without("")
        for signal in sorted(set(test.retriever.tables) - {"pool"}):
            figures[f"% without {signal}"] = 100 * (without(signal) / reference - 1)
    return figures


def main(folder: Path, names: list[str]) -> None:
    table = {}
    for name in names:
        for new, data, hidden in cases(folder, name):
            column = f"{name}, new {'items' if new else 'users'}"
            table[column] = measure(data, hidden, new, Model(), ablate=True)
            large = replace(data, population=LARGE_POPULATION)
            table[column]["large path"] = measure(large, hidden, new, Model(), ablate=False)["ranker"]
            for share in 0.5, 0.25:
                sample = replace(large, users=data.users.take(np.flatnonzero(draw(data.users.keys, 2) < share)))
                found = measure(sample, hidden, new, Model(), ablate=False, tested=data.users)
                table[column][f"large path, {share:.0%} of the users"] = found["ranker"]
            print(column, table[column], file=sys.stderr, flush=True)
    print(pd.DataFrame(table).round(4).to_string(na_rep=""))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(SHOTS))
