"""Plots of results. Each function takes a result and optional axes, and returns the axes."""

from hepfit.plot.correlation_plots import correlations
from hepfit.plot.figures import save
from hepfit.plot.goodness_of_fit_plots import goodness_of_fit
from hepfit.plot.grid_plots import best_fit, draw_grid_overview, exclusion, limits, p0
from hepfit.plot.impact_plots import breakdown, impacts
from hepfit.plot.model_comparison_plots import evidences, factors
from hepfit.plot.posterior_plots import corner, posterior
from hepfit.plot.pull_plots import pulls
from hepfit.plot.reconstruction_plots import reconstruction
from hepfit.plot.region_plots import contours
from hepfit.plot.regression_plots import draw_spectrum, validation
from hepfit.plot.scan_plots import brazil, profile
from hepfit.plot.yield_plots import channel, summary, yields

__all__ = [
    "best_fit",
    "brazil",
    "breakdown",
    "channel",
    "contours",
    "corner",
    "correlations",
    "draw_grid_overview",
    "draw_spectrum",
    "evidences",
    "exclusion",
    "factors",
    "goodness_of_fit",
    "impacts",
    "limits",
    "p0",
    "posterior",
    "profile",
    "pulls",
    "reconstruction",
    "save",
    "summary",
    "validation",
    "yields",
]
