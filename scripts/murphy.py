"""Draw and print the counterparts of the figures and tables of Murphy (arXiv:1710.02008).

    python scripts/murphy.py OUTPUT_DIRECTORY [--data lhc-run1 run1-rare] [--wedge X,Y X,Y ...]

The paper's response matrix and inputs are not public. This is its method, in the Warsaw basis and
on bundled data, so its numbers are not reproduced.
"""

import argparse
from collections.abc import Sequence
from functools import partial

import numpy as np
from figures import FigureRecipe, FigureRecipes, write_figures
from matplotlib.axes import Axes

from hepfit import higgs, plot
from hepfit.higgs.eft.operators import FIRST_ORDER_WINDOW
from hepfit.plot.colors import BLUE, GRAY, ORANGE

PENALTIES = (1.0, 0.01)
# One coefficient for each rate that Run 1 measures, so that there is no flat direction.
CONSTRAINED_COEFFICIENTS = ["phiG", "phiB", "phiW", "phiq3_11", "uG_33", "dphi_33", "ephi_33"]
DEFAULT_FIT_LABEL = "all, penalty 1"


def fit_scenarios(datasets: Sequence[str]) -> dict[str, higgs.SmeftFit]:
    fits = {f"all, penalty {penalty:g}": higgs.smeft(datasets, penalty) for penalty in PENALTIES}
    for count in (2, 4, 7):
        coefficients = CONSTRAINED_COEFFICIENTS[:count]
        fits[f"{count} coefficients"] = higgs.smeft(datasets, 0, coefficients=coefficients)
    return fits


def draw_cross_validation(axes: Sequence[Axes], datasets: Sequence[str]) -> None:
    injections_by_title = {"Data": None, "Simulated: ttH set to 3": {"ttH": 3.0}}
    for ax, (title, injection) in zip(axes, injections_by_title.items(), strict=True):
        result = higgs.smeft(datasets, cross_validate=True, inject=injection)
        plot.validation(result.cross_validation, ax)
        ax.set_title(title, fontsize="medium")


def draw_eigenvalues(axes: Sequence[Axes], datasets: Sequence[str]) -> None:
    """Draw the spectra, and print the eigenvectors and the global determinant parameters."""
    results = fit_scenarios(datasets)
    labels = (DEFAULT_FIT_LABEL, "all, penalty 0.01", "7 coefficients")
    plot.draw_spectrum({label: results[label].fit for label in labels}, axes[0])
    print(results[DEFAULT_FIT_LABEL], end="\n\n")


def draw_planes(axes: Sequence[Axes], datasets: Sequence[str]) -> None:
    coefficient_ax, eigenvector_ax = axes
    results = fit_scenarios(datasets)
    default_fit = results[DEFAULT_FIT_LABEL].fit
    best_eigenvectors = [
        dict(zip(default_fit.problem.names, eigenvector, strict=True))
        for eigenvector in default_fit.eigenvectors[-2:]
    ]
    coefficient_regions = {}
    eigenvector_regions = {}
    for label, result in results.items():
        coefficient_regions[label] = result.region("phiB", "phiG", sliced=True)
        eigenvector_regions[label] = result.region(*best_eigenvectors)
    plot.contours(coefficient_regions, coefficient_ax)
    plot.contours(eigenvector_regions, eigenvector_ax)
    eigenvector_ax.set(xlabel="second-best eigenvector", ylabel="best eigenvector")
    for ax in axes:
        ax.locator_params(nbins=4)


def draw_phase_transition(
    axes: Sequence[Axes], datasets: Sequence[str], wedge: Sequence[Sequence[float]] | None
) -> None:
    (ax,) = axes
    if wedge is None:
        ax.axhspan(*FIRST_ORDER_WINDOW, color=GRAY, label="first order")
    else:
        ax.fill(*np.transpose(wedge), color=GRAY, label="first order")
    results = {
        DEFAULT_FIT_LABEL: higgs.smeft(datasets),
        "only these two": higgs.smeft(datasets, 0, coefficients=["phi", "phiBox"]),
    }
    plot.contours({label: result.region("cHbar", "c6bar") for label, result in results.items()}, ax)


def draw_pair_production(axes: Sequence[Axes], datasets: Sequence[str]) -> None:
    (ax,) = axes
    penalties = np.logspace(-1, 4, 21)
    scenarios = [("all coefficients", [], BLUE), ("phi = 0", ["phi"], ORANGE)]
    for label, constraints, color in scenarios:
        results = [higgs.smeft(datasets, penalty, constraints=constraints) for penalty in penalties]
        rates = np.array([result.predictions["hh"].value for result in results])
        uncertainties = np.array([result.predictions["hh"].uncertainty for result in results])
        lower_ends = rates - uncertainties
        upper_ends = rates + uncertainties
        ax.fill_between(penalties, lower_ends, upper_ends, color=color, alpha=0.4, label=label)
    ax.set(xlabel="penalty", ylabel="hh rate over the SM's, to linear order", xscale="log")
    ax.legend(fontsize="small")


def build_recipes(options: argparse.Namespace) -> FigureRecipes:
    datasets = options.data
    return {
        1: FigureRecipe(partial(draw_cross_validation, datasets=datasets), column_count=2),
        2: FigureRecipe(partial(draw_eigenvalues, datasets=datasets)),
        3: FigureRecipe(partial(draw_planes, datasets=datasets), column_count=2),
        4: FigureRecipe(partial(draw_phase_transition, datasets=datasets, wedge=options.wedge)),
        8: FigureRecipe(partial(draw_pair_production, datasets=datasets)),
    }


def parse_point(text: str) -> list[float]:
    return [float(coordinate) for coordinate in text.split(",")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["lhc-run1", "run1-rare"])
    parser.add_argument("--wedge", nargs="+", type=parse_point)
    write_figures(parser, (1, 2, 3, 4, 8), build_recipes)
