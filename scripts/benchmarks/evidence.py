"""The evidences of all coupling models, against nested sampling of the same likelihood."""

import time
from itertools import compress

import numpy as np
from scipy.special import ndtri

import hepfit
from hepfit.higgs.couplings.comparison import build_comparison_setup
from hepfit.inference.bayesian.evidence import apply_prior_treatment
from hepfit.results.tables import Table

# One digit for each coupling: 1 if it is free.
COMPARED_MODEL_KEYS = ("11111111", "11111100", "00000011", "10001001", "01010000")
LIVE_POINT_COUNT = 1000  # for an error of about 0.1 on the largest model
MIN_LOG_LIKELIHOOD = -1e100  # dynesty needs finite values
SEED_COUNT = 10


def run_nested_sampling(
    model: hepfit.Model, priors: dict[str, hepfit.Normal]
) -> tuple[float, float]:
    """Return dynesty's ln Z and its error. The theory parameters have unit Gaussian priors."""
    import dynesty

    parameters = model.parameters
    theory_indices = parameters.constrained_indices
    sampled_indices = [*map(parameters.get_index, priors), *theory_indices]
    (saturated_twice_nll,) = model.likelihood.compute_saturated_twice_nll(model.data[None])

    def transform_prior(cube: np.ndarray) -> np.ndarray:
        sampled_values = ndtri(cube)
        values_by_name = dict(zip(parameters.labels, parameters.start, strict=True))
        for index, (name, prior) in enumerate(priors.items()):
            mean, sigma = prior.get_gaussian_moments(values_by_name)
            sampled_values[index] = mean + sigma * sampled_values[index]
            values_by_name[name] = sampled_values[index]
        return sampled_values

    def compute_log_likelihood(values: np.ndarray) -> float:
        point = parameters.start.copy()
        point[sampled_indices] = values
        # The constraints are part of the model's likelihood, but priors for dynesty.
        constraint_twice_nll = np.sum(point[theory_indices] ** 2 + np.log(2 * np.pi))
        (deviance,) = model.compute_deviances(point[None])
        twice_nll = deviance + saturated_twice_nll - constraint_twice_nll
        return float(np.fmax(-twice_nll / 2, MIN_LOG_LIKELIHOOD))

    sampler = dynesty.NestedSampler(
        compute_log_likelihood,
        transform_prior,
        len(sampled_indices),
        LIVE_POINT_COUNT,
        sample="rwalk",
        rstate=np.random.default_rng(0),
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def benchmark_evidences(dataset: str) -> Table:
    start = time.perf_counter()
    comparison = hepfit.higgs.compare(dataset)
    hepfit_seconds = time.perf_counter() - start
    setup = build_comparison_setup(dataset)
    rows = []
    for key in COMPARED_MODEL_KEYS:
        free_names = list(compress(setup.priors, map(int, key)))
        model, _ = apply_prior_treatment(setup.models(free_names), None)
        priors = {name: setup.priors[name] for name in free_names}
        start = time.perf_counter()
        log_evidence, error = run_nested_sampling(model, priors)
        dynesty_seconds = time.perf_counter() - start
        index = comparison.keys.index(key)
        hepfit_text = f"{comparison.log_evidences[index]:.3f} ± {comparison.errors[index]:.3f}"
        rows.append(
            [key, hepfit_text, f"{log_evidence:.3f} ± {error:.3f}", f"{dynesty_seconds:.3g}"]
        )
    title = (
        f"{dataset}: {len(comparison.keys)} evidences in {hepfit_seconds:.3g} s, "
        f"with errors up to {comparison.errors.max():.3f}"
    )
    return Table(title, ["model", "hepfit", "dynesty", "its seconds"], rows)


def measure_seed_scatter(dataset: str) -> Table:
    work = hepfit.Work(jobs=None)
    comparisons = [
        hepfit.higgs.compare(dataset, seed=seed, work=work) for seed in range(SEED_COUNT)
    ]
    log_evidences = np.array([comparison.log_evidences for comparison in comparisons])
    errors = np.array([comparison.errors for comparison in comparisons])
    bessel_factor = np.sqrt(SEED_COUNT / (SEED_COUNT - 1))
    pulls = bessel_factor * (log_evidences - log_evidences.mean(axis=0)) / errors
    values = (errors.max(), np.sqrt(np.mean(pulls**2)), np.abs(pulls).max())
    header = ["largest error", "rms pull", "largest pull"]
    return Table(f"{dataset}: {SEED_COUNT} seeds", header, [[f"{value:.3f}" for value in values]])
