"""`evaluate`: choose the experiments that apply, run them, and write the results."""

from pathlib import Path

import pandas as pd

from stereostore.errors import SetupError
from stereostore.evaluation import cold_start, report, soundness, splits
from stereostore.evaluation.report import Report
from stereostore.evaluation.results import Findings, Progress, Section
from stereostore.evaluation.views import MEANINGS, Specs, main_labels, view_names
from stereostore.snapshot import Snapshot

EXPERIMENTS = ("new_user", "new_item", "few_shot")
MAX_INTERACTIONS = 5_000_000


def evaluate(
    data: Snapshot,
    features: Specs,
    out: Path,
    *,
    quick: bool = False,
    experiment: str | None = None,
    seed: int = 0,
    progress: Progress = lambda line: None,
) -> Report:
    """Write results.csv and report.html into `out`. `features` is `Config.features`; `seed` draws the splits."""
    if experiment is not None and experiment not in EXPERIMENTS:
        raise SetupError(f"There is no experiment {experiment!r}. Choose from {', '.join(EXPERIMENTS)}.")
    out = Path(out)
    try:  # before the work, which takes minutes
        out.mkdir(parents=True, exist_ok=True)
        (out / "results.csv").touch()
    except OSError as error:
        raise SetupError(f"Cannot write the results to {out}: {error.strerror}. Name another folder.") from error
    specs, findings = {entity: dict(features.get(entity, {})) for entity in ("item", "user")}, Findings()
    if len(data.history.items) > MAX_INTERACTIONS:
        data = data.where(data.history.indptr[data.history.rows] < MAX_INTERACTIONS)
        findings.left_out.append(f"Most users: a sample by hash with {MAX_INTERACTIONS:,} interactions was used.")
    if experiment != "few_shot":
        findings.extend(
            _paper(data, specs, [experiment] if experiment else list(EXPERIMENTS[:2]), quick, seed, progress)
        )
    if experiment in (None, "few_shot"):
        try:
            from stereostore.evaluation import few_shot  # it may load torch

            findings.extend(few_shot.run(data, specs, quick=quick, progress=progress))
        except SetupError as error:
            findings.left_out.append(f"Few-shot users: {error}")
    return report.write(findings, out)


def _paper(
    data: Snapshot, specs: Specs, experiments: list[str], quick: bool, seed: int, progress: Progress
) -> Findings:
    findings, labels = Findings(sections=[_method(data, specs, quick)]), main_labels(data.items, specs["item"])
    if not specs["user"]:
        findings.left_out.append("User features: there are none, so all new users get the same list.")
    for name in experiments:
        flags = labels[2] if labels else None
        findings.extend(cold_start.run(data, specs, name, flags, quick=quick, seed=seed, progress=progress))
    if quick and findings.verdict:
        findings.verdict.append(
            "Quick run: these p-values do not show how much another split would differ. Confirm small gains in full."
        )
    progress("Testing the stereotypes themselves")
    findings.extend(soundness.run(data, specs, labels, quick=quick, seed=seed))
    return findings


def _method(data: Snapshot, specs: Specs, quick: bool) -> Section:
    size = f"{len(data.history.items):,} interactions of {len(data.users):,} users with {len(data.items):,} items."
    protocol = (
        "There is one 70/30 split, and each model has its default setting. Paired t-tests are over the users."
        if quick
        else f"Figures are the mean ± standard deviation of {splits.ROUNDS} splits, each 70/30. "
        "Each model chose among three settings within each split's training data. "
        "Paired t-tests are over the splits, corrected for their overlap."
    )
    caveat = "The verdict picks the best of many models, which flatters it a little."
    names = pd.DataFrame([(name, MEANINGS[name]) for name in view_names(specs, quick)], columns=["features", "meaning"])
    return Section("Method", [f"{size} {protocol} {caveat}", names])
