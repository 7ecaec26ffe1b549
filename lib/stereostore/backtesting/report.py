"""A CSV file of results, and a report.html that needs no other file and no network."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from stereostore.errors import SetupError
from stereostore.values.scalars import FORMULA

HTML = "report.html"
STYLE = """
.report {font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 70em; margin: auto}
.report h2 {margin-top: 2em; border-bottom: 1px solid #ddd}
.report img {max-width: 100%}
.report .verdict {background: #f3f7fb; border-left: 4px solid #0072b2; padding: .4em 1.2em}
.report .table {overflow-x: auto; margin: 1.2em 0}
.report table {border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums}
.report th, .report td {padding: .2em .8em; text-align: left; border-bottom: 1px solid #eee}
.report th {border-bottom: 2px solid #ccc}
"""


@dataclass(frozen=True)
class Chapter:
    """A heading over paragraphs, tables and plots. The report escapes all their text."""

    title: str
    blocks: Sequence[str | pd.DataFrame | Figure]


@dataclass(frozen=True, repr=False)
class Report:
    """What `backtest` and `evaluate` return. A notebook shows it as the HTML report."""

    results: pd.DataFrame
    """The rows of the CSV file."""
    verdict: str
    """The report's opening lines, then what was left out."""
    files: list[Path]
    """The CSV file and report.html."""
    html: str

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        return self.html


def make_room(out: Path, csv: str) -> None:
    """Fail before the work, which takes minutes, if the results could not be written after it."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        for file in out / csv, out / HTML:
            existed = file.exists()
            file.open("a").close()
            if not existed:
                file.unlink()
    except OSError as error:
        raise SetupError(f"Cannot write the results to {out}: {error.strerror}. Name another folder.") from error


def write(
    out: Path,
    csv: str,
    results: pd.DataFrame,
    title: str,
    opening: Sequence[str],
    left_out: Sequence[str],
    chapters: Sequence[Chapter],
) -> Report:
    """Write both files. An opening entry of several lines is shown as code."""
    chapters = [*([Chapter("Left out", left_out)] if left_out else []), *chapters]
    links = (f'<a href="#part-{number}">{escape(one.title)}</a>' for number, one in enumerate(chapters))
    body = (
        f'<style>{STYLE}</style><div class="report"><h1>{escape(title)}</h1>'
        f'<div class="verdict">{"".join(map(_finding, opening))}</div><p>{" · ".join(links)}</p>'
        f"{''.join(_chapter(number, one) for number, one in enumerate(chapters))}</div>"
    )
    files = [out / csv, out / HTML]
    results.replace(FORMULA, r"'\1", regex=True).to_csv(files[0], index=False)
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    files[1].write_text(f'<!doctype html><html lang="en"><head>{head}</head><body>{body}</body></html>', "utf-8")
    return Report(results, "\n".join([*opening, *(f"Left out. {line}" for line in left_out)]), files, body)


def plot(title: str, x: str, y: str, height: float = 3.4) -> tuple[Figure, Axes]:
    """An empty plot in the report's style. It needs no pyplot, and so no display."""
    figure = Figure(figsize=(8, height), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y, axisbelow=True)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    return figure, axes


def _finding(line: str) -> str:
    if "\n" in line:
        return f"<pre>{escape(line)}</pre>"
    subject, colon, rest = line.partition(": ")
    return f"<p><b>{escape(subject)}:</b> {escape(rest)}</p>" if colon else f"<p>{escape(line)}</p>"


def _chapter(number: int, chapter: Chapter) -> str:
    return f'<h2 id="part-{number}">{escape(chapter.title)}</h2>' + "\n".join(_blocks(chapter.blocks))


def _blocks(blocks: Iterable[str | pd.DataFrame | Figure]) -> Iterable[str]:
    for block in blocks:
        if isinstance(block, str):
            yield f"<p>{escape(block)}</p>"
        elif isinstance(block, Figure):
            yield _image(block)
        else:
            cells = block.to_html(index=False, border=0, na_rep="", float_format="{:.3f}".format, justify="left")
            yield f'<div class="table">{cells}</div>'.replace(" ± ", "&nbsp;±&nbsp;")


def _image(figure: Figure) -> str:
    ticks = [label for axes in figure.axes for label in axes.get_xticklabels() + axes.get_yticklabels()]
    for text in [*ticks, *figure.findobj(Text)]:  # ticks have no text until they are asked for
        if text.get_text() and not text.get_text().startswith(r"$\mathdefault"):  # matplotlib's own powers of ten
            text.set_parse_math(False)
    drawing = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    title = figure.axes[0].get_title("left") or figure.axes[0].get_title()
    return (
        f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}">'
    )
