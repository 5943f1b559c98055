"""The plots of CLs and of the profile likelihood."""

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import hepfit
from hepfit import plot
from tests.support.simulated import build_counting_workspace, build_normsys


@pytest.fixture(scope="module")
def model():
    return hepfit.load("cms-hww-2011")


def test_brazil_draws_observed_curve_and_keeps_rcparams(model):
    initial_rcparams = dict(mpl.rcParams)
    scan = hepfit.cls_scan(model)

    ax = plot.brazil(scan)

    np.testing.assert_array_equal(ax.lines[0].get_ydata(), scan.observed)
    assert len(ax.collections) == 2
    assert dict(mpl.rcParams) == initial_rcparams


def test_brazil_omits_observed_curve_for_prefit_asimov_data(model):
    ax = plot.brazil(hepfit.cls_scan(model, asimov="prefit"))

    assert not any("Observed" in line.get_label() for line in ax.lines)


def test_profile_draws_on_given_axes_and_keeps_rcparams(model):
    initial_rcparams = dict(mpl.rcParams)
    scan = hepfit.scan(model)
    ax = Figure().add_subplot()

    assert plot.profile(scan, ax) is ax

    np.testing.assert_array_equal(ax.lines[0].get_ydata(), scan.delta_twice_nll)
    assert dict(mpl.rcParams) == initial_rcparams


def test_profile_escapes_invalid_mathtext_in_name(tmp_path):
    name = "<script>$\\frac$\x1b[2J"
    model = hepfit.load(build_counting_workspace(47, 11, 40, build_normsys(name, 1.1, 1.1)))
    path = tmp_path / "plot.svg"

    plot.save(plot.profile(hepfit.scan(model, name)), path)

    assert path.stat().st_size > 0
