"""results.csv, and a report.html that needs no other file and no network."""

import base64
import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text

from stereostore.evaluation.results import Findings, Section, summarise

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


@dataclass(frozen=True, repr=False)
class Report:
    results: pd.DataFrame
    """The rows of results.csv."""
    verdict: str
    """What to use, then what was left out: a line for each finding."""
    files: list[Path]
    html: str

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        return self.html


def write(findings: Findings, out: Path) -> Report:
    results, left_out = summarise(findings.measurements), list(dict.fromkeys(findings.left_out))
    verdict = findings.verdict or ["No experiment could run on this data."]
    sections = [*([Section("Left out", left_out)] if left_out else []), *findings.sections]
    links = (f'<a href="#part-{number}">{escape(one.title)}</a>' for number, one in enumerate(sections))
    body = (
        f'<style>{STYLE}</style><div class="report"><h1>Do stereotypes help on this data?</h1>'
        f'<div class="verdict">{"".join(map(_finding, verdict))}</div><p>{" · ".join(links)}</p>'
        f"{''.join(_section(number, one) for number, one in enumerate(sections))}</div>"
    )
    files = [out / "results.csv", out / "report.html"]
    # A spreadsheet would run a region's name such as "=1+1" as a formula.
    results.replace(r"^([=+\-@\t\r])", r"'\1", regex=True).to_csv(files[0], index=False)
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>stereostore evaluation</title>'
    )
    files[1].write_text(f'<!doctype html><html lang="en"><head>{head}</head><body>{body}</body></html>', "utf-8")
    return Report(results, "\n".join([*verdict, *(f"Left out. {line}" for line in left_out)]), files, body)


def _finding(line: str) -> str:
    subject, colon, rest = line.partition(": ")
    return f"<p><b>{escape(subject)}:</b> {escape(rest)}</p>" if colon else f"<p>{escape(line)}</p>"


def _section(number: int, section: Section) -> str:
    return f'<h2 id="part-{number}">{escape(section.title)}</h2>' + "\n".join(_blocks(section.blocks))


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
