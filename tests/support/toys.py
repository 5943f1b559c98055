"""References for toy-based results: exact Poisson sums, and fits of one toy at a time."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import poisson

from hepfit.inference.fitting.fitter import Fitter
from hepfit.inference.fitting.poi_profiles import PoiProfiles
from hepfit.inference.fitting.profile_likelihood import FREE_FIT, ProfileLikelihood, fit_profiles
from hepfit.inference.hypothesis_tests.toys.fitting import ToyFitter
from hepfit.likelihood.sampling import DataDistribution
from hepfit.minimize.options import FitLevel, MinimizerOptions
from hepfit.numerics.blas import limit_blas_threads
from tests.support.simulated import build_counting_workspace, build_normsys


def build_toy_workspace(observed_count=18):
    """Return one bin with one nuisance parameter, whose toys are cheap and all differ."""
    return build_counting_workspace(observed_count, 9, 20, build_normsys("b", 1.15, 0.85))


def compute_exact_cls(observed_count, signal, background):
    clsb = poisson.cdf(observed_count, signal + background)
    return clsb / poisson.cdf(observed_count, background)


def find_exact_signal_limit(observed_count, background):
    """Return the 95% CLs limit on the number of signal events in one bin."""
    return brentq(
        lambda signal: compute_exact_cls(observed_count, signal, background) - 0.05, 0, 200
    )


def compute_toy_statistics(model, poi_value, toy_count):
    """Return qtilde for toys of both hypotheses, from batched fits and from separate fits."""
    fitter = Fitter(model, MinimizerOptions())
    profiles = PoiProfiles(fitter, "postfit", initial_values=[poi_value])
    toy_fitter = ToyFitter([profiles.fitter], profiles.poi_index, "qtilde")
    batched = []
    separate = []
    for seed, generating_value in enumerate([poi_value, 0.0]):
        point = profiles.observed.get_feasible_point(generating_value)
        distribution = DataDistribution.from_point(model, point)
        data = distribution.sample_data(np.random.default_rng(seed), toy_count)
        with limit_blas_threads():
            statistics, _ = toy_fitter.fit_statistics(profiles.fitter, poi_value, point, data)
        batched.extend(statistics)
        separate += [fit_single_toy(profiles.fitter, toy, poi_value) for toy in data]
    return np.array(batched), np.array(separate)


def fit_single_toy(fitter, data, poi_value):
    """Return qtilde, from the fits that observed data get."""
    profile = ProfileLikelihood(fitter, [fitter.model.poi_index], data=data, bounds=(0.0, np.inf))
    fit_profiles([(profile, FREE_FIT), (profile, poi_value)], FitLevel.MIGRAD_REFINED)
    return profile.compute_q(poi_value) if profile.best_value < poi_value else 0.0
