"""The report's charts, as SVG data URIs. They hold no label or text, which only a browser can draw in any script."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_BLUE, _ORANGE, _GREY = "#1f66b0", "#c8620a", "#8a93a0"
_MARKED_THRESHOLDS = (0.999, 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_LABEL_WIDTH = 0.12  # This share of the axis keeps two labels apart.
_CURVES = {"train": ("training", _ORANGE), "dev": ("development", _BLUE)}


def learning_curve(history: Sequence[Mapping[str, float]], metric: str, title: str) -> str:
    """`train_METRIC` and `dev_METRIC` by epoch, as far as the history has them."""
    axes = _axes("Epoch", title)
    for part, (name, colour) in _CURVES.items():
        if (key := f"{part}_{metric}") in history[0]:
            values = [epoch[key] for epoch in history if key in epoch]
            axes.plot(range(1, len(values) + 1), values, "o-", color=colour, markersize=4, label=name)
    axes.set_xlim(0.5, len(history) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return _data_uri(axes)


def calibration(bins: Sequence[Mapping[str, float]]) -> str:
    axes = _axes("Stated probability", "Share correct")
    confidence, accuracy, counts = (np.array([row[key] for row in bins]) for key in ("confidence", "accuracy", "count"))
    axes.axline((0, 0), slope=1, color=_GREY, linestyle="--", linewidth=1)
    axes.scatter(confidence, accuracy, 8 + 250 * counts / counts.max(), color=_BLUE, alpha=0.75, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _data_uri(axes)


def threshold_marks(points: Sequence[Sequence[float]]) -> dict[float, tuple[float, float]]:
    """Some round thresholds, each with the share that it answers and its precision."""
    marks, last = {}, -1.0
    for threshold in _MARKED_THRESHOLDS:
        reached = [(answered, right) for answered, right, lowest in points if lowest >= threshold]
        if reached and reached[-1][0] >= last + _LABEL_WIDTH:
            marks[threshold], last = reached[-1], reached[-1][0]
    return marks


def precision(points: Sequence[Sequence[float]]) -> str:
    """`points` have the share answered, the precision and the threshold, from the highest threshold down."""
    axes = _axes("Share of texts answered", "Share of answers that are right")
    axes.plot(*np.transpose(points)[:2], color=_BLUE, clip_on=False)
    for threshold, place in threshold_marks(points).items():
        axes.plot(*place, "o", color=_ORANGE, markersize=4, clip_on=False)
        axes.annotate(f"{threshold:g}", place, (-3, -13), textcoords="offset points", ha="right", color=_ORANGE)
    axes.margins(y=0.15)
    axes.set(xlim=(0, 1), ylim=(None, 1))
    return _data_uri(axes)


def scatter(points: Sequence[Sequence[float]]) -> str:
    """`points` are pairs of a true and a predicted score."""
    axes = _axes("True score", "Predicted score")
    truth, predicted = np.transpose(points)
    ends = np.min(points), np.max(points)
    axes.plot(ends, ends, color=_GREY, linestyle="--", linewidth=1)
    axes.plot(truth, predicted, "o", color=_BLUE, markersize=4, markeredgewidth=0, alpha=0.4)
    return _data_uri(axes)


def _axes(x_title: str, y_title: str) -> Axes:
    axes = Figure(figsize=(4.6, 3.3), layout="constrained").add_subplot(xlabel=x_title, ylabel=y_title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _data_uri(axes: Axes) -> str:
    svg = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
