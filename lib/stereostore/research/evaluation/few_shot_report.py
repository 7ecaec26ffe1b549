"""The few-shot experiment's part of the report."""

import pandas as pd
from matplotlib.figure import Figure

from stereostore.backtesting.report import Chapter, plot
from stereostore.backtesting.summary import SERVED
from stereostore.research.evaluation.few_shot_split import FOLDS, TEST_FOLDS
from stereostore.research.evaluation.results import (
    SERVED_META,
    Findings,
    Measurement,
    compare,
    select,
    summarise,
    table,
)

BASELINES, LEARNERS = ["popularity", "item_knn", "lightgcn"], ["maml", "prototypical"]
HEADLINE_SHOTS = 5
"""The support size at which the article gives its headline gain."""
TESTED_SHARE = TEST_FOLDS / FOLDS
METHOD = (
    "Test users are absent from training and from the graph. Each is cut back to their earliest interactions, as many "
    "as the column says, and the rest must be found in the whole catalogue. A column counts only the users who have "
    "more than that many, so compare models within a column. Every model is tuned on other users. "
    "stereostore is the served model, and stereostore_meta is the same with `model.meta` on."
)


def handover(validation: pd.DataFrame) -> dict[str, int | None]:
    """The support size from which each tier leads for good, or None. `validation` is NDCG by support size and model.

    Popularity is the first screen, the better meta-learner is the few-shot model, and the better collaborative
    baseline is the warm one.
    """

    def start(leads: pd.Series) -> int | None:
        lasting = leads[::-1].cummin()
        return int(lasting.index[lasting].min()) if lasting.any() else None

    few_shot, warm = validation[LEARNERS].max(axis=1), validation[BASELINES[1:]].max(axis=1)
    first = validation["popularity"]
    return {"few-shot model": start(few_shot > first), "warm model": start((warm >= few_shot) & (warm > first))}


def report(measurements: list[Measurement], validation: list[tuple[str, int, float]]) -> Findings:
    """`validation` holds the model, the support size and the NDCG@10 of each run on the whole data."""
    checks = pd.DataFrame(validation, columns=["model", "shots", "ndcg"]).pivot_table("ndcg", "shots", "model")
    results, taught = summarise(measurements), set(LEARNERS) <= set(checks)
    points = handover(checks[BASELINES + LEARNERS].dropna()) if taught else {}
    main, whole, ndcg = ~results.model.str.contains("_no_"), results.scale == "all", results.metric == "ndcg_at_10"
    blocks = [METHOD, _curves(results[main & whole & ndcg], points)]
    blocks += [
        f"On the validation users, the {tier} takes over at {shots} known interactions."
        if shots is not None
        else f"On the validation users, the {tier} has not taken over by {checks.index.max()} known interactions."
        for tier, shots in points.items()
    ]
    blocks.append(table(results[main & whole], ["metric", "model"], "shots").sort_values("metric", kind="stable"))
    if not whole.all():
        blocks.append("NDCG@10 in regions round the spot where places are densest:")
        blocks.append(table(results[main & ~whole & ndcg], ["scale", "model"], "shots"))
    if not main.all():
        blocks.append("NDCG@10 with one part dropped:")
        ablations = results[whole & ndcg & results.model.str.startswith(tuple(LEARNERS))]
        blocks.append(table(ablations.sort_values("model", kind="stable"), ["model"], "shots"))
    pairs = [(SERVED, BASELINES)]
    if taught:
        pairs += [(str(checks[LEARNERS].mean().idxmax()), [*BASELINES, SERVED]), (SERVED_META, [SERVED])]
    said = [_verdict(measurements, model, rivals) for model, rivals in pairs]
    return Findings(chapters=[Chapter("Few-shot users", blocks)], verdict=said)


def _verdict(measurements: list[Measurement], model: str, rivals: list[str]) -> str:
    runs = select(measurements, scale="all", metric="ndcg_at_10")
    runs = select(runs, shots=max(one.shots for one in runs if one.shots <= HEADLINE_SHOTS))
    ours, theirs = select(runs, model=model), {name: select(runs, model=name) for name in rivals}
    gains = [f"{compare(ours, found, TESTED_SHARE)} against {name}" for name, found in theirs.items() if found]
    return f"Users with {runs[0].shots} interactions: the NDCG@10 of {model} is {'; '.join(gains)}."


def _curves(results: pd.DataFrame, points: dict[str, int | None]) -> Figure:
    figure, axes = plot("Quality as a user becomes known", "known interactions", "NDCG@10")
    for model, rows in results.groupby("model", sort=False):
        axes.errorbar(rows.shots, rows["mean"], rows["std"], marker="o", markersize=4, capsize=2, label=model)
    last = results.shots.max()
    for number, (tier, shots) in enumerate(points.items()):
        place, label = (last, f"no {tier} by here") if shots is None else (shots, f"{tier} from here")
        axes.axvline(place, color="#555555", linestyle=":" if shots is None else "--", linewidth=1)
        side = "left" if place < last / 2 else "right"
        axes.text(place, 0.03 + 0.08 * number, f" {label} ", transform=axes.get_xaxis_transform(), ha=side, size=9)
    axes.set(xticks=sorted(set(results.shots)), ylim=(0, None))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
