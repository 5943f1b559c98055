"""Compile a workspace into the arrays that predict the rates of its bins."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from hepfit.errors import InputError
from hepfit.likelihood.masks import zero_excluded_bins
from hepfit.likelihood.parameters import Parameters
from hepfit.likelihood.prediction.bin_factors import BinFactors
from hepfit.likelihood.prediction.clipping import Clipping
from hepfit.likelihood.prediction.formulas import Formulas
from hepfit.likelihood.prediction.histosys import HistosysEntries, HistosysVariations
from hepfit.likelihood.prediction.layout import Layout
from hepfit.likelihood.prediction.mc_statistics import (
    YieldDependentUncertainty,
    add_uncertainty_samples,
)
from hepfit.likelihood.prediction.rescaling import Rescaling
from hepfit.likelihood.prediction.sample_factors import LINEAR_CODE, NormsysEntries, SampleFactors
from hepfit.numerics.arrays import Array, Indices, Mask
from hepfit.numerics.block_hessian import Partition
from hepfit.numerics.linear_maps import WeightedSums
from hepfit.validation import validate_name_patterns
from hepfit.workspace.analysis import Analysis
from hepfit.workspace.schema import Channel, Workspace, format_location


class RateModel:
    """The rate of each bin, as the sum over its sample bins of factors * (nominal + shifts).

    The global parameters are ordered so that each role is a contiguous slice: histosys only, both
    histosys and normsys, normsys only, linear factors, formula inputs, and parameters without
    effect. Each `*_slice` attribute is a slice of the global parameters.

    Attributes:
        layout: The numbering of bins and samples.
        excluded_bins: Whether each bin is excluded, which sets its yields to 0.
        partition: The global parameters and the blocks of per-bin parameters.
        histosys_slice: The slice of the histosys parameters.
        overlap_slice: The slice of the parameters that a histosys and a normsys share.
        systematic_slice: The slice of all histosys and normsys parameters.
        factor_slice: The slice of the parameters of `sample_factors`.
        formula_slice: The slice of the inputs of `formulas`.
        multiplicative_slice: `factor_slice`, followed by `formula_slice`.
        histosys: The map from the histosys parameters to the shifts.
        sample_factors: The normsys, normfactor and lumi factors.
        bin_factors: The per-bin factors.
        formulas: The formula factors, if any.
        mc_uncertainty: The yield-dependent MC uncertainties, if any.
        clipping: The clipping of negative yields, if any.
        rescaling: The rescaling of clipped samples, if any.
        grouped_sample_bins: The sample bins of `bin_factors.groups`, sorted by group.
        sum_by_group: Maps one weight for each of `grouped_sample_bins` and one vector for each
            sample to the weighted sum of the vectors in each group.
        nonsmooth_indices: The parameters whose interpolation is not differentiable at 0.
        same_sign_counts: For each parameter, how many of its variations have the same sign up
            and down.
    """

    def __init__(self, workspace: Workspace, parameters: Parameters, excluded_bins: Mask) -> None:
        analysis = workspace.analysis
        self._analysis = analysis
        self._parameter_indices = {
            name: components.start for name, components in parameters.slices.items()
        }
        self.excluded_bins = excluded_bins
        layout = _build_layout(zero_excluded_bins(workspace, excluded_bins), analysis, parameters)
        self.layout = layout
        self.bin_factors = BinFactors(layout, parameters)
        self.mc_uncertainty = _build_mc_uncertainty(layout, self.bin_factors, analysis, parameters)
        self.formulas = _build_formulas(layout, analysis, parameters)
        histosys = HistosysEntries.from_layout(layout, self._parameter_indices)
        normsys = NormsysEntries.from_layout(layout, self._parameter_indices)
        self.clipping = Clipping(layout, histosys) if analysis.clips_samples else None

        # The rescaling also depends on the excluded bins, so it needs a layout with all yields.
        is_rescaled_sample = _mask_rescaled_samples(layout, analysis)
        full_layout = layout
        full_histosys = histosys
        if is_rescaled_sample.any() and excluded_bins.any():
            full_layout = _build_layout(workspace.channels, analysis, parameters)
            full_histosys = HistosysEntries.from_layout(full_layout, self._parameter_indices)

        linear_samples, linear_parameters = self._list_linear_factors()
        self._assign_roles(len(parameters), full_histosys, normsys, linear_parameters)
        self._systematic_names = [parameters.labels[index] for index in self.systematic_indices]
        self.histosys = self._build_histosys(layout, histosys)
        self.rescaling = self._build_rescaling(full_layout, full_histosys, is_rescaled_sample)
        self.sample_factors = self._build_sample_factors(normsys, linear_samples, linear_parameters)
        self.grouped_sample_bins, self.sum_by_group = _build_group_sums(layout, self.bin_factors)
        self.nonsmooth_indices = self._find_nonsmooth_indices()
        self.same_sign_counts = _count_same_sign_variations(histosys, normsys, len(parameters))

    @property
    def systematic_indices(self) -> Indices:
        """The parameters that are a histosys or a normsys with some effect."""
        return self.partition.global_indices[self.systematic_slice]

    @property
    def formula_input_indices(self) -> Indices:
        """The parameters that formulas depend on."""
        return self.partition.global_indices[self.formula_slice]

    def _list_formula_inputs(self) -> list[int]:
        if self.formulas is None:
            return []
        return [self._parameter_indices[name] for name in self.formulas.input_names]

    def _list_linear_factors(self) -> tuple[Indices, Indices]:
        """Return the sample and the parameter of each lumi and normfactor outside the formulas."""
        lumi = self.layout.index_modifiers("lumi", self._parameter_indices)
        normfactors = self.layout.index_modifiers("normfactor", self._parameter_indices)
        samples = np.concatenate([lumi.samples, normfactors.samples])
        parameters = np.concatenate([lumi.parameters, normfactors.parameters])
        if self.formulas is None:
            return samples, parameters
        is_outside_formulas = ~np.isin(parameters, self._list_formula_inputs())
        return samples[is_outside_formulas], parameters[is_outside_formulas]

    def _assign_roles(
        self,
        parameter_count: int,
        histosys: HistosysEntries,
        normsys: NormsysEntries,
        linear_parameters: Indices,
    ) -> None:
        """Order the global parameters, and set `partition` and the slices."""

        def build_mask(indices: Indices | list[int]) -> Mask:
            mask = np.zeros(parameter_count + 1, dtype=bool)  # the last index pads the blocks
            mask[indices] = True
            return mask[:-1]

        is_histosys = build_mask(histosys.parameters)
        is_normsys = build_mask(normsys.parameters)
        is_linear = build_mask(linear_parameters)
        is_input = build_mask(self._list_formula_inputs())
        is_per_bin = build_mask(self.bin_factors.block_indices)
        roles = [
            is_histosys & ~is_normsys,
            is_histosys & is_normsys,
            is_normsys & ~is_histosys,
            is_linear,
            is_input,
            ~(is_histosys | is_normsys | is_linear | is_input | is_per_bin),
        ]
        indices_by_role = [np.flatnonzero(role) for role in roles]
        normsys_start, histosys_stop, normsys_stop, linear_stop, input_stop, _ = accumulate(
            map(len, indices_by_role)
        )
        self.histosys_slice = slice(0, histosys_stop)
        self.overlap_slice = slice(normsys_start, histosys_stop)
        self.systematic_slice = slice(0, normsys_stop)
        self.factor_slice = slice(normsys_start, linear_stop)
        self.formula_slice = slice(linear_stop, input_stop)
        self.multiplicative_slice = slice(normsys_start, input_stop)
        self.partition = Partition.from_indices(
            np.concatenate(indices_by_role), self.bin_factors.block_indices, parameter_count
        )

    def _list_histosys_codes(self) -> list[str]:
        """Return the interpolation code of each parameter in `histosys_slice`."""
        get_code = self._analysis.interpolation["histosys"].get_code
        return list(map(get_code, self._systematic_names[self.histosys_slice]))

    def _list_factor_codes(self) -> list[str]:
        """Return the interpolation code of each parameter in `factor_slice`."""
        get_code = self._analysis.interpolation["normsys"].get_code
        normsys_codes = list(map(get_code, self._systematic_names[self.factor_slice]))
        linear_count = int(self.factor_slice.stop - self.systematic_slice.stop)
        return normsys_codes + [LINEAR_CODE] * linear_count

    def _find_nonsmooth_indices(self) -> Indices:
        global_indices = self.partition.global_indices
        is_nonsmooth = np.zeros(len(global_indices), dtype=bool)
        is_nonsmooth[self.histosys_slice] = np.array(self._list_histosys_codes(), str) == "code0"
        is_nonsmooth[self.factor_slice] |= np.array(self._list_factor_codes(), str) == "code1"
        return global_indices[is_nonsmooth]

    def _build_sample_factors(
        self, normsys: NormsysEntries, linear_samples: Indices, linear_parameters: Indices
    ) -> SampleFactors:
        factor_columns = self.partition.positions - self.factor_slice.start
        return SampleFactors(
            self._list_factor_codes(),
            self.layout.sample_count,
            normsys,
            factor_columns[normsys.parameters],
            linear_samples,
            factor_columns[linear_parameters],
        )

    def _build_rescaling(
        self, full_layout: Layout, full_entries: HistosysEntries, is_rescaled_sample: Mask
    ) -> Rescaling | None:
        if not is_rescaled_sample.any():
            return None
        variations = self.histosys
        if full_layout is not self.layout:
            variations = self._build_histosys(full_layout, full_entries)
        clipping = Clipping(full_layout, full_entries)
        return Rescaling(full_layout, variations, clipping, is_rescaled_sample)

    def _build_histosys(self, layout: Layout, entries: HistosysEntries) -> HistosysVariations:
        names = self._systematic_names[self.histosys_slice]
        return HistosysVariations(
            layout,
            entries,
            entry_columns=self.partition.positions[entries.parameters],
            codes=self._list_histosys_codes(),
            column_ranges=[self._analysis.interpolation_ranges.get(name, 1.0) for name in names],
            entry_ranges=_find_entry_ranges(
                layout, self._analysis, self._parameter_indices, entries
            ),
            groups=self.bin_factors.groups,
        )


def _build_layout(
    channels: Sequence[Channel], analysis: Analysis, parameters: Parameters
) -> Layout:
    if staterror_names := analysis.yield_dependent_staterrors:
        channels = add_uncertainty_samples(channels, staterror_names, parameters)
    return Layout(channels)


def _build_group_sums(layout: Layout, bin_factors: BinFactors) -> tuple[Indices, WeightedSums]:
    """Return `RateModel.grouped_sample_bins` and `RateModel.sum_by_group`."""
    groups = bin_factors.groups
    order = np.argsort(groups.group_indices, kind="stable")
    sample_bins = groups.sample_bins[order]
    samples = layout.sample_of_sample_bin[sample_bins]
    return sample_bins, WeightedSums(groups.group_indices[order], samples, groups.group_count)


def _build_mc_uncertainty(
    layout: Layout, bin_factors: BinFactors, analysis: Analysis, parameters: Parameters
) -> YieldDependentUncertainty | None:
    if not analysis.yield_dependent_staterrors:
        return None
    indices = np.arange(len(parameters))
    gammas = [indices[parameters.slices[name]] for name in analysis.yield_dependent_staterrors]
    return YieldDependentUncertainty(layout, bin_factors, np.concatenate(gammas))


def _build_formulas(layout: Layout, analysis: Analysis, parameters: Parameters) -> Formulas | None:
    has_formula_parameters = ("formula",) in parameters.types.values()
    if analysis.scales or analysis.formulas or has_formula_parameters:
        return Formulas(layout, analysis, parameters.types)
    return None


def _mask_rescaled_samples(layout: Layout, analysis: Analysis) -> Mask:
    """Return which samples keep their total when a bin is clipped."""
    is_rescaled = np.zeros(layout.sample_count, dtype=bool)
    if not (analysis.clips_samples and analysis.rescaled_channels):
        return is_rescaled
    channel_names = [channel.name for channel in layout.channels]
    rescaled_names = validate_name_patterns(
        analysis.rescaled_channels, channel_names, "channel", "analysis, interpolation.rescale"
    )
    is_rescaled[layout.find_modified_samples("histosys")] = True
    is_rescaled &= np.isin(channel_names, rescaled_names)[layout.channel_of_sample]
    return is_rescaled


def _find_entry_ranges(
    layout: Layout,
    analysis: Analysis,
    parameter_indices: Mapping[str, int],
    entries: HistosysEntries,
) -> Array | None:
    """Return the interpolation range that each entry's sample has for its parameter, or 0."""
    if not analysis.sample_interpolation_ranges:
        return None
    sample_indices = {
        (layout.get_channel(index).name, layout.samples[index].name): index
        for index in layout.find_modified_samples("histosys").tolist()
    }
    ranges = np.zeros((layout.sample_count, max(parameter_indices.values(), default=0) + 1))
    for (name, channel, sample), half_width in analysis.sample_interpolation_ranges.items():
        index = sample_indices.get((channel, sample))
        if index is None or name not in layout.samples[index].modifiers["histosys"].names:
            raise InputError(
                f"analysis, interpolation.sample_reach: {format_location(channel, sample)} has no "
                f"histosys {name}"
            )
        ranges[index, parameter_indices[name]] = half_width
    return ranges[layout.sample_of_sample_bin[entries.sample_bins], entries.parameters]


def _count_same_sign_variations(
    histosys: HistosysEntries, normsys: NormsysEntries, parameter_count: int
) -> Indices:
    histosys_parameters = histosys.parameters[histosys.up_shifts * histosys.down_shifts > 0]
    normsys_parameters = normsys.parameters[(normsys.hi - 1) * (normsys.lo - 1) > 0]
    parameters = np.concatenate([histosys_parameters, normsys_parameters])
    return np.bincount(parameters, minlength=parameter_count)
