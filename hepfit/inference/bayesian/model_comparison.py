"""The evidences of the models in which each of some parameters is free or at its null value.

This follows Bergström and Riad (arXiv:1411.4876).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from hepfit.errors import InputError
from hepfit.inference.bayesian.bayes_factors import ModelComparison, enumerate_free_masks
from hepfit.inference.bayesian.evidence import apply_prior_treatment, collect_evidence_warnings
from hepfit.inference.bayesian.priors import Prior, validate_priors
from hepfit.inference.bayesian.sampling_target import NuisanceMethod, PosteriorTarget
from hepfit.inference.fitting.treatment import TreatmentLike
from hepfit.likelihood.model import Model, require_model
from hepfit.parallel.executor import TaskRunner, Work
from hepfit.validation import validate_integer, validate_probability, validate_seed

# Maps the names of the free parameters to the model.
type ModelFactory = Callable[[Sequence[str]], Model]

# The number of models is 2^n.
MAX_COMPARED_PARAMETER_COUNT = 10


def compare_models(
    model: Model | ModelFactory,
    priors: Mapping[str, Prior],
    *,
    spike: float = 0.5,
    nuisances: NuisanceMethod = "integrated",
    precision: float = 0.04,
    seed: int = 0,
    work: Work | None = None,
    theory: TreatmentLike | None = None,
) -> ModelComparison:
    """Compute the evidence of every model in which a subset of some parameters is free.

    Args:
        model: A model, in which the null value of each parameter is its start value; or a function
            that maps the names of the free parameters to the model.
        priors: The prior of each compared parameter where it is free; at most 10 parameters.
        spike: The prior probability of each null value. The default is 0.5.
        nuisances: "integrated" (the default) samples the other parameters too, up to 40 in total.
            "profiled" allows any number of parameters, but only approximates the evidences.
        precision: The error of each ln Z at which to stop. The default is 0.04.
        seed: Random seed.
        work: The processes or cluster that compute the evidences, without a checkpoint. The
            default is this process.
        theory: A treatment of theory uncertainties, or its name: "none", or one that selects a
            prior, such as "marginal". The default is the model's own.

    Returns:
        The evidences of all models, and their Bayes factors.

    Raises:
        InputError: An argument is invalid, or a prior excludes its parameter's null value.
        FitError: The sampler did not converge.
    """
    if not callable(model):
        require_model(model)
    validate_priors(priors, allow_default=False)
    validate_integer(len(priors), "the number of `priors`", 1, MAX_COMPARED_PARAMETER_COUNT)
    validate_probability(spike, "`spike`", 0.5)
    if work is None:
        work = Work()
    if work.checkpoint is not None:
        raise InputError("a comparison of models does not support `checkpoint`")
    names = list(priors)
    build_model: ModelFactory = (
        partial(_build_nested_model, model, names) if isinstance(model, Model) else model
    )
    full_model = build_model(names)
    _, theory_description = apply_prior_treatment(full_model, theory)
    for name, prior in priors.items():
        null_value = full_model.parameters.start[full_model.parameters.get_index(name)]
        if null_value not in prior:
            raise InputError(
                f"the prior of {name} excludes its null value {null_value:g}, got {prior}"
            )

    task = _EvidenceTask(
        build_model, dict(priors), nuisances, precision, validate_seed(seed), theory
    )
    model_count = 2 ** len(priors)
    log_evidences = np.empty(model_count)
    errors = np.empty(model_count)
    with TaskRunner(work, task) as runner:
        # The models with the most free parameters take longest, so they start first.
        task_results = runner.run_tasks(range(model_count)[::-1])
        for finished_count, (model_index, evidence) in enumerate(task_results, start=1):
            log_evidences[model_index], errors[model_index] = evidence
            work.report_progress(finished_count, model_count)

    evidence_warnings = collect_evidence_warnings(nuisances, float(errors.max()), precision)
    return ModelComparison(
        parameters=tuple(priors),
        log_evidences=log_evidences,
        errors=errors,
        spike=spike,
        warnings=(*full_model.warnings, *evidence_warnings),
        source=full_model.workspace.source,
        theory=theory_description,
    )


def _build_nested_model(model: Model, names: Sequence[str], free_names: Sequence[str]) -> Model:
    fixed_names = [name for name in names if name not in free_names]
    return model.with_parameters(fix=dict.fromkeys(fixed_names), free=free_names)


@dataclass(frozen=True)
class _EvidenceTask:
    build_model: ModelFactory
    priors: Mapping[str, Prior]
    nuisances: NuisanceMethod
    precision: float
    seed: int
    theory: TreatmentLike | None

    def __call__(self, model_index: int) -> tuple[float, float]:
        """Return ln Z of one model, and its error."""
        is_free = enumerate_free_masks(len(self.priors))[model_index]
        free_priors = dict(compress(self.priors.items(), is_free))
        model, _ = apply_prior_treatment(self.build_model(list(free_priors)), self.theory)
        target = PosteriorTarget(model, free_priors, self.nuisances)
        samples = target.sample_posterior(self.precision, [self.seed, model_index])
        return samples.log_evidence, samples.log_evidence_error
