"""Draw the counterparts of the figures of Azatov, Contino and Galloway (arXiv:1202.3415).

    python scripts/azatov.py OUTPUT_DIRECTORY [--figures 3 9] [--ellipse E1 E3 ERR1 ERR3 RHO]

Figure 1, and the electroweak region in Figures 6 and 7, need an ellipse: see `hepfit higgs rates`.
The paper used limits for each WW category, which the bundled tables lack. The official curves in
data/official-limits.csv are from arXiv:1202.1488 and ATLAS-CONF-2012-019, read through HiggsBounds.
"""

import argparse
import csv
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from figures import FigureRecipe, FigureRecipes, write_figures
from matplotlib.axes import Axes

import hepfit
from hepfit import higgs, plot
from hepfit.higgs.examples.cms_hww import build_cms_hww_workspace
from hepfit.higgs.standard_model.data_tables import read_data_table
from hepfit.plot.colors import BLUE, GRAY, LINE_COLORS, ORANGE, RED
from hepfit.plot.region_plots import draw_outline

OFFICIAL_LIMITS_PATH = Path(__file__).parent / "data/official-limits.csv"
DATASETS = ("cms-2011", "atlas-2011")
MASSES = np.concatenate([np.arange(110.0, 160, 2), np.arange(160.0, 601, 8)])
XI_VALUES = np.linspace(0, 0.99, 199)
MARGINAL_TREATMENT = hepfit.theory.Marginal(["signal_*", "background_*"])
CHI2_THRESHOLD_99 = -2 * np.log(0.01)  # for two degrees of freedom
PAPER_RELATIVE_ACCURACY = 0.2  # what the paper claims for its reconstruction
MASS_LABEL = "mass [GeV]"


def read_official_limits(dataset: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the masses and the observed limits."""
    all_rows = csv.DictReader(OFFICIAL_LIMITS_PATH.read_text().splitlines())
    rows = [row for row in all_rows if row["data"] == dataset]
    masses = np.array([row["mass_GeV"] for row in rows], dtype=float)
    limits = np.array([row["observed"] for row in rows], dtype=float)
    return masses, limits


def build_category_workspace(index: int) -> dict[str, Any]:
    """Return the workspace of one WW category."""
    workspace = build_cms_hww_workspace()
    for key in ("channels", "observations"):
        workspace[key] = [workspace[key][index]]
    return workspace


@cache
def reconstruct_categories() -> hepfit.Reconstruction:
    """Reconstruct from limits computed from the paper's Table 1; it does not list CMS's limits."""
    lines = ["channel,production,decay,mass,sqrt_s_tev,observed,expected"]
    for index, row in enumerate(read_data_table("cms-hww-2011")):
        model = hepfit.load(build_category_workspace(index))
        observed = hepfit.bayesian_limit(model).observed
        expected = hepfit.bayesian_limit(model, asimov="prefit").median
        lines.append(f"{row['channel']},{row['production']},WW,120,7,{observed},{expected}")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "categories.csv"
        path.write_text("\n".join(lines))
        return hepfit.reconstruct(path)


def compute_density(twice_nll: np.ndarray, x: np.ndarray) -> np.ndarray:
    likelihood = np.exp(-(twice_nll - twice_nll.min()) / 2)
    return likelihood / np.trapezoid(likelihood, x)


def draw_electroweak_region(axes: Sequence[Axes], ellipse: higgs.Ellipse) -> None:
    (ax,) = axes
    a_squared = np.linspace(0, 2, 401)
    chi2 = np.transpose([ellipse.compute_chi2(np.sqrt(a_squared), mass) for mass in MASSES])
    ax.contourf(MASSES, a_squared, chi2, [CHI2_THRESHOLD_99, np.inf], colors=[GRAY])
    ax.set(xlabel=MASS_LABEL, ylabel="$a^2$", title="Gray: excluded at 99% CL")


def draw_poisson_and_gaussian(axes: Sequence[Axes]) -> None:
    (ax,) = axes
    observed_count = 35
    signal_yield = 3
    background_yield = 30
    workspace = build_category_workspace(0)
    workspace["observations"][0]["data"] = [observed_count]
    signal, background = workspace["channels"][0]["samples"]
    signal.update(data=[signal_yield], modifiers=signal["modifiers"][-1:])
    background.update(data=[background_yield], modifiers=[])
    limit = hepfit.bayesian_limit(hepfit.load(workspace))

    mu, _ = limit.density
    residuals = mu * signal_yield + background_yield - observed_count
    gaussian_density = compute_density(residuals**2 / observed_count, mu)
    ax.plot(mu, gaussian_density, "--", color=RED, label="Gaussian")
    plot.posterior(limit, ax)


def draw_official_comparison(axes: Sequence[Axes]) -> None:
    for dataset, limit_ax, ratio_ax in zip(DATASETS, axes[::2], axes[1::2], strict=True):
        masses, official_limits = read_official_limits(dataset)
        reconstruction = hepfit.reconstruct(dataset, masses)
        limit_ax.plot(masses, official_limits, color="black", label="official")
        curves = [
            ("reconstructed", reconstruction.observed, RED),
            ("inverse quadrature", reconstruction.inverse_quadrature, BLUE),
        ]
        for label, limits, color in curves:
            limit_ax.plot(masses, limits, color=color, label=label)
            ratio_ax.plot(masses, limits / official_limits - 1, color=color)
        limit_ax.set(xlabel=MASS_LABEL, ylabel="95% CL limit on mu", yscale="log", title=dataset)
        limit_ax.legend(loc="upper right", fontsize="small")
        ratio_ax.axhspan(-PAPER_RELATIVE_ACCURACY, PAPER_RELATIVE_ACCURACY, color=GRAY, zorder=0)
        ratio_ax.set(xlabel=MASS_LABEL, ylabel="ratio to official - 1")


def draw_reconstruction_errors(axes: Sequence[Axes]) -> None:
    (ax,) = axes
    max_mu = 40
    mu = np.linspace(0, max_mu, 401)
    for index, (name, gaussian) in enumerate(reconstruct_categories().channels.items()):
        model = hepfit.load(build_category_workspace(index))
        model = model.with_parameters(bounds={"mu": (0, max_mu)})
        exact_likelihood = hepfit.likelihood_of(model, theory=MARGINAL_TREATMENT)
        exact = compute_density(exact_likelihood(mu=mu), mu)
        reconstructed = compute_density(((mu - gaussian.mean) / gaussian.sigma) ** 2, mu)
        is_allowed = mu <= gaussian.compute_limit()
        relative_errors = reconstructed[is_allowed] / exact[is_allowed] - 1
        ax.plot(mu[is_allowed], relative_errors, color=LINE_COLORS[index], label=name)
    ax.axhspan(-PAPER_RELATIVE_ACCURACY, PAPER_RELATIVE_ACCURACY, color=GRAY, zorder=0)
    ax.set(xlabel="mu, up to each limit", ylabel="reconstructed / exact - 1")
    ax.legend(fontsize="small")


def draw_exclusions(ax: Axes, models: Mapping[str, hepfit.Model], step_count: int) -> None:
    for (label, model), color in zip(models.items(), LINE_COLORS, strict=False):
        region = hepfit.region(model, bayesian=True, probabilities=[0.95], steps=step_count)
        draw_outline(ax, region, color, ("solid",))
        ax.plot([], [], color=color, label=label)
    ax.plot(1, 1, "*", color=RED, markersize=12, label="SM")
    ax.set(xlabel="a", ylabel="c", title="Excluded at 95% to the right")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")


def draw_exact_and_reconstructed_exclusions(axes: Sequence[Axes]) -> None:
    exact = higgs.load(hepfit.load("cms-hww-2011"), "a-c", mass=120, sqrt_s=7)
    reconstructed = higgs.load(hepfit.load(reconstruct_categories().workspace()), "a-c")
    models = {"from counts": exact.with_theory(MARGINAL_TREATMENT), "reconstructed": reconstructed}
    draw_exclusions(axes[0], models, step_count=61)


def draw_exclusions_by_mass(axes: Sequence[Axes]) -> None:
    masses = (120, 130, 160, 300, 500)
    models = {f"{mass} GeV": higgs.load("cms-2011", "a-c", mass=mass) for mass in masses}
    draw_exclusions(axes[0], models, step_count=151)


def draw_composite_exclusion(
    axes: Sequence[Axes], model_name: str, ellipse: higgs.Ellipse | None
) -> None:
    (ax,) = axes
    a, c = higgs.composite_couplings(model_name, XI_VALUES)
    limits = np.transpose([higgs.strength_limit("cms-2011", a, c, mass) for mass in MASSES])
    ax.contourf(MASSES, XI_VALUES, limits, [0, 1], colors=[RED], alpha=0.35)
    ax.fill([], [], color=RED, alpha=0.35, label="excluded by CMS, reconstructed")
    if ellipse is not None:
        color = LINE_COLORS[4]
        chi2 = np.transpose([ellipse.compute_chi2(a, mass) for mass in MASSES])
        ax.contourf(MASSES, XI_VALUES, chi2, [CHI2_THRESHOLD_99, np.inf], colors=[color], alpha=0.2)
        ax.fill([], [], color=color, alpha=0.2, label="excluded by the ellipse")
    if model_name == "mchm4":  # all rates scale by 1 - xi, so limits on mu apply directly
        masses, official_limits = read_official_limits("cms-2011")
        ax.plot(masses, 1 - official_limits, color="black", label="official")
        quadrature_limits = hepfit.reconstruct("cms-2011", masses).inverse_quadrature
        ax.plot(masses, 1 - quadrature_limits, ":", color=BLUE, label="inverse quadrature")
    ax.set(xlabel=MASS_LABEL, ylabel=r"$\xi$", ylim=(0, 1.25), title=model_name.upper())
    ax.legend(loc="upper right", ncols=2, fontsize="x-small")


def draw_regions_at_125_gev(axes: Sequence[Axes]) -> None:
    grid_axes = (np.linspace(0, 3, 91), np.linspace(-3, 3, 181))
    for ax, dataset in zip(axes, DATASETS, strict=True):
        model = higgs.load(dataset, "a-c")
        region = hepfit.region(
            model, values=grid_axes, bayesian=True, probabilities=[0.68, 0.95, 0.99]
        )
        plot.contours(region, ax)
        ax.set(title=dataset, xlim=(0, 3), ylim=(-3, 3))


def draw_rate_ratios(axes: Sequence[Axes]) -> None:
    (ax,) = axes
    a, c = np.meshgrid(np.linspace(0.01, 2, 200), np.linspace(-2, 2, 200))
    ratios = higgs.rate_ratios(a, c)
    for decay, color in (("gammagamma", ORANGE), ("WW", "black")):
        contours = ax.contour(a, c, ratios[f"inclusive_{decay}"], [0.5, 1, 2], colors=color)
        ax.clabel(contours, fontsize="x-small")
        ax.plot([], [], color=color, label=f"R, {decay}")
    for model_name, line_style in (("mchm4", "--"), ("mchm5", ":")):
        trajectory = higgs.composite_couplings(model_name, XI_VALUES)
        ax.plot(*trajectory, line_style, color="gray", label=model_name.upper())
        ax.plot(*higgs.composite_couplings(model_name, [0.1, 0.5, 0.8]), "o", color=BLUE)
    ax.set(xlabel="a", ylabel="c", xlim=(0, 2), ylim=(-2, 2))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")


def build_recipes(options: argparse.Namespace) -> FigureRecipes:
    recipes = {}
    ellipse = None
    if options.ellipse is not None:
        ellipse = higgs.Ellipse(*options.ellipse)
        recipes[1] = FigureRecipe(partial(draw_electroweak_region, ellipse=ellipse))
    return recipes | {
        2: FigureRecipe(draw_poisson_and_gaussian),
        3: FigureRecipe(draw_official_comparison, row_count=2, column_count=2),
        4: FigureRecipe(draw_reconstruction_errors),
        5: FigureRecipe(draw_exact_and_reconstructed_exclusions),
        6: FigureRecipe(partial(draw_composite_exclusion, model_name="mchm4", ellipse=ellipse)),
        7: FigureRecipe(partial(draw_composite_exclusion, model_name="mchm5", ellipse=ellipse)),
        8: FigureRecipe(draw_exclusions_by_mass),
        9: FigureRecipe(draw_regions_at_125_gev, column_count=2),
        10: FigureRecipe(draw_rate_ratios),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ellipse", nargs=5, type=float, metavar="X")
    write_figures(parser, range(1, 11), build_recipes)
