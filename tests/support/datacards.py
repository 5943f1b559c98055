"""Simulated datacards, and the interpolation formulas of Combine."""

import numpy as np

COUNTING_CARD = """A simulated search
imax 1 channel
jmax 1
kmax *
------
bin a
observation 12
bin a a
process ggH_hww bkg
process 0 1
rate 3 8  # events
------
"""
SHAPES_LINE = "shapes * * $CHANNEL.root $PROCESS$MASS $PROCESS$MASS_$SYSTEMATIC"
SHAPE_CARD = (
    COUNTING_CARD.replace("12", "-1").replace("3 8", "-1 -1").replace("------", SHAPES_LINE, 1)
)
# The values and variances of the histograms of SHAPE_CARD at the mass 125.
SHAPE_CARD_TEMPLATES = {
    "ggH_hww125": ([2, 6], [0.5, 4]),
    "bkg125": ([30, 4], [9, 4]),
    "data_obs125": ([33, 9], [33, 9]),
    "bkg125_sUp": ([39, 3], [0, 0]),
    "bkg125_sDown": ([25, 6], [0, 0]),
}

TWO_REGION_CARD = """bin sr cr
observation 72 130
bin sr sr cr
process sig bkg bkg
process 0 1 1
rate 10 50 100
"""
LOG_NORMAL_LINE = "s lnN - 1.1 1.1\n"
FORMULA_LINE = "f rateParam * bkg (@0*1.0) c\n"

SIGNAL_TEMPLATE = [2, 5, 10]
NEGATIVE_TEMPLATES = {
    "sig": SIGNAL_TEMPLATE,
    "bkg": [100, 50, 20],
    "fake": [20, 6, -8],
    "data_obs": [115, 66, 38],
}


def compute_smooth_step(x):
    x = np.clip(x, -1, 1)
    return x * (3 * x**4 - 10 * x**2 + 15) / 8


def compute_log_normal_factor(pull, up, down):
    log_kappa = np.log(up / down) + np.log(up * down) * compute_smooth_step(2 * pull)
    return np.exp(pull * log_kappa / 2)
