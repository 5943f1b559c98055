"""Give the counterparts of the figures and table of Bergström and Riad (arXiv:1411.4876).

    python scripts/bergstrom_riad.py OUTPUT_DIRECTORY [--data atlas-run2 cms-run2] [--figures 1 2]

The paper used HiggsSignals 1.2.0, whose inputs differ, so its numbers are not reproduced.
"""

import argparse
from collections.abc import Sequence
from functools import cache, partial

from figures import FigureRecipe, FigureRecipes, write_figures
from matplotlib.axes import Axes

import hepfit
from hepfit import higgs, plot
from hepfit.results.tables import Table

type Datasets = tuple[str, ...]

COUPLING_SETS_BY_LABEL = {"8 couplings": "all", "6 at tree level": "tree", "2 loops": "loops"}
COUPLING_SETS_AND_PRIORS = (("tree", "log"), ("tree", "gaussian"), ("all", "gaussian"))


@cache
def compare_models(
    datasets: Datasets, couplings: str, prior: str, width: float | None = None
) -> hepfit.ModelComparison:
    return higgs.compare(datasets, couplings, prior, width, work=hepfit.Work(jobs=None))


def draw_posteriors(_: Sequence[Axes], datasets: Datasets) -> Axes:
    posteriors = {
        label: higgs.sample_coupling_posterior(datasets, couplings, precision=0.004)
        for label, couplings in COUPLING_SETS_BY_LABEL.items()
    }
    return plot.corner(posteriors)


def draw_tree_level_evidences(axes: Sequence[Axes], datasets: Datasets) -> None:
    plot.evidences(compare_models(datasets, "tree", "log"), axes[0])
    comparisons = {
        "width 2": compare_models(datasets, "tree", "gaussian"),
        "width 4": compare_models(datasets, "tree", "gaussian", 4),
    }
    plot.evidences(comparisons, axes[1])


def draw_all_evidences(axes: Sequence[Axes], datasets: Datasets) -> None:
    comparisons = {
        "width 2": compare_models(datasets, "all", "gaussian"),
        "width 1": compare_models(datasets, "all", "gaussian", 1),
    }
    plot.evidences(comparisons, axes[0])


def draw_bayes_factors(axes: Sequence[Axes], datasets: Datasets) -> None:
    """Draw the factor of each coupling, and print that of the Standard Model."""
    rows = []
    for ax, (couplings, prior) in zip(axes, COUPLING_SETS_AND_PRIORS, strict=True):
        comparison = compare_models(datasets, couplings, prior)
        plot.factors(comparison, ax)
        ax.set_title(comparison.prior, fontsize="medium")
        against_others = comparison.compute_null_factor(including_null=False)
        against_all = comparison.compute_null_factor(including_null=True)
        model_count = len(comparison.keys)
        rows.append([str(model_count), comparison.prior, str(against_others), str(against_all)])
    header = ["models", "prior", "against the others", "against all"]
    print(Table("ln B for the SM", header, rows).to_text())


def build_recipes(options: argparse.Namespace) -> FigureRecipes:
    datasets = tuple(options.data)
    return {
        1: FigureRecipe(partial(draw_posteriors, datasets=datasets)),
        2: FigureRecipe(partial(draw_tree_level_evidences, datasets=datasets), column_count=2),
        3: FigureRecipe(partial(draw_all_evidences, datasets=datasets)),
        4: FigureRecipe(partial(draw_bayes_factors, datasets=datasets), column_count=3),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["run1-categories"])
    write_figures(parser, range(1, 5), build_recipes)
