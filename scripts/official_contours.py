"""Draw hepfit's (kappa_V, kappa_F) contours over the official ones of Run 2.

    python scripts/official_contours.py docs/official-contours.png

The points in data/official-contours.csv are from arXiv:2207.00092 (ATLAS) and arXiv:2207.00043
(CMS), as digitized by the authors of Lilith.
"""

import csv
import sys
from pathlib import Path

from matplotlib.axes import Axes

import hepfit
from hepfit.plot.colors import BLUE
from hepfit.plot.figures import create_panels
from hepfit.plot.labels import format_parameter_label
from hepfit.plot.region_plots import draw_outline

CONTOURS_PATH = Path(__file__).parent / "data/official-contours.csv"
DATASETS = ("atlas-run2", "cms-run2")
LINE_STYLES_BY_PERCENT = {68: "solid", 95: "dashed"}


def read_official_contour(dataset: str, percent: int) -> tuple[list[float], list[float]]:
    """Return the values of kappa_V and kappa_F along a closed contour."""
    rows = csv.DictReader(CONTOURS_PATH.read_text().splitlines())
    points = [row for row in rows if row["data"] == dataset and int(row["cl"]) == percent]
    points.append(points[0])
    return [float(row["kappa_V"]) for row in points], [float(row["kappa_F"]) for row in points]


def draw_contours(ax: Axes, dataset: str) -> None:
    probabilities = [percent / 100 for percent in LINE_STYLES_BY_PERCENT]
    region = hepfit.region(hepfit.higgs.load(dataset, "kv-kf"), probabilities=probabilities)
    draw_outline(ax, region, BLUE, tuple(LINE_STYLES_BY_PERCENT.values()))
    for percent, line_style in LINE_STYLES_BY_PERCENT.items():
        x, y = read_official_contour(dataset, percent)
        ax.plot(x, y, color="black", linestyle=line_style, label=f"official, {percent}%")
        ax.plot([], [], color=BLUE, linestyle=line_style, label=f"hepfit, {percent}%")
    ax.set(xlabel=format_parameter_label("kappa_V"), xlim=(0.9, 1.15))
    ax.set(ylabel=format_parameter_label("kappa_F"), ylim=(0.74, 1.2))
    ax.set_title(dataset)
    ax.legend(loc="upper left", ncols=2, fontsize="small")


def main(output_path: str) -> None:
    with create_panels(1, len(DATASETS)) as axes:
        for ax, dataset in zip(axes, DATASETS, strict=True):
            draw_contours(ax, dataset)
    hepfit.plot.save(axes[0], output_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
