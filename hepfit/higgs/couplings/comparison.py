"""Bayesian comparison of coupling models (Bergström and Riad, arXiv:1411.4876)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, get_args

from hepfit.errors import InputError
from hepfit.higgs.couplings.coupling_priors import (
    LOOP_QUANTITIES,
    TREE_LEVEL_COUPLINGS,
    CouplingPriorName,
    build_coupling_priors,
)
from hepfit.higgs.loading import load
from hepfit.higgs.measurements.datasets import (
    DataSet,
    DatasetSources,
    get_max_energy,
    read_datasets,
)
from hepfit.higgs.measurements.theory_uncertainties import TheoryUncertaintyOptions
from hepfit.higgs.treatment_selection import get_prior_shape
from hepfit.inference.bayesian.bayes_factors import ModelComparison
from hepfit.inference.bayesian.joint_posterior import JointPosterior, posterior
from hepfit.inference.bayesian.model_comparison import compare_models
from hepfit.inference.bayesian.priors import Prior, normalize_prior_name
from hepfit.inference.fitting.treatment import TreatmentLike
from hepfit.likelihood.model import Model
from hepfit.parallel.executor import Work
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.validation import validate_choice

CouplingSet = Literal["all", "tree", "loops"]


@dataclass(frozen=True)
class CouplingModelFamily:
    """Maps the names of the free couplings to their model. A loop that is not free is resolved."""

    models_by_free_loops: Mapping[tuple[str, ...], Model]

    def __call__(self, free_names: Sequence[str]) -> Model:
        """Return the model in which all other couplings have their SM values."""
        free_loops = tuple(loop for loop in LOOP_QUANTITIES if f"kappa_{loop}" in free_names)
        tree_level_names = [f"kappa_{particle}" for particle in TREE_LEVEL_COUPLINGS]
        fixed_values = {name: 1.0 for name in tree_level_names if name not in free_names}
        return self.models_by_free_loops[free_loops].with_parameters(fix=fixed_values)


@dataclass(frozen=True, slots=True)
class ComparisonSetup:
    """The models of a comparison, the prior of each coupling, and a description of the priors."""

    models: CouplingModelFamily
    priors: dict[str, Prior]
    description: str


def compare(
    data: DatasetSources,
    couplings: CouplingSet | None = None,
    prior: CouplingPriorName = "gaussian",
    width: float | None = None,
    *,
    spike: float = 0.5,
    precision: float = 0.04,
    seed: int = 0,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
    correlation: str | None = None,
    inflation: float | None = None,
    half_width: float | None = None,
) -> ModelComparison:
    """Compute the evidence of every model with some couplings free and the others as in the SM.

    Args:
        data: The name of a bundled set, the path of a CSV table, a `read_table` result, or a list
            of these to combine.
        couplings: "tree" (64 models), "loops" (4) or "all" (256). The default is "all", or "tree"
            for the logarithmic prior.
        prior: The prior of a free coupling: "gaussian" (the default; also "normal") around the SM
            value, which for a loop follows the other couplings; "log" from 1e-7 to 4 pi in the
            Lagrangian's coupling; or "uniform" (also "flat") from 0.
        width: The standard deviation of the Gaussian prior (default 2), or the upper end of the
            uniform prior (default 5).
        spike: The prior probability of each SM value. The default is 0.5.
        precision: The error of each ln Z at which to stop. The default is 0.04.
        seed: Random seed.
        work: The processes or cluster that compute the evidences, without a checkpoint. The
            default is this process.
        theory: "marginal" (the default), "marginal-flat", "none" or "published", or the
            equivalent treatment object. Every model has the same treatment.
        correlation: The theory parameters, as listed under `budget`. The default is as in `load`,
            with "principal-components" in place of "sources".
        inflation: A factor on the theory uncertainties. The default is 1.
        half_width: The half-width of flat theory priors, in standard deviations. The default is
            sqrt(3).

    Returns:
        The evidences of all models, and their Bayes factors.

    Raises:
        InputError: The data or an argument is invalid, or `theory` is a bias.
        FitError: The sampler did not converge.
    """
    setup = build_comparison_setup(
        data,
        couplings,
        prior,
        width,
        theory=theory,
        correlation=correlation,
        inflation=inflation,
        half_width=half_width,
    )
    comparison = compare_models(
        setup.models, setup.priors, spike=spike, precision=precision, seed=seed, work=work
    )
    if normalize_prior_name(prior) == "flat":
        message = "with flat priors, the Bayes factor of each coupling is proportional to the range"
        warning = ResultWarning(WarningCode.PRIOR_DEPENDENT_BAYES_FACTOR, message)
        comparison = comparison.with_warnings(warning)
    return replace(comparison, prior=setup.description)


def sample_coupling_posterior(
    data: DatasetSources,
    couplings: CouplingSet | None = None,
    prior: CouplingPriorName = "uniform",
    width: float | None = None,
    *,
    precision: float = 0.01,
    seed: int = 0,
    theory: TreatmentLike | None = None,
    correlation: str | None = None,
    inflation: float | None = None,
    half_width: float | None = None,
) -> JointPosterior:
    """Sample the posterior of the model in which all couplings of a set are free.

    Args:
        data: The name of a bundled set, the path of a CSV table, a `read_table` result, or a list
            of these to combine.
        couplings: "tree" (6 couplings), "loops" (2) or "all" (8). The default is "all", or "tree"
            for the logarithmic prior.
        prior: The prior of each coupling: "uniform" (the default; also "flat") from 0; "gaussian"
            (also "normal") around the SM value; or "log" from 1e-7 to 4 pi in the Lagrangian's
            coupling.
        width: The upper end of the uniform prior (default 5), or the standard deviation of the
            Gaussian prior (default 2).
        precision: The error of ln Z at which to stop. The default is 0.01.
        seed: Random seed.
        theory: "marginal" (the default), "marginal-flat", "none" or "published", or the
            equivalent treatment object.
        correlation: The theory parameters, as listed under `budget`. The default is as in `load`,
            with "principal-components" in place of "sources".
        inflation: A factor on the theory uncertainties. The default is 1.
        half_width: The half-width of flat theory priors, in standard deviations. The default is
            sqrt(3).

    Returns:
        The weighted samples of the couplings, and the evidence.

    Raises:
        InputError: The data or an argument is invalid, or `theory` is a bias.
        FitError: The sampler did not converge.
    """
    setup = build_comparison_setup(
        data,
        couplings,
        prior,
        width,
        theory=theory,
        correlation=correlation,
        inflation=inflation,
        half_width=half_width,
    )
    return posterior(setup.models(list(setup.priors)), setup.priors, precision=precision, seed=seed)


def build_comparison_setup(
    data: DatasetSources,
    couplings: CouplingSet | None = None,
    prior: CouplingPriorName = "gaussian",
    width: float | None = None,
    *,
    theory: TreatmentLike | None = None,
    correlation: str | None = None,
    inflation: float | None = None,
    half_width: float | None = None,
) -> ComparisonSetup:
    """Load the models and build the priors that `compare` describes."""
    if couplings is None:
        couplings = "tree" if prior == "log" else "all"
    validate_choice(couplings, "set of couplings", get_args(CouplingSet), "`couplings`")
    if prior == "log" and couplings != "tree":
        raise InputError(f"the logarithmic prior requires `couplings='tree'`, got {couplings!r}")
    particles = [] if couplings == "loops" else list(TREE_LEVEL_COUPLINGS)
    loops = [] if couplings == "tree" else list(LOOP_QUANTITIES)
    datasets = read_datasets(data)
    priors, description = build_coupling_priors(
        [*particles, *loops], prior, width, get_max_energy(datasets)
    )
    if correlation is None and _has_gaussian_sources(datasets, theory):
        correlation = "principal-components"

    # The muon coupling stays a parameter even if the data have no such decay.
    analysis = {"parameters": {"kappa_mu": {"bounds": (0.0, math.inf)}}}
    models = {}
    for loop_count in range(len(loops) + 1):
        for free_loops in combinations(loops, loop_count):
            models[free_loops] = load(
                datasets,
                "kappas",
                theory,
                correlation=correlation,
                inflation=inflation,
                half_width=half_width,
                free_loops=free_loops,
                analysis=analysis,
            )
    return ComparisonSetup(CouplingModelFamily(models), priors, description)


def _has_gaussian_sources(datasets: Sequence[DataSet], theory: TreatmentLike | None) -> bool:
    """Return whether `load` would add a Gaussian parameter for each source, too many to sample."""
    has_theory_flags = all(dataset.has_theory_flags for dataset in datasets)
    has_gaussian_prior = theory is None or get_prior_shape(theory) == "gaussian"
    uses_sources = TheoryUncertaintyOptions().resolve_correlation(datasets) == "sources"
    return has_theory_flags and has_gaussian_prior and uses_sources
