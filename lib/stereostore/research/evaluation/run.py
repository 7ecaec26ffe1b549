"""`evaluate`: choose the experiments that apply, run them, and write the results."""

from pathlib import Path

import pandas as pd

from stereostore.backtesting.report import Chapter, Report, make_room, write
from stereostore.config.model import Model
from stereostore.errors import SetupError
from stereostore.research.evaluation import cold_start, few_shot, soundness, splits, verdict
from stereostore.research.evaluation.results import Findings, Progress, summarise
from stereostore.research.evaluation.study import Study
from stereostore.research.evaluation.views import MEANINGS, Specs, view_names
from stereostore.snapshot import Snapshot

EXPERIMENTS = ("new_user", "new_item", "few_shot")
CSV = "results.csv"
MAX_INTERACTIONS = 5_000_000


def evaluate(
    data: Snapshot,
    features: Specs,
    out: Path | str,
    *,
    quick: bool = False,
    experiment: str | None = None,
    seed: int = 0,
    settings: Model = Model(),  # noqa: B008
    progress: Progress = lambda line: None,
) -> Report:
    """Write results.csv and report.html. The other arguments are those of `stereostore.evaluate`.

    Args:
        data: The tables in memory.
        features: `Config.features`.
        seed: Draws the splits of `new_user` and `new_item`.
        settings: `Config.model`, for the served model.
    """
    check_options(out := Path(out), experiment)
    specs, findings = {entity: dict(features.get(entity, {})) for entity in ("item", "user")}, Findings()
    if len(data.events.items) > MAX_INTERACTIONS:
        data = data.where(data.events.indptr[data.events.rows] < MAX_INTERACTIONS)
        findings.left_out.append(f"Most users: a sample by hash with {MAX_INTERACTIONS:,} interactions was used.")
    if experiment != "few_shot":
        entities = [experiment.removeprefix("new_")] if experiment else ["user", "item"]
        findings.extend(_paper(Study(data, specs, settings, quick, seed, progress), entities))
    if experiment in (None, "few_shot"):
        learners = bool(not quick or experiment or settings.meta)
        findings.extend(few_shot.run(data, specs, quick=quick, progress=progress, settings=settings, learners=learners))
    opening = [*findings.verdict, *verdict.advice(findings.measurements, settings)]
    results, left_out = summarise(findings.measurements), list(dict.fromkeys(findings.left_out))
    return write(out, CSV, results, "Do stereotypes help on this data?", opening, left_out, findings.chapters)


def check_options(out: Path, experiment: str | None) -> None:
    if experiment is not None and experiment not in EXPERIMENTS:
        raise SetupError(f"There is no experiment {experiment!r}. Choose from {', '.join(EXPERIMENTS)}.")
    make_room(out, CSV)


def _paper(study: Study, entities: list[str]) -> Findings:
    findings = Findings(chapters=[_method(study)])
    if not study.specs["user"]:
        findings.left_out.append("User features: there are none, so the solvers give all new users one list.")
    for entity in entities:
        findings.extend(cold_start.run(study, entity))
    if study.quick and findings.verdict:
        findings.verdict.append(
            "Quick run: these p-values do not show how much another split would differ. Confirm small gains in full."
        )
    study.progress("Testing the stereotypes themselves")
    findings.extend(soundness.run(study))
    return findings


def _method(study: Study) -> Chapter:
    data = study.data
    size = f"{len(data.history.items):,} interactions of {len(data.users):,} users with {len(data.items):,} items."
    protocol = (
        "There is one 70/30 split, and each model has its default setting. Paired t-tests are over the users."
        if study.quick
        else f"Figures are the mean ± standard deviation of {splits.ROUNDS} splits, each 70/30. "
        "Each solver chose among three settings within each split's training data. "
        "Paired t-tests are over the splits, corrected for their overlap."
    )
    caveat = "Users and items are held out at random. `stereostore backtest` tells how the lists do on later events."
    names = [(name, MEANINGS[name]) for name in view_names(study.specs, study.quick)]
    return Chapter("Method", [f"{size} {protocol} {caveat}", pd.DataFrame(names, columns=["features", "meaning"])])
