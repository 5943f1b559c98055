"""The plots of pulls, correlations, impacts, yields and the goodness of fit."""

import io

import matplotlib as mpl
import pytest
from matplotlib.figure import Figure

import hepfit
from hepfit import plot
from tests.support.markup_names import HTML_NAME, LATEX_NAME, get_markup_report
from tests.support.two_regions import build_two_region_workspace

PLOT_FUNCTIONS_AND_PARTS = [
    (plot.pulls, "pulls"),
    (plot.correlations, "correlations"),
    (plot.impacts, "impacts"),
    (plot.breakdown, "impacts"),
    (plot.goodness_of_fit, "goodness_of_fit"),
    (plot.yields, "yields"),
    (plot.summary, "yields"),
]


@pytest.mark.parametrize(("draw", "part"), PLOT_FUNCTIONS_AND_PARTS)
def test_plot_draws_on_given_axes_and_keeps_rcparams(draw, part):
    initial_rcparams = mpl.rcParams.copy()
    ax = Figure().subplots()

    assert draw(get_markup_report().parts[part], ax) is ax

    ax.figure.savefig(io.BytesIO(), format="png")  # raises for invalid mathtext
    assert ax.has_data()
    assert dict.items(mpl.rcParams) == dict.items(initial_rcparams)


@pytest.mark.parametrize(("draw", "part"), PLOT_FUNCTIONS_AND_PARTS)
def test_plot_rejects_other_result_type(draw, part):
    with pytest.raises(hepfit.InputError, match=f"expected a result of hepfit.{part}, got a Fit"):
        draw(get_markup_report().parts["fit"])


def test_channel_legend_includes_name_with_leading_underscore():
    legend = plot.channel(get_markup_report().parts["yields"], HTML_NAME).get_legend()

    assert {HTML_NAME, f" {LATEX_NAME}"} <= {text.get_text() for text in legend.get_texts()}


def test_channel_plot_uses_edges_and_labels_of_analysis():
    labels = {"label": "Signal region", "variable": "m [GeV]", "edges": [100, 150, 400]}
    model = hepfit.load(build_two_region_workspace(), analysis={"channels": {"SR": labels}})

    ax = plot.channel(hepfit.yields(model), "SR")

    assert ax.get_xlim() == (100, 400)
    assert ax.get_title("left") == "Signal region, post-fit"
    assert ax.figure.axes[-1].get_xlabel() == "m [GeV]"
