"""The command line that the scripts for a paper's figures share."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes

from hepfit.plot.figures import create_panels, save


@dataclass(frozen=True)
class FigureRecipe:
    """How to draw one figure. `draw` uses the given axes, or returns those of its own figure."""

    draw: Callable[[Sequence[Axes]], Axes | None]
    row_count: int = 1
    column_count: int = 1


type FigureRecipes = Mapping[int, FigureRecipe]  # by the figure's number in the paper


def write_figures(
    parser: argparse.ArgumentParser,
    figure_numbers: Sequence[int],
    build_recipes: Callable[[argparse.Namespace], FigureRecipes],
) -> None:
    """Add the shared options to `parser`, and write the figures that the command line selects."""
    parser.formatter_class = argparse.RawTextHelpFormatter
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--figures", nargs="+", type=int, choices=figure_numbers, metavar="N")
    parser.add_argument("--format", default="pdf")
    options = parser.parse_args()
    options.output_directory.mkdir(parents=True, exist_ok=True)
    recipes = build_recipes(options)
    for number in options.figures or recipes:
        if number not in recipes:
            parser.error(f"figure {number} requires further options; see --help")
        recipe = recipes[number]
        with create_panels(recipe.row_count, recipe.column_count) as axes:
            returned_ax = recipe.draw(axes)
        path = options.output_directory / f"figure-{number}.{options.format}"
        save(axes[0] if returned_ax is None else returned_ax, path)
        print(path, flush=True)
