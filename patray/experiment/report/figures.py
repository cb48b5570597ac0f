"""The report's charts, as SVG that goes inside the page."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from patray.experiment.record import Condition
from patray.experiment.report.scores import describe
from patray.experiment.samples import LENGTH_EDGES

# Labels hold users' field and prompt names, which must not be read as mathematics.
_STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "patray",
    "text.parse_math": False,
}


def threshold_curves(conditions: Sequence[Condition]) -> str:
    """Validation hF1 of every condition, and precision against recall for the first."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((10, 3.6), layout="constrained")
        first, every = figure.subplots(1, 2, sharey=True)
        for metric in ("hP", "hR", "hF1"):
            first.plot(*_curve(conditions[0], metric)[:2], marker="o", markersize=3, label=metric)
        first.set(title=conditions[0].input.name, xlabel="threshold", ylabel="percent", ylim=(0, 102))
        first.legend()
        lines = []
        for index, condition in enumerate(conditions):
            steps, mean, spread = _curve(condition, "hF1")
            style = ":" if condition.is_linear else "-" if condition.input.summarized else "--"
            lines += every.plot(steps, mean, style, color=f"C{index}", marker="o", markersize=3)
            every.fill_between(
                steps, mean - spread, mean + spread, color=f"C{index}", alpha=0.12, linewidth=0
            )
        every.set(title="hF1 of each condition", xlabel="threshold")
        several = len({condition.classifier for condition in conditions if not condition.is_linear}) > 1
        names = [
            "linear" if c.is_linear else ", ".join(map(str, describe(c)[: 1 + several])) for c in conditions
        ]
        figure.legend(lines, names, loc="outside right center")
        return _svg(figure)


def length_histograms(lengths: Mapping[str, Mapping[str, Any]], limit: int) -> str:
    with matplotlib.rc_context(_STYLE):
        figure = Figure((10, 3), layout="constrained")
        axes = figure.subplots()
        for name, measured in lengths.items():
            shares = 100 * np.array(measured["counts"]) / measured["patents"]
            style = "--" if ":summary" in name else "-"
            axes.stairs(
                shares, LENGTH_EDGES, linestyle=style, label=f"{name} (median {measured['median']:,.0f})"
            )
        axes.axvline(limit, color="grey", linewidth=0.8, label=f"the encoder reads {limit}")
        axes.set(xscale="log", xlabel="tokens", ylabel="percent of patents", xlim=(4, LENGTH_EDGES[-1]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        figure.legend(loc="outside right center")
        return _svg(figure)


def _curve(condition: Condition, metric: str) -> tuple[Any, Any, Any]:
    curves = [result["curve"] for result in condition.results]
    values = 100 * np.array([[point[f"micro_{metric}"] for point in curve] for curve in curves])
    spread = values.std(axis=0, ddof=min(len(curves) - 1, 1))
    return [point["threshold"] for point in curves[0]], values.mean(axis=0), spread


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]
