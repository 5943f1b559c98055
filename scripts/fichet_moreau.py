"""Draw the counterparts of Figures 1 to 10 of Fichet and Moreau (arXiv:1509.00472).

    python scripts/fichet_moreau.py OUTPUT_DIRECTORY [--figures 5 6] [--scaled measurement]

The paper does not list its 88 channels, so these figures use `run1-categories` and agree with it
only qualitatively. Theory uncertainties scale the prediction; the paper scales the measurement.
"""

import argparse
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
from figures import FigureRecipe, FigureRecipes, write_figures
from matplotlib.axes import Axes

import hepfit
from hepfit import higgs, plot, theory
from hepfit.higgs.standard_model.uncertainties import get_production_uncertainties
from hepfit.plot.colors import GRAY, GREEN, LINE_COLORS, YELLOW
from hepfit.plot.region_plots import draw_outline

DATASET = "run1-categories"
SIGNED_CORRELATIONS = ("two-groups", "one-group")  # eqs. 95 and 96
UNSIGNED_CORRELATIONS = ("two-groups-unsigned", "one-group-unsigned")  # eqs. 116 and 117
KAPPA_V_RANGE = (0.8, 1.4)
KAPPA_F_RANGE = (0.55, 1.85)


class CouplingFigures:
    """The figures of fits in (kappa_V, kappa_F). `options` are passed to `higgs.load`."""

    def __init__(self, scaled: str, step_count: int) -> None:
        self._scaled = scaled
        self._grid_axes = [
            np.linspace(*bounds, step_count) for bounds in (KAPPA_V_RANGE, KAPPA_F_RANGE)
        ]
        self._get_region = cache(self._compute_region)

    def _load_model(self, treatment: str, **options: Any) -> hepfit.Model:
        if treatment != "none":
            options["scaled"] = self._scaled
        model = higgs.load(DATASET, "kv-kf", treatment, **options)
        return model.with_parameters(bounds={"kappa_F": (0, 5)})  # positive, as in the paper

    def _compute_region(self, treatment: str, is_bayesian: bool, **options: Any) -> hepfit.Region:
        model = self._load_model(treatment, **options)
        return hepfit.region(model, values=self._grid_axes, bayesian=is_bayesian)

    def _draw_plane(
        self, ax: Axes, treatment: str, reference_treatment: str = "none", **options: Any
    ) -> None:
        is_bayesian = treatment.startswith("marginal") or treatment.endswith("bayes")
        if reference_treatment == "none":
            reference_region = self._get_region("none", is_bayesian)
            reference_label = "no theory uncertainty"
        else:
            reference_region = self._get_region(reference_treatment, is_bayesian, **options)
            reference_label = reference_treatment
        draw_outline(ax, reference_region, "black", ("dashed",) * 3)
        ax.plot([], [], "k--", label=reference_label)
        plot.contours(self._get_region(treatment, is_bayesian, **options), ax)
        title = f"{treatment}, {options['correlation']}"
        if "inflation" in options:
            title += f", uncertainties x {options['inflation']}"
        ax.set(xlim=KAPPA_V_RANGE, ylim=KAPPA_F_RANGE)
        ax.set_title(title, fontsize="medium")

    def draw_uncorrelated_plane(self, axes: Sequence[Axes]) -> None:
        self._draw_plane(axes[0], "marginal", correlation="uncorrelated")

    def draw_marginal_planes(self, axes: Sequence[Axes], treatment: str, **options: Any) -> None:
        for ax, correlation in zip(axes, SIGNED_CORRELATIONS, strict=True):
            self._draw_plane(ax, treatment, correlation=correlation, **options)

    def draw_bias_planes(self, axes: Sequence[Axes], treatment: str, reference: str) -> None:
        cases = product(("", "-bayes"), UNSIGNED_CORRELATIONS)
        for ax, (suffix, correlation) in zip(axes, cases, strict=True):
            reference_treatment = reference if reference == "none" else reference + suffix
            self._draw_plane(ax, treatment + suffix, reference_treatment, correlation=correlation)

    def draw_nuisance_posterior(self, axes: Sequence[Axes]) -> None:
        (ax,) = axes
        model = self._load_model("profile", correlation="one-group").with_theory(None)
        scan = theory.nuisance_posterior(model, "theory_ggF", steps=201)
        density = np.exp(-np.array(scan.delta_twice_nll) / 2)
        for level, color in zip(reversed(scan.levels), (GRAY, YELLOW, GREEN), strict=True):
            ax.fill_between(scan.values, density, where=density > np.exp(-level / 2), color=color)
        ax.plot(scan.values, density, color="black")
        ax.set(xlabel=r"$\delta_\mathrm{ggF}$", ylabel="posterior / its maximum", ylim=(0, 1.1))


def draw_priors(axes: Sequence[Axes], quantity: str, sources: Mapping[str, theory.Source]) -> None:
    (ax,) = axes
    total = theory.combine(list(sources.values()))
    shifts = np.linspace(-4, 4, 801) * total.width

    def draw_prior(name: str, prior: Any, **style: Any) -> None:
        relative_density = prior.density(shifts) / prior.density(0)
        ax.plot(100 * shifts, relative_density, label=f"{name} ({prior.width:.1%})", **style)

    for (name, source), color in zip(sources.items(), LINE_COLORS[1:], strict=False):
        draw_prior(name, theory.combine([source]), color=color, linewidth=1)
    draw_prior("convolution", total, color="black", linewidth=2.5)
    gaussian = theory.combine([theory.Source.gaussian(total.width)])
    draw_prior("Gaussian", gaussian, color="red", linestyle="dashed")
    ax.set(xlabel=f"shift of the {quantity} [%]", ylabel="prior / its maximum", ylim=(0, 1.5))
    ax.legend(loc="upper center", ncols=2, fontsize="x-small")


def build_recipes(options: argparse.Namespace) -> FigureRecipes:
    figures = CouplingFigures(options.scaled, options.steps)
    sources_by_mode = get_production_uncertainties(8.0)
    ggf_sources = sources_by_mode["ggF"]
    zh_sources = sources_by_mode["ZH"]
    flat_sources = {name: source for name, source in ggf_sources.items() if source.shape == "flat"}
    draw_gaussian = partial(figures.draw_marginal_planes, treatment="marginal")
    draw_flat = partial(figures.draw_marginal_planes, treatment="marginal-flat")
    draw_extremal = partial(figures.draw_bias_planes, treatment="extremal", reference="none")
    draw_envelope = partial(figures.draw_bias_planes, treatment="envelope", reference="extremal")
    return {
        1: FigureRecipe(partial(draw_priors, quantity="ggF amplitude", sources=flat_sources)),
        2: FigureRecipe(partial(draw_priors, quantity="ggF cross section", sources=ggf_sources)),
        3: FigureRecipe(partial(draw_priors, quantity="ZH cross section", sources=zh_sources)),
        4: FigureRecipe(figures.draw_uncorrelated_plane),
        5: FigureRecipe(draw_flat, column_count=2),
        6: FigureRecipe(draw_gaussian, column_count=2),
        7: FigureRecipe(figures.draw_nuisance_posterior),
        8: FigureRecipe(partial(draw_flat, inflation=1.5), column_count=2),
        9: FigureRecipe(draw_extremal, row_count=2, column_count=2),
        10: FigureRecipe(draw_envelope, row_count=2, column_count=2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scaled", choices=["prediction", "measurement"], default="prediction")
    parser.add_argument("--steps", type=int, default=41)
    write_figures(parser, range(1, 11), build_recipes)
