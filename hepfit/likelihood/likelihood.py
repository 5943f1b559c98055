"""The compiled likelihood of a model, as the inference methods use it."""

from functools import cached_property

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.likelihood.binned_term import BinnedTerm
from hepfit.likelihood.constraint_term import build_constraint_terms
from hepfit.likelihood.constraint_types import Constraint
from hepfit.likelihood.distributions import CompositeDistribution, ObservationGroup
from hepfit.likelihood.objective import DevianceObjective
from hepfit.likelihood.parameters import Parameters
from hepfit.likelihood.prediction.evaluation import RateEvaluation
from hepfit.likelihood.prediction.rates import RateModel
from hepfit.likelihood.start_points.random_points import sample_start_points
from hepfit.likelihood.terms import LikelihoodTerm
from hepfit.numerics.arrays import Array, Indices, Mask, compress_indices, split_by_memory
from hepfit.workspace.schema import format_location

# Below this rate, the non-negativity constraint is active. A factor of 0, which `shift_from_zero`
# replaces, gives a rate of far smaller magnitude.
_MIN_UNCONSTRAINED_RATE = -1e-20
_RELATIVE_ROUNDING_ERROR = 1e-12  # the error of a sum of yields, over the sum of their magnitudes
_GRADIENT_ARRAYS_PER_PARAMETER = 4  # the point, the gradient and their reordered copies


class CompiledLikelihood:
    """The terms of a likelihood. Its data are the bins, followed by the auxiliary measurements.

    Attributes:
        rate_model: The rates of the bins.
        parameters: The parameters.
        pois: The names of the parameters of interest.
        binned_term: The term of the bins.
        constraint_terms: One term for each constraint type in use.
        terms: The binned term, followed by the constraint terms.
        data_size: The length of one data set.
        hessian_element_count: The number of elements in the largest arrays of one Hessian.
        gradient_element_count: The number of elements in the largest arrays of one gradient.
    """

    def __init__(
        self, rate_model: RateModel, parameters: Parameters, pois: tuple[str, ...]
    ) -> None:
        layout = rate_model.layout
        self.rate_model = rate_model
        self.parameters = parameters
        self.pois = pois
        self.binned_term = BinnedTerm(rate_model)
        self.constraint_terms = build_constraint_terms(parameters, layout.bin_count)
        self.terms: list[LikelihoodTerm] = [self.binned_term, *self.constraint_terms]
        self.data_size = layout.bin_count + len(parameters.constrained_indices)

        global_count = len(rate_model.partition.global_indices)
        vector_count = (
            global_count + layout.sample_count + rate_model.bin_factors.groups.group_count
        )
        self.hessian_element_count = vector_count * (global_count + 1)
        self.gradient_element_count = (
            len(rate_model.sample_factors.entry_samples)
            + layout.sample_bin_count
            + _GRADIENT_ARRAYS_PER_PARAMETER * len(parameters)
        )

    @cached_property
    def data_codes(self) -> Indices:
        """The family of each datum, as a constraint code."""
        bin_codes = np.where(self.binned_term.is_poisson, Constraint.POISSON, Constraint.NORMAL)
        constraint_codes = self.parameters.constraint[self.parameters.constrained_indices]
        return np.concatenate([bin_codes, constraint_codes])

    @cached_property
    def is_poisson(self) -> Mask:
        """Whether each datum is a Poisson count."""
        is_poisson: Mask = self.data_codes == Constraint.POISSON
        return is_poisson

    @cached_property
    def distribution(self) -> CompositeDistribution:
        """The distribution of a whole data set, with one group for each family."""
        parameters = self.parameters
        bin_widths = np.ones(self.rate_model.layout.bin_count)
        constraint_widths = parameters.constraint_widths[parameters.constrained_indices]
        widths = np.concatenate([bin_widths, constraint_widths])
        # The order assigns the random streams, so the toys of a seed depend on it.
        codes = dict.fromkeys([Constraint.POISSON, *parameters.constraint_types])
        groups = []
        for code in codes:
            columns = np.flatnonzero(self.data_codes == code)
            if len(columns):
                family = parameters.constraint_types[code].create_distribution(widths[columns])
                groups.append(ObservationGroup(compress_indices(columns), family))
        return CompositeDistribution(groups, self.data_size)

    @property
    def formula_input_indices(self) -> Indices:
        """The parameters that formulas depend on, which can give distant local minima."""
        return self.rate_model.formula_input_indices

    @property
    def same_sign_counts(self) -> Indices:
        """For each parameter, how many of its variations have the same sign up and down."""
        return self.rate_model.same_sign_counts

    def build_objective(self, data: Array) -> DevianceObjective:
        """Return the function to minimize for a batch of data sets."""
        return DevianceObjective(self, data)

    def sample_start_points(self, count: int) -> Array:
        """Return `count` reproducible random start points. `count` must be even."""
        return sample_start_points(self.rate_model, self.parameters, count)

    def compute_expected_data(self, points: Array) -> Array:
        """Map (batch, parameter) to (batch, datum)."""
        expected = np.empty((len(points), self.data_size))
        for term in self.terms:
            expected[:, term.data_columns] = term.compute_expected_data(points)
        return expected

    def compute_deviances(self, points: Array, data: Array) -> Array:
        """Return the exact deviance at each point, for one data set or one for each point."""
        row_size = self.rate_model.layout.sample_bin_count + len(self.parameters)
        deviances = np.empty(len(points))
        for rows in split_by_memory(len(points), row_size):
            expected = self.compute_expected_data(points[rows])
            observed = data if len(data) == 1 else data[rows]
            deviances[rows] = self.distribution.compute_total_deviance(expected, observed)
        return deviances

    def compute_datum_deviances(self, expected: Array, observed: Array) -> Array:
        """Return the deviance of each datum, (..., datum). A negative rate counts as 0."""
        shape = np.broadcast_shapes(expected.shape, observed.shape)
        deviances = self.distribution.compute_deviance(
            np.atleast_2d(expected), np.atleast_2d(observed)
        )
        return deviances.reshape(shape)

    def compute_data_variances(self, expected: Array) -> Array:
        """Return the variance of each datum, (..., datum)."""
        variances = self.distribution.compute_variances(expected.reshape(-1, self.data_size))
        return variances.reshape(expected.shape)

    def compute_saturated_twice_nll(self, data: Array) -> Array:
        """Return the difference between -2 ln L and the deviance, for each data set."""
        values: Array = self.distribution.compute_saturated_twice_nll(data).sum(axis=1)
        return values

    def find_negative_rate_bins(self, points: Array) -> Indices:
        """Return the bins whose non-negativity constraint is active at any of `points`."""
        rates = self.binned_term.compute_expected_data(points)
        is_negative = (rates < _MIN_UNCONSTRAINED_RATE).any(axis=0)
        return np.flatnonzero(is_negative & self.binned_term.is_poisson)

    def require_valid_rates(self, point: Array, circumstance: str) -> None:
        """Raise if a yield is not finite at `point`, or the total of a counting bin is negative."""
        layout = self.rate_model.layout
        prediction = RateEvaluation(self.rate_model, point[None])
        [yields] = prediction.sample_yields
        [rates] = prediction.rates
        invalid_samples = layout.sample_of_sample_bin[~np.isfinite(yields)]
        if len(invalid_samples):
            sample_index = invalid_samples[0]
            channel = layout.get_channel(sample_index)
            location = format_location(channel.name, layout.samples[sample_index].name)
            raise InputError(f"{location}: the formula that scales it is not finite {circumstance}")

        [magnitudes] = layout.sum_by_bin(np.abs(prediction.sample_yields))
        is_negative = self.binned_term.is_poisson & (rates < -_RELATIVE_ROUNDING_ERROR * magnitudes)
        if is_negative.any():
            bin_index = int(is_negative.argmax())
            is_cause = (layout.bin_of_sample_bin == bin_index) & (yields < 0)
            negative_samples = format_name_list(
                f"sample {layout.samples[index].name}"
                for index in layout.sample_of_sample_bin[is_cause]
            )
            raise InputError(
                f"{layout.format_bin(bin_index)}: the total yield {circumstance} is "
                f"{rates[bin_index]:.4g}, made negative by {negative_samples}; merge the bin with "
                "a neighbor or correct the yield"
            )
