"""Call the minimizer on a model directly, without the stages that inference adds."""

import numpy as np

from hepfit.likelihood.start_points.plan import BinnedMultistartPlan
from hepfit.minimize.driver import minimize
from hepfit.minimize.options import FitLevel, MinimizerOptions


def minimize_model(model, level=FitLevel.MULTISTART, search="standard", row_count=1, **arguments):
    """Fit `row_count` copies of the model's data from its start values."""
    parameters = model.parameters
    lower = np.where(parameters.fixed, parameters.start, parameters.lower)
    upper = np.where(parameters.fixed, parameters.start, parameters.upper)
    objective = model.likelihood.build_objective(np.tile(model.data, (row_count, 1)))
    return minimize(
        objective,
        np.tile(lower, (row_count, 1)),
        np.tile(upper, (row_count, 1)),
        np.tile(parameters.start, (row_count, 1)),
        options=MinimizerOptions(search=search),
        level=level,
        multistart=BinnedMultistartPlan(objective),
        **arguments,
    )
