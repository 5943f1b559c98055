"""Models and assertions for the tests of theory treatments."""

import numpy as np

import hepfit
from tests.support.method_values import (
    CASES,
    build_gaussian_table,
    build_measurement_workspace,
    get_linear_scaling,
    get_scaled_quantity,
)
from tests.support.simulated import build_counting_workspace, build_modifier

# Relative to chi^2 squared; it is the error of the Poisson encoding with 10,000 events.
_CLOSED_FORM_TOLERANCE = 1 / 40_000


def build_ranged_counting_model(inputs, **factor_ranges):
    """Return one bin in which the samples "sig" and "bkg" can have a bounded theory factor."""
    settings = [
        {"name": f"theory_{sample_name}", "bounds": [factor_range]}
        for sample_name, factor_range in factor_ranges.items()
    ]
    workspace = build_counting_workspace(inputs["n"], inputs["s"], inputs["b"], settings=settings)
    for sample in workspace["channels"][0]["samples"]:
        if sample["name"] in factor_ranges:
            sample["modifiers"].append(build_modifier(f"theory_{sample['name']}", "normfactor"))
    return hepfit.load(workspace)


def assert_matches_closed_form(case_name, treatment, method_name):
    """Compare a treatment of the case's workspace with a method of its `GaussianTable`."""
    inputs = CASES[case_name].inputs
    poi_names = [f"mu{index}" for index in range(len(inputs["mu_ex"]))]
    analysis = {
        "pois": poi_names,
        "parameters": {"mu": {"fixed": True}} | {name: {"bounds": [0, 5]} for name in poi_names},
        "scale": [
            {"samples": f"s{index}", "formula": name} for index, name in enumerate(poi_names)
        ],
    }
    workspace = build_measurement_workspace(inputs, get_linear_scaling(case_name))
    likelihood = hepfit.likelihood_of(hepfit.load(workspace, analysis=analysis), theory=treatment)
    twice_nll = likelihood(**dict(zip(poi_names, np.transpose(inputs["mu_th"]), strict=True)))

    compute_chi2 = getattr(
        build_gaussian_table(inputs, get_scaled_quantity(case_name)), method_name
    )
    expected = np.array([compute_chi2(predicted, treatment.prior) for predicted in inputs["mu_th"]])
    tolerances = _CLOSED_FORM_TOLERANCE * np.maximum(expected[:-1], expected[1:]) ** 2
    assert (np.abs(np.diff(twice_nll - expected)) < tolerances).all()
