"""The paper's pictures of a discovery: the ordered correlations, the dendrogram, and the density."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from stereostore.stereotypes.grouping import ward
from stereostore.stereotypes.labels import LabelEvidence
from stereostore.stereotypes.numbers import Number, NumberEvidence

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stereostore.stereotypes.encoder import Encoder

SHOWN = 30
"""A picture shows this many of the most frequent labels."""


def figures(encoder: "Encoder") -> Iterator[tuple[str, "Figure"]]:
    """Named figures, for an encoder that was just discovered."""
    for name, seen in encoder.evidence.items():
        feature = encoder.features[name]
        if isinstance(seen, LabelEvidence) and len(seen.labels) > 1:
            labels = seen.labels[:SHOWN]
            correlation = seen.together.among(seen.together.labels[:SHOWN]).correlation()
            tree = ward(correlation, feature.spec.penalty == "absolute")
            yield f"{name}-correlations", _correlations(name, labels, correlation, tree)
            yield f"{name}-dendrogram", _dendrogram(name, labels, tree)
        elif isinstance(seen, NumberEvidence) and isinstance(feature, Number) and seen.curve:
            yield f"{name}-density", _density(name, feature, seen)


def _correlations(name: str, labels: list[str], correlation: np.ndarray, tree: np.ndarray) -> "Figure":
    from scipy.cluster.hierarchy import leaves_list

    order = leaves_list(tree)
    axes = _axes(f"{name}: correlations of the {len(order)} most frequent labels", (7, 6.5), left=0.22, bottom=0.22)
    image = axes.imshow(correlation[np.ix_(order, order)], cmap="RdBu_r", vmin=-1, vmax=1)
    names = [_text(labels[label]) for label in order]
    axes.set_xticks(range(len(order)), names, rotation=90, fontsize=7)
    axes.set_yticks(range(len(order)), names, fontsize=7)
    axes.figure.colorbar(image, shrink=0.7)
    return axes.figure


def _dendrogram(name: str, labels: list[str], tree: np.ndarray) -> "Figure":
    from scipy.cluster.hierarchy import dendrogram

    axes = _axes(f"{name}: Ward's tree of the same labels", (7, 6.5), left=0.25)
    style = {"orientation": "right", "color_threshold": 0, "leaf_font_size": 7}
    dendrogram(tree, labels=[_text(label) for label in labels], ax=axes, **style)
    axes.set_xlabel("distance")
    return axes.figure


def _density(name: str, feature: Number, seen: NumberEvidence) -> "Figure":
    assert seen.curve
    grid, heights, _ = seen.curve
    axes = _axes(f"{name}: Type {feature.kind}, with its modes and the edges of its stereotypes", (7, 4))
    axes.plot(grid, heights)
    for mode in seen.modes:
        top, colour = np.interp(mode.mode, grid, heights), "tab:red" if mode.significant else "grey"
        axes.plot([mode.mode] * 2, [top - mode.persistence * heights.max(), top], color=colour, marker="_")
    for edge in feature.edges:
        axes.axvline(edge, color="black", linestyle="--")
    axes.set(xscale="log" if feature.log else "linear", ylabel="density; a bar is a mode's persistence", yticks=[])
    return axes.figure


def _axes(title: str, size: tuple[float, float], **margins: float) -> Any:
    from matplotlib.figure import Figure

    axes = Figure(size).subplots(gridspec_kw=margins)
    axes.set_title(_text(title, 90), fontsize=10)
    return axes


def _text(text: str, length: int = 24) -> str:
    """Matplotlib would read text between two dollar signs as mathematics."""
    return text[:length].replace("$", r"\$")
