"""Models with known posteriors and evidences."""

import numpy as np

import hepfit
from hepfit.formats.poisson_encoding import (
    SignalComponent,
    build_encoded_channel,
    build_encoded_workspace,
    encode_gaussian_measurements,
)
from tests.support.method_values import CASES
from tests.support.simulated import build_counting_workspace, build_normsys


def build_signal_uncertainty_workspace(observed, signal, background, *signal_modifiers, **options):
    """Return a counting experiment whose signal has further modifiers."""
    workspace = build_counting_workspace(observed, signal, background, **options)
    workspace["channels"][0]["samples"][0]["modifiers"] += signal_modifiers
    return workspace


def build_lognormal_model(background, background_sigma, signal, signal_sigma, observed):
    """Return the counting likelihood of eq. 3.27 of Azatov, Contino and Galloway."""
    background_factor = np.exp(background_sigma / background)
    signal_factor = np.exp(signal_sigma / signal)
    background_normsys = build_normsys("b", background_factor, 1 / background_factor)
    workspace = build_counting_workspace(observed, signal, background, background_normsys)
    signal_modifiers = workspace["channels"][0]["samples"][0]["modifiers"]
    signal_modifiers.append(build_normsys("s", signal_factor, 1 / signal_factor))
    return hepfit.load(workspace)


def build_gaussian_model(measured, covariance, formulas, poi_names):
    """Return Gaussian measurements that are formulas of the POIs, which start at 1."""
    components = [SignalComponent(f"s{index}", index, 1.0) for index in range(len(measured))]
    bins = encode_gaussian_measurements(np.array(measured), covariance)
    workspace = build_encoded_workspace("m", [build_encoded_channel("all", bins, components)])
    analysis = {
        "pois": poi_names,
        "parameters": {"mu": {"fixed": True}} | {name: {} for name in poi_names},
        "scale": [
            {"samples": f"s{index}", "formula": formula} for index, formula in enumerate(formulas)
        ],
    }
    return hepfit.load(workspace, analysis=analysis)


def build_two_coupling_model():
    """Return the case evidence_nonlinear, whose couplings V and f have a mode for each sign."""
    inputs = CASES["evidence_nonlinear"].inputs
    rates = ["f**2 * ((1.8 * f - 8.3 * V) / 6.5)**2", "f**2 * V**2", "V**4", "V**2 * f**2"]
    formulas = [f"{rate} / (0.75 * f**2 + 0.25 * V**2)" for rate in rates]
    covariance = np.diag(np.square(inputs["sigma"]))
    return build_gaussian_model(inputs["mu"], covariance, formulas, ["V", "f"])
