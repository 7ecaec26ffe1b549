"""A definition as one HTML page: each feature's stereotypes as a tree, with shares, examples and pictures."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from stereostore.data import Features
from stereostore.stereotypes import pictures
from stereostore.stereotypes.definition import Definition
from stereostore.stereotypes.encoder import Encoder
from stereostore.stereotypes.feature import MIN_USERS, Evidence, Feature
from stereostore.stereotypes.grouping import Cooccurrence
from stereostore.stereotypes.labels import LabelEvidence, Labels
from stereostore.stereotypes.numbers import Number, scaled_values
from stereostore.stereotypes.rounding import microaggregate

EXAMPLES, EXAMPLE_LENGTH = 4, 70
SHOWN_LABELS = 60
SHOWN_WORDS = 10

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em; color: #222 }
input { font: inherit; width: 20em; padding: .3em } nav a { margin-right: 1em } img { max-width: 32em; width: 100% }
details details { margin-left: 1.4em } summary { cursor: pointer } details p { margin: .2em 0 .3em 1.4em; color: #555 }
summary span { display: inline-block; width: 4.5em; color: #666; font-variant-numeric: tabular-nums }
"""
SEARCH = """
document.querySelector("input").oninput = ({target}) => {
  const wanted = target.value.toLowerCase();
  for (const one of document.querySelectorAll("details")) {
    one.hidden = !one.textContent.toLowerCase().includes(wanted);
    one.open = wanted.length > 2 && !one.hidden;
  }
};
"""


class EntitySample(NamedTuple):
    """What the page shows of the items, or of the users."""

    features: Features
    """The coordinates of all of them, or of a sample."""
    shares: np.ndarray
    """The share of all of them that has each stereotype."""
    titles: Sequence[str] = ()
    """What to call each row as an example. Users are never examples."""


def render(definition: Definition, populations: Mapping[str, EntitySample]) -> str:
    """Lay out a definition as a page that needs no other file and no network.

    Args:
        definition: What to show.
        populations: By entity. Without one, its features have no shares, examples or pictures.

    Returns:
        The HTML.
    """
    links: list[str] = []
    sections: list[str] = []
    for entity, encoder in definition.encoders.items():
        for name, feature in encoder.features.items():
            links.append(f'<a href="#f{len(sections)}">{entity} {escape(name)}</a>')
            sections.append(
                f'<h2 id="f{len(sections)}">{entity.capitalize()} feature: {escape(name)}</h2>'
                f"<p>Type {feature.spec.type}: {len(feature.stereotypes):,} stereotypes and "
                f"{len(feature.raw_names):,} raw columns.</p>" + _section(encoder, name, populations.get(entity))
            )
    title = f"Stereotypes of definition {escape(definition.id)}"
    absent = (
        "" if populations else "<p>No kept release has coordinates under it, so there are no shares or examples.</p>"
    )
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{STYLE}</style>'
        f'<h1>{title}</h1>{absent}<nav>{" ".join(links)}</nav><p><input type="search" aria-label="Search" '
        f'placeholder="Find a label, word or item"></p>{"".join(sections)}<script>{SEARCH}</script></html>'
    )


def _section(encoder: Encoder, name: str, population: EntitySample | None) -> str:
    feature, span = encoder.features[name], encoder.spans("stereotypes")[name]
    examples: list[list[str]] = [[] for _ in feature.renamed]
    shares, images = None, ""
    if population:
        shares, raw = population.shares[span], population.features.raw[:, encoder.spans("raw")[name]]
        images = _images(name, feature, raw)
        if population.titles:
            flags = population.features.stereotypes[:, span].tocsc()
            vectors = _own_vectors(encoder, name, population.features)
            typical = [
                _typical(rows, raw if vectors is None else vectors)
                for rows in np.split(flags.indices, flags.indptr[1:-1])
            ]
            examples = [[population.titles[row][:EXAMPLE_LENGTH] for row in rows] for rows in typical]
    return _tree(feature, span.start, shares, examples) + images


def _own_vectors(encoder: Encoder, name: str, found: Features) -> np.ndarray | None:
    if found.vectors is None or name not in encoder.dimensions:
        return None
    parts = np.split(found.vectors, np.cumsum(list(encoder.dimensions.values()))[:-1], axis=1)
    return dict(zip(encoder.dimensions, parts, strict=True))[name]


def _typical(rows: np.ndarray, values: np.ndarray | sp.csr_array) -> np.ndarray:
    """The rows that are the most like the sum of all these rows."""
    if len(rows) <= EXAMPLES:
        return rows
    members = values[rows]
    return rows[np.argsort(-(members @ members.sum(axis=0)), kind="stable")[:EXAMPLES]]


def _tree(feature: Feature, start: int, shares: np.ndarray | None, examples: list[list[str]]) -> str:
    """The stereotypes within their parents. Intervals stay in order, and the rest go by share."""
    stereotypes, children = feature.renamed, dict[int | None, list[int]]()
    in_order = np.arange(len(stereotypes))
    for index in in_order if shares is None or isinstance(feature, Number) else np.argsort(-shares, kind="stable"):
        children.setdefault(stereotypes[index].parent, []).append(int(index))
    is_text = feature.spec.type == "text"

    def node(index: int) -> str:
        one, share = stereotypes[index], "" if shares is None else f"{shares[index]:.2%}"
        labels, lines = one.labels or [], []
        if labels and labels != [one.name]:
            more = f" and {len(labels) - SHOWN_LABELS:,} more" if len(labels) > SHOWN_LABELS else ""
            lines.append(
                f"Words: {', '.join(labels[:SHOWN_WORDS])}"
                if is_text
                else f"Labels: {', '.join(labels[:SHOWN_LABELS])}{more}"
            )
        lines += [f"Examples: {' · '.join(examples[index])}"] if examples[index] else []
        body = "".join(f"<p>{escape(line)}</p>" for line in lines) + "".join(map(node, children.get(index, [])))
        summary = f'<summary title="index {start + index}"><span>{share}</span>{escape(one.name)}</summary>'
        return f"<details>{summary}{body}</details>\n"

    roots = children.get(None, [])
    alone = [index for index in roots if isinstance(feature, Labels) and len(feature.groups[index]) == 1]
    if len(alone) <= SHOWN_LABELS:
        return "".join(map(node, roots))
    summary = f"<summary><span></span>{len(alone):,} labels that stand alone</summary>"
    folded = f"<details>{summary}{''.join(map(node, alone))}</details>"
    return "".join(map(node, np.setdiff1d(roots, alone, assume_unique=True).tolist())) + folded


def _images(name: str, feature: Feature, raw: sp.csr_array) -> str:
    images = []
    for title, figure in pictures.figures(Encoder({name: feature}, {name: _evidence(feature, raw)})):
        with warnings.catch_warnings(action="ignore"):  # matplotlib warns of each character that its font lacks
            figure.savefig(png := io.BytesIO(), format="png", dpi=90)
        images.append(
            f'<img alt="{escape(title)}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
        )
    return f"<p>{''.join(images)}</p>"


def _evidence(feature: Feature, raw: sp.csr_array) -> Evidence:
    """What discovery would see in the rows that have these raw columns."""
    if isinstance(feature, Labels):
        labels = feature.vocabulary[: pictures.SHOWN]
        together = Cooccurrence.of(list(map(str, range(len(labels)))), raw[:, : len(labels)].astype(np.int32))
        return LabelEvidence(labels=labels, together=together)
    if isinstance(feature, Number) and feature.bulk[0] < feature.bulk[1]:
        values, counts = np.unique(feature.unscale(scaled_values(raw)).clip(*feature.bulk), return_counts=True)
        if counts.sum() >= MIN_USERS:
            return feature.with_modes(*microaggregate(values, counts))[1]
    return Evidence()
