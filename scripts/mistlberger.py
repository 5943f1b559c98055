"""Draw the counterparts of Figures 2 to 7 of Mistlberger et al. (arXiv:1204.3851).

    python scripts/mistlberger.py OUTPUT_DIRECTORY [--figures 4 5] [--toys 4000]

The paper's spectrum is not public, so these use hepfit's own simulated one, `simulated-diphoton`.
They agree with the paper only qualitatively, and any agreement in numbers is no test of either.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from figures import FigureRecipe, FigureRecipes, write_figures
from matplotlib.axes import Axes

import hepfit
from hepfit import plot, theory
from hepfit.plot.colors import LINE_COLORS, RED
from hepfit.plot.labels import CLS_LABEL

WORKSPACE = "simulated-diphoton"
PATCHSET = "simulated-diphoton-masses"
SCALE_PARAMETER = "theory_scale"
MU_VALUES = np.linspace(0, 2.5, 101)
TREATMENTS = {
    "log-normal, profiled": theory.Profile(),
    "flat, profiled": theory.Profile(prior="flat", half_width=1),
    "worst case": theory.WorstCase(),
}
ALL_CORES = hepfit.Work(jobs=None)


def load_scale_only_model() -> hepfit.Model:
    """Fix the PDF uncertainty, which the paper's first figures omit."""
    return hepfit.load(WORKSPACE).with_parameters(fix={"pdf": 0})


def build_models() -> dict[str, hepfit.Model]:
    model = load_scale_only_model()
    return {
        "no theory uncertainty": model.with_parameters(fix={SCALE_PARAMETER: 0}),
        "log-normal, profiled": model,
        "flat, profiled": TREATMENTS["flat, profiled"].apply(model).model,
        # For the normalization of a signal, the worst case is the lowest value.
        "worst case": model.with_parameters(fix={SCALE_PARAMETER: -1}),
    }


def compute_total_yields(model: hepfit.Model, points: Sequence[np.ndarray]) -> np.ndarray:
    return model.expected_data(points)[:, : model.bin_count].sum(axis=1)


def draw_scale_factor_and_likelihood(axes: Sequence[Axes]) -> None:
    factor_ax, likelihood_ax = axes
    mu_values = MU_VALUES[MU_VALUES > 0]
    nominal_point = load_scale_only_model().parameters.prefit
    background_point = np.zeros_like(nominal_point)
    for (name, model), color in zip(build_models().items(), LINE_COLORS, strict=False):
        fits = [hepfit.fit(model.with_parameters(fix={"mu": mu})) for mu in mu_values]
        background, nominal_total = compute_total_yields(model, [background_point, nominal_point])
        fitted_signals = compute_total_yields(model, [fit.values for fit in fits]) - background
        scale_factors = fitted_signals / (mu_values * (nominal_total - background))
        factor_ax.plot(mu_values, scale_factors, color=color, label=name)
        deltas = np.array([fit.twice_nll for fit in fits]) - hepfit.fit(model).twice_nll
        likelihood_ax.plot(mu_values, np.exp(-deltas / 2), color=color, label=name)
    factor_ax.set_ylabel(r"fitted scale factor $\hat\nu_\mu$")
    likelihood_ax.set_ylabel("L / its maximum")
    for ax in axes:
        ax.set_xlabel("mu")
        ax.legend(fontsize="small")


def draw_test_statistic(axes: Sequence[Axes]) -> None:
    scans = {name: hepfit.scan(model, "mu", MU_VALUES) for name, model in build_models().items()}
    plot.profile(scans, axes[0])


def draw_toys_and_asymptotics(axes: Sequence[Axes], toy_count: int) -> None:
    (ax,) = axes
    model = load_scale_only_model()
    curve_mu_values = np.linspace(1.1, 2.5, 57)
    toy_mu_values = np.arange(1.2, 2.3, 0.2)
    for (name, treatment), color in zip(TREATMENTS.items(), LINE_COLORS[1:], strict=False):
        scan = hepfit.cls_scan(model, curve_mu_values, calctype="asymptotics", theory=treatment)
        line_width = 4 if name.startswith("flat") else 1.5  # the worst case is drawn over it
        label = f"{name} ({scan.limit.observed:.2f})"
        ax.plot(scan.values, scan.observed, linewidth=line_width, color=color, label=label)
        tests = [
            hepfit.hypotest(model, mu, theory=treatment, toys=toy_count, work=ALL_CORES)
            for mu in toy_mu_values
        ]
        cls_values = [test.cls for test in tests]
        uncertainties = [test.toys.errors["CLs_obs"] for test in tests]
        ax.errorbar(toy_mu_values, cls_values, uncertainties, fmt="o", color=color, markersize=4)
    ax.plot([], [], "o", color="gray", markersize=4, label="toys")
    ax.axhline(0.05, color=RED, linewidth=1.2)
    ax.set(xlabel="mu", ylabel=CLS_LABEL, yscale="log")
    ax.legend(title="asymptotic (95% limit)", fontsize="small", title_fontsize="small")


def scan_masses(quantity: str, **options: Any) -> hepfit.Grid:
    return hepfit.grid(WORKSPACE, patchset=PATCHSET, quantities=quantity, work=ALL_CORES, **options)


def draw_limits(axes: Sequence[Axes]) -> None:
    nominal_ax, worst_case_ax = axes
    plot.limits(scan_masses("limit", nuisances="nominal"), nominal_ax)
    plot.limits(scan_masses("limit", theory=theory.WorstCase()), worst_case_ax)
    worst_case_ax.set_title("PDF profiled, scale at the worst case", loc="right", fontsize="small")
    nominal_ax.sharey(worst_case_ax)


def draw_p_values(axes: Sequence[Axes]) -> None:
    plot.p0(scan_masses("significance"), axes[0])


def draw_best_fits(axes: Sequence[Axes]) -> None:
    plot.best_fit(scan_masses("best_fit", nuisances="nominal"), axes[0])


def build_simulated_recipe(
    draw: Callable[[Sequence[Axes]], None], column_count: int = 1
) -> FigureRecipe:
    """Return a recipe that also labels each panel as simulated."""

    def draw_with_label(axes: Sequence[Axes]) -> None:
        draw(axes)
        for ax in axes:
            ax.set_title("Simulated", loc="left", fontsize="medium")

    return FigureRecipe(draw_with_label, column_count=column_count)


def build_recipes(options: argparse.Namespace) -> FigureRecipes:
    return {
        2: build_simulated_recipe(draw_scale_factor_and_likelihood, column_count=2),
        3: build_simulated_recipe(draw_test_statistic),
        4: build_simulated_recipe(partial(draw_toys_and_asymptotics, toy_count=options.toys)),
        5: build_simulated_recipe(draw_limits, column_count=2),
        6: build_simulated_recipe(draw_p_values),
        7: build_simulated_recipe(draw_best_fits),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toys", type=int, default=4000)
    write_figures(parser, range(2, 8), build_recipes)
