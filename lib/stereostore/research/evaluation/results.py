"""What an experiment hands back: its measurements, and its part of the report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats

from stereostore.backtesting.report import Chapter

KEY = ["experiment", "model", "features", "shots", "scale", "metric"]
COLUMNS = [*KEY, "mean", "std", "runs"]
SERVED_META = "stereostore_meta"
"""The served model with the meta-learners on."""
SIGNIFICANCE = 0.05
TEST_SHARE = 0.3
"""Of the users or the items, in the paper's splits."""

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Measurement:
    """One value from one run, that is, one split or seed."""

    experiment: str
    model: str
    features: str
    """`none` for a model that reads no metadata."""
    metric: str
    value: float
    shots: int = 0
    scale: str = "all"
    per_user: np.ndarray | None = None
    """Each test user's part in the value, which lets a single run have a paired test."""


@dataclass
class Findings:
    measurements: list[Measurement] = field(default_factory=list)
    chapters: list[Chapter] = field(default_factory=list)
    verdict: list[str] = field(default_factory=list)
    """Plain sentences for the top of the report."""
    left_out: list[str] = field(default_factory=list)
    """A sentence for each thing that was not run, with the reason."""

    def extend(self, other: "Findings") -> None:
        for name, values in vars(other).items():
            getattr(self, name).extend(values)


def summarise(measurements: Iterable[Measurement]) -> pd.DataFrame:
    """The rows of results.csv. `std` is the sample standard deviation over the runs, and 0 for a single run."""
    rows = [[getattr(one, name) for name in [*KEY, "value"]] for one in measurements]
    values = pd.DataFrame(rows, columns=[*KEY, "value"]).astype({"value": float}).dropna().groupby(KEY, sort=False)
    return values["value"].agg(mean="mean", std="std", runs="size").fillna({"std": 0.0}).reset_index()


def select(measurements: Iterable[Measurement], **wanted: object) -> list[Measurement]:
    """The runs whose fields have these values, in the order in which they were made."""
    return [one for one in measurements if all(getattr(one, name) == value for name, value in wanted.items())]


@dataclass(frozen=True)
class Comparison:
    change: float
    """The relative difference of the means."""
    p_value: float
    over: str
    """What was paired, such as `6 runs`."""

    @property
    def sure(self) -> bool:
        return self.p_value < SIGNIFICANCE

    def __str__(self) -> str:
        change = f"{self.change:+.1%}" if self.change < 2 else f"×{1 + self.change:.1f}"
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return f"{change} ({p_value} over {self.over}{'' if self.sure else ', so it may be chance'})"


def compare(ours: Sequence[Measurement], theirs: Sequence[Measurement], held_out: float = TEST_SHARE) -> Comparison:
    """A two-sided paired t-test over the runs, or over the users if there is one run.

    Runs share training data, so their variance is widened by Nadeau and Bengio's correction.
    """
    first, second = (np.array([one.value for one in runs]) for runs in (ours, theirs))
    differences, overlap, unit = first - second, held_out / (1 - held_out), "runs"
    if len(ours) == 1 and ours[0].per_user is not None and theirs[0].per_user is not None:
        differences, overlap, unit = ours[0].per_user - theirs[0].per_user, 0, "users"
    size, p_value = len(differences), 1.0
    if size > 1 and differences.any():
        error = np.sqrt(differences.var(ddof=1) * (1 / size + overlap))
        p_value = 2 * stats.t.sf(abs(differences.mean()) / max(error, 1e-100), size - 1)
    gap, base = first.mean() - second.mean(), second.mean()
    change = gap / base if base else np.inf if gap else 0.0
    return Comparison(float(change), float(p_value), f"{size:,} {unit}")


def table(results: pd.DataFrame, rows: Sequence[str], columns: str = "metric") -> pd.DataFrame:
    """Some rows of `summarise` as a grid of `mean ± std`, with a column for each value of `columns`."""
    cells = []
    for metric, mean, std in zip(results["metric"], results["mean"], results["std"], strict=True):
        digits = 0 if metric == "columns" or mean >= 100 else 2 if metric.startswith("cpu_seconds") else 4
        cells.append(f"{mean:,.{digits}f}" + (f" ± {std:,.{digits}f}" if std else ""))
    grid = results.assign(cell=cells).pivot_table("cell", list(rows), columns, "first", fill_value="", sort=False)
    return grid.rename_axis(columns=None).reset_index()
