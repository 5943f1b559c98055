"""The public model: a compiled workspace that is ready to fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.likelihood.batches import broadcast_points, validate_data, validate_points
from hepfit.likelihood.compiler import compile_workspace, select_tested_poi, validate_pois
from hepfit.likelihood.distributions import EXACT_PENALTY_WEIGHT
from hepfit.likelihood.fingerprint import compute_fingerprint
from hepfit.likelihood.likelihood import CompiledLikelihood
from hepfit.likelihood.masks import Masks, hide_blinded_counts, replace_analysis
from hepfit.likelihood.objective import DevianceEvaluation
from hepfit.likelihood.observations import concatenate_observations, require_observations
from hepfit.likelihood.overrides import transfer_auxdata, transfer_overrides
from hepfit.likelihood.parameters import Parameters, ParameterValues
from hepfit.likelihood.prediction.rates import RateModel
from hepfit.numerics.arrays import Array, Mask
from hepfit.results.warnings import ResultWarning, WarningCode, deduplicate_warnings
from hepfit.validation import select_matching_names, validate_mapping, validate_strings
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.schema import Workspace


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable HistFactory likelihood, as returned by `hepfit.load`.

    Points and data are in pyhf's order. Masked and blinded bins have data and rates of 0.

    Attributes:
        workspace: The validated workspace and its analysis settings.
        parameters: The names, start values, bounds and constraints of the parameters.
        pois: The names of the parameters of interest.
        masks: The masked and the blinded bins.
        warnings: The warnings that every result of this model includes.
        theory: The default treatment of theory uncertainties, as an object or a name, or None.
        data_override: The values of the bins that replace the observations, or None.
    """

    workspace: Workspace
    parameters: Parameters
    pois: tuple[str, ...]
    masks: Masks
    warnings: tuple[ResultWarning, ...]
    _rate_model: RateModel
    theory: Any = None
    data_override: Array | None = None

    @cached_property
    def likelihood(self) -> CompiledLikelihood:
        """The compiled terms, which are the interface for inference methods."""
        return CompiledLikelihood(self._rate_model, self.parameters, self.pois)

    @property
    def poi(self) -> str | None:
        """The parameter that tests and limits refer to: the only POI, or the measurement's."""
        return select_tested_poi(self.workspace, self.pois)

    @property
    def poi_index(self) -> int:
        """The index of `poi`. Raises `InputError` if `poi` is None or fixed."""
        measurement = self.workspace.measurement
        if self.poi is None and self.pois:
            raise InputError(
                f"there are several POIs ({format_name_list(self.pois)}); select one with `pois`"
            )
        if self.poi is None and not measurement.poi:
            raise InputError(f"measurement {measurement.name} names no POI (parameter of interest)")
        if self.poi is None:
            raise InputError(
                f"no sample has the POI {measurement.poi}; if this is a background-only "
                "workspace, add a signal with a patch or a patchset"
            )
        index = self.parameters.get_index(self.poi)
        if self.parameters.fixed[index]:
            raise InputError(f"the POI {self.poi} is fixed, so it cannot be tested; free it")
        return index

    @property
    def bin_count(self) -> int:
        """The number of bins in all channels."""
        return self._rate_model.layout.bin_count

    @property
    def excluded_bins(self) -> Mask:
        """Whether each bin is absent from the likelihood."""
        return self._rate_model.excluded_bins

    @property
    def is_blind(self) -> bool:
        """Whether observations that tests need are blinded."""
        is_withheld = self.masks.is_blinded & ~self.masks.is_masked
        return self.data_override is None and bool(is_withheld.any())

    @cached_property
    def observations(self) -> Array:
        """The observations of all bins, even masked ones, with NaN where blinded or missing."""
        if self.data_override is not None:
            return self.data_override
        return concatenate_observations(self.workspace, self.masks.is_blinded)

    @cached_property
    def data(self) -> Array:
        """The observations of all bins, followed by the auxiliary data."""
        observations = np.where(self.excluded_bins, 0.0, self.observations)
        require_observations(self.workspace, observations)
        auxdata = self.parameters.auxdata[self.parameters.constrained_indices]
        data = np.concatenate([observations, auxdata])
        data.flags.writeable = False
        return data

    def expected_data(self, points: ArrayLike) -> Array:
        """Compute the rates of all bins, followed by the expected auxiliary data.

        Args:
            points: The parameter values, or a batch with one point in each row.

        Returns:
            The expected data, with one row for each point of a batch.

        Raises:
            InputError: A point has the wrong length.
        """
        batch = validate_points(self.likelihood, points)
        expected = self.likelihood.compute_expected_data(batch)
        return expected if np.ndim(points) == 2 else expected[0]

    def twice_nll(self, points: ArrayLike, data: ArrayLike | None = None) -> Any:
        """Compute -2 ln L, with pyhf's constants.

        Args:
            points: The parameter values, or a batch with one point in each row.
            data: One data set, or a batch with one in each row. The default is `Model.data`.

        Returns:
            A float, or an array for a batch. It is infinite where a Poisson rate is negative.

        Raises:
            InputError: A row has the wrong length, or the batches have different sizes.
        """
        batch, observed = self._broadcast_inputs(points, data)
        values = self.likelihood.compute_deviances(batch, observed)
        values += self.likelihood.compute_saturated_twice_nll(observed)
        is_batch = np.ndim(points) == 2 or (data is not None and np.ndim(data) == 2)
        return values if is_batch else float(values[0])

    def gradient(self, points: ArrayLike, data: ArrayLike | None = None) -> Array:
        """Compute the exact gradient of `twice_nll`.

        Args:
            points: The parameter values, or a batch with one point in each row.
            data: One data set, or a batch with one in each row. The default is `Model.data`.

        Returns:
            The gradient, with a leading axis for a batch.

        Raises:
            InputError: A row has the wrong length, or the batches have different sizes.
        """
        gradients = self._evaluate_deviance(points, data).gradient
        return gradients if np.ndim(points) == 2 or len(gradients) > 1 else gradients[0]

    def hessian(self, points: ArrayLike, data: ArrayLike | None = None) -> Array:
        """Compute the exact Hessian of `twice_nll`.

        Args:
            points: The parameter values, or a batch with one point in each row.
            data: One data set, or a batch with one in each row. The default is `Model.data`.

        Returns:
            The Hessian, with a leading axis for a batch.

        Raises:
            InputError: A row has the wrong length, or the batches have different sizes.
        """
        hessians = self._evaluate_deviance(points, data).hessian.to_dense()
        return hessians if np.ndim(points) == 2 or len(hessians) > 1 else hessians[0]

    def compute_asimov_data(self, point: Array) -> Array:
        """Compute the expected data, with 0 for a rate that a fit left slightly negative.

        Args:
            point: The parameter values.

        Returns:
            A valid data set.
        """
        data = self.expected_data(point)
        return np.where(self.likelihood.is_poisson, np.maximum(data, 0.0), data)

    def compute_deviances(self, points: Array) -> Array:
        """Compute `twice_nll` minus its saturated value, for `Model.data`.

        Args:
            points: Any number of points, one in each row.

        Returns:
            The deviance at each point.
        """
        return self.likelihood.compute_deviances(points, self.data[None])

    def compute_fingerprint(self) -> dict[str, str]:
        """Identify everything but the pyhf JSON that defines this likelihood.

        Returns:
            The digests that checkpoints store, by key.
        """
        data = None if self.data_override is None else self.data
        return compute_fingerprint(self.workspace, self.parameters, data)

    def select_parameters(self, names: str | Sequence[str]) -> Mask:
        """Find the components that `names` refer to.

        Args:
            names: Parameter names, labels such as `name[2]`, patterns with `*`, or groups.

        Returns:
            Whether each component is selected.

        Raises:
            InputError: A name matches nothing.
        """
        is_selected = np.zeros(len(self.parameters), dtype=bool)
        for pattern in validate_strings(names, "parameters"):
            matching_names = select_matching_names([pattern], self.parameters.slices)
            for name in matching_names or self._expand_group(pattern):
                is_selected[self.parameters.get_slice(name)] = True
        return is_selected

    def with_parameters(
        self,
        *,
        fix: ParameterValues | None = None,
        free: Sequence[str] = (),
        bounds: Mapping[str, Sequence[float]] | None = None,
        start: ParameterValues | None = None,
        pois: Sequence[str] = (),
    ) -> Self:
        """Override settings of parameters, without compiling again.

        A name refers to all components of a parameter, and `name[i]` to one.

        Args:
            fix: The value at which to fix each parameter or group; None keeps its start value.
            free: The parameters or groups to free.
            bounds: The lower and upper bound of each parameter.
            start: The start value of each parameter.
            pois: The parameters of interest. By default they are unchanged.

        Returns:
            A copy of the model.

        Raises:
            InputError: A name is unknown, or the settings contradict each other.
        """
        fixed_values = {
            name: value
            for group, value in validate_mapping(fix or {}, "`fix`", optional_keys=None).items()
            for name in self._expand_group(group)
        }
        free_groups = validate_strings(free, "`free`")
        parameters = self.parameters.with_overrides(
            fix=fixed_values,
            free=[name for group in free_groups for name in self._expand_group(group)],
            bounds=validate_mapping(bounds or {}, "`bounds`", optional_keys=None),
            start=validate_mapping(start or {}, "`start`", optional_keys=None),
        )
        pois = validate_pois(validate_strings(pois, "`pois`"), parameters)
        return replace(self, parameters=parameters, pois=pois or self.pois)

    def with_fixed_parameters(self, is_fixed: Mask, point: Array) -> Self:
        """Fix further parameters and move the start point, without validation.

        Args:
            is_fixed: Whether to fix each component. Fixed components stay fixed.
            point: The new start values, and the values of the fixed components.

        Returns:
            A copy of the model.
        """
        parameters = replace(self.parameters, fixed=self.parameters.fixed | is_fixed, start=point)
        return self.with_parameter_table(parameters)

    def with_parameter_table(self, parameters: Parameters) -> Self:
        """Replace the parameter table, without validation.

        Args:
            parameters: A modified copy of `Model.parameters`.

        Returns:
            A copy of the model.
        """
        return replace(self, parameters=parameters)

    def with_masks(
        self, *, mask: str | Sequence[str] = (), blind: str | Sequence[str] = ()
    ) -> Self:
        """Exclude further bins from fits.

        A pattern is a channel, one of its bins as in `SR[2]`, or a range as in `SR[2:5]`. In the
        name of the channel, * matches any text.

        Args:
            mask: The bins that no fit or test uses. `yields` still shows their observations.
            blind: The bins whose observations are never read. Tests then give only the results
                that are expected with these bins.

        Returns:
            A copy of the model.

        Raises:
            InputError: A pattern matches no bin, or every bin is masked.
        """
        override = Analysis(
            mask=validate_strings(mask, "`mask`"), blind=validate_strings(blind, "`blind`")
        )
        analysis = self.workspace.analysis.merge_overrides(override)
        workspace = hide_blinded_counts(replace_analysis(self.workspace, analysis))
        masks = Masks.from_workspace(workspace)
        mask_codes = (WarningCode.MASKED_BINS, WarningCode.BLINDED_BINS)
        warnings = self._drop_warnings(mask_codes) + masks.warnings
        model = replace(self, workspace=workspace, masks=masks, warnings=warnings)
        return model.with_excluded_bins(masks.is_excluded)

    def with_excluded_bins(self, excluded_bins: Mask) -> Self:
        """Exclude exactly these bins from the likelihood. Blinded observations stay unavailable.

        Args:
            excluded_bins: Whether to exclude each bin.

        Returns:
            A copy of the model.
        """
        if (excluded_bins == self.excluded_bins).all():
            return self
        return replace(self, _rate_model=RateModel(self.workspace, self.parameters, excluded_bins))

    def with_data(self, data: Array) -> Self:
        """Replace the observations and the auxiliary data.

        Args:
            data: A data set with the layout of `Model.data`.

        Returns:
            A copy of the model, which is not blind.
        """
        auxdata = self.parameters.auxdata.copy()
        auxdata[self.parameters.constrained_indices] = data[self.bin_count :]
        return replace(
            self,
            parameters=replace(self.parameters, auxdata=auxdata),
            data_override=np.where(self.excluded_bins, np.nan, data[: self.bin_count]),
            warnings=self._drop_warnings([WarningCode.BLINDED_BINS]),
        )

    def with_theory(self, treatment: Any) -> Self:
        """Set the default treatment of theory uncertainties.

        Args:
            treatment: A treatment from `hepfit.theory`, its name, or None.

        Returns:
            A copy of the model.
        """
        return replace(self, theory=treatment)

    def with_warnings(self, *warnings: ResultWarning) -> Self:
        """Attach further warnings to all results.

        Args:
            *warnings: The warnings. Duplicates are dropped.

        Returns:
            A copy of the model.
        """
        return replace(self, warnings=deduplicate_warnings([*self.warnings, *warnings]))

    def with_analysis(self, analysis: Analysis) -> Self:
        """Compile the workspace again with other analysis settings.

        The effects of `with_parameters`, `with_data`, `with_theory` and `with_warnings` are kept.
        Masks and blinding are part of the analysis, so `analysis` must repeat them.

        Args:
            analysis: The settings that replace `workspace.analysis`.

        Returns:
            The new model.

        Raises:
            InputError: The settings are inconsistent with the workspace.
        """
        baseline = compile_workspace(self.workspace)
        compiled = compile_workspace(replace_analysis(self.workspace, analysis))
        likelihood = compiled.likelihood
        added_warnings = [warning for warning in self.warnings if warning not in baseline.warnings]
        model = replace(
            self,
            workspace=compiled.workspace,
            parameters=transfer_overrides(
                self.parameters, baseline.likelihood.parameters, likelihood.parameters
            ),
            pois=self.pois if likelihood.pois == baseline.likelihood.pois else likelihood.pois,
            masks=compiled.masks,
            warnings=deduplicate_warnings([*compiled.warnings, *added_warnings]),
            _rate_model=likelihood.rate_model,
            data_override=None,
        )
        if self.data_override is None:
            return model
        is_newly_excluded = model.masks.is_excluded & ~self.masks.is_excluded
        model = model.with_excluded_bins(self.excluded_bins | is_newly_excluded)
        auxdata = transfer_auxdata(self.parameters, model.parameters)
        return model.with_data(np.concatenate([self.data_override, auxdata]))

    def __repr__(self) -> str:
        return (
            f"<Model: channels {len(self.workspace.channels)}, bins {self.bin_count}, "
            f"parameters {len(self.parameters)}, POI {format_name_list(self.pois) or None}>"
        )

    def _expand_group(self, name: str) -> list[str]:
        """Return the parameters of the group `name`, or `[name]` if `name` is not a group."""
        groups = self.workspace.analysis.groups
        if name in groups and name not in self.parameters.slices:
            return select_matching_names(groups[name], self.parameters.slices)
        return [name]

    def _drop_warnings(self, codes: Sequence[WarningCode]) -> tuple[ResultWarning, ...]:
        return tuple(warning for warning in self.warnings if warning.code not in codes)

    def _evaluate_deviance(self, points: ArrayLike, data: ArrayLike | None) -> DevianceEvaluation:
        batch, observed = self._broadcast_inputs(points, data)
        penalty_weights = np.full(len(batch), EXACT_PENALTY_WEIGHT)
        return self.likelihood.build_objective(observed).evaluate_points(batch, penalty_weights)

    def _broadcast_inputs(self, points: ArrayLike, data: ArrayLike | None) -> tuple[Array, Array]:
        """Return the points, and either one data set or one data set for each point."""
        batch = validate_points(self.likelihood, points)
        observed = self.data[None] if data is None else validate_data(self.likelihood, data)
        return broadcast_points(batch, observed), observed


def compile_model(workspace: Workspace) -> Model:
    """Return the model of a parsed workspace."""
    compiled = compile_workspace(workspace)
    likelihood = compiled.likelihood
    return Model(
        workspace=compiled.workspace,
        parameters=likelihood.parameters,
        pois=likelihood.pois,
        masks=compiled.masks,
        warnings=compiled.warnings,
        _rate_model=likelihood.rate_model,
    )


def require_model(model: object) -> None:
    """Raise unless `model` is a `Model`."""
    if not isinstance(model, Model):
        raise InputError(f"`model` must be a model from hepfit.load, got a {type(model).__name__}")
