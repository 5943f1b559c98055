"""The result of reconstructing likelihoods from published limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from hepfit.errors import InputError
from hepfit.formatting import format_number, format_percentage
from hepfit.higgs.reconstruction.gaussian import Gaussian
from hepfit.higgs.reconstruction.limit_tables import LimitChannel
from hepfit.higgs.reconstruction.workspace_export import (
    build_reconstructed_workspace,
    compute_signal_fractions,
)
from hepfit.inference.hypothesis_tests.asymptotic_formulae import BAND_SIGMAS
from hepfit.numerics.arrays import Array
from hepfit.results.base import Result
from hepfit.results.tables import Table
from hepfit.workspace.gaussian_export import format_measurement_name

_QUADRATURE_NOTE = "for comparison only; it is not valid for observed limits"
_VALUE_HEADER = ("observed", "expected", "best fit", "uncertainty")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Reconstruction(Result):
    """The result of `reconstruct`. In a scan, each number is an array along `values`.

    Attributes:
        cl: The confidence level of the limits.
        coordinate: The title of the coordinate, or None if the tables have none.
        values: The value of the coordinate, an array of values in a scan, or None.
        likelihoods: The likelihood of each channel, along the last axis.
    """

    cl: float
    coordinate: str | None
    values: Any
    likelihoods: Gaussian
    _limit_channels: tuple[LimitChannel, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the channels."""
        return tuple(channel.name for channel in self._limit_channels)

    @property
    def channels(self) -> Mapping[str, Gaussian]:
        """The likelihood of each channel, by name."""
        columns = zip(self.names, self.likelihoods.mean.T, self.likelihoods.sigma.T, strict=True)
        return {name: Gaussian(mean, sigma) for name, mean, sigma in columns}

    @property
    def sqrt_s(self) -> float | None:
        """The collision energy in TeV, that all channels with a signal process state, or None."""
        energies = {channel.sqrt_s for channel in self._limit_channels if channel.composition}
        return energies.pop() if len(energies) == 1 else None

    @property
    def best_fit(self) -> Array:
        """The combined best fit, which can be negative."""
        return self.likelihoods.combine_channels().mean

    @property
    def uncertainty(self) -> Array:
        """The standard deviation of `best_fit`."""
        return self.likelihoods.combine_channels().sigma

    @property
    def observed(self) -> Array:
        """The combined observed limit."""
        return self.likelihoods.combine_channels().compute_limit(self.cl)

    @property
    def expected(self) -> Array:
        """The expected limits from -2 to +2 sigma, along the last axis."""
        standard_limits = Gaussian(BAND_SIGMAS, np.ones(())).compute_limit(self.cl)
        return np.multiply.outer(self.uncertainty, standard_limits)

    @property
    def median(self) -> Array:
        """The median expected limit."""
        return self._compute_median_limit(self.uncertainty)

    @property
    def inverse_quadrature(self) -> Array:
        """The observed limits added as 1/limit^2, which is invalid and only for comparison."""
        limits = self.likelihoods.compute_limit(self.cl)
        combined_limit: Array = np.nansum(limits**-2, axis=-1) ** -0.5
        return combined_limit

    def compute_signal_fractions(self) -> dict[str, dict[str, float]]:
        """Compute the signal composition of each channel.

        Returns:
            For each channel, the fraction of each `<production>_<decay>`. A channel without
            composition columns has the single entry "signal".

        Raises:
            InputError: The result is a scan, or the fractions need an energy that is not stated.
        """
        if np.ndim(self.values):
            raise InputError(
                f"expected one value of {self.coordinate}, got {len(self.values)}; select it with "
                "`at`"
            )
        return {
            channel.name: compute_signal_fractions(channel, self.values)
            for channel in self._limit_channels
        }

    def workspace(self) -> dict[str, Any]:
        """Export the likelihood as a pyhf workspace.

        Returns:
            The workspace as JSON data, which `load` accepts.

        Raises:
            InputError: The result is a scan, or the limits are outside 1e-15 to 1e15.
        """
        signal_fractions = self.compute_signal_fractions()
        has_processes = any(channel.composition for channel in self._limit_channels)
        name = format_measurement_name(self.values if has_processes else None, self.sqrt_s)
        return build_reconstructed_workspace(name, signal_fractions, self.likelihoods)

    def _compute_median_limit(self, sigma: Array) -> Array:
        return sigma * Gaussian(np.zeros(()), np.ones(())).compute_limit(self.cl)

    @override
    def _to_json_fields(self) -> dict[str, Any]:
        channels = {
            name: {"mu": _to_json_array(likelihood.mean), "sigma": _to_json_array(likelihood.sigma)}
            for name, likelihood in self.channels.items()
        }
        return {
            "limit_obs": _to_json_array(self.observed),
            "limit_median": _to_json_array(self.median),
            "limit_exp": _to_json_array(self.expected),
            "best_fit": _to_json_array(self.best_fit),
            "uncertainty": _to_json_array(self.uncertainty),
            "values": _to_json_array(self.values),
            "cl": self.cl,
            "coordinate": self.coordinate,
            "channels": channels,
            "inverse_quadrature": {
                "limit_obs": _to_json_array(self.inverse_quadrature),
                "limit_median": _to_json_array(self.median),
                "note": _QUADRATURE_NOTE,
            },
        }

    @override
    def build_tables(self) -> list[Table]:
        title = f"Reconstructed likelihoods, with limits at {format_percentage(self.cl)} CL"
        if np.ndim(self.values):
            header = [str(self.coordinate), "channels", *_VALUE_HEADER, "1/quadrature"]
            return [Table(title, header, self._format_scan_rows())]
        if self.coordinate is not None:
            title += f", at {self.coordinate} = {self.values:g}"
        return [Table(title, ["", *_VALUE_HEADER], self._format_channel_rows())]

    def _format_scan_rows(self) -> list[list[str]]:
        channel_counts = np.isfinite(self.likelihoods.sigma).sum(axis=1)
        number_rows = np.column_stack(
            [self.observed, self.median, self.best_fit, self.uncertainty, self.inverse_quadrature]
        )
        return [
            [f"{value:g}", str(channel_count), *(format_number(number) for number in numbers)]
            for value, channel_count, numbers in zip(
                self.values, channel_counts, number_rows, strict=True
            )
        ]

    def _format_channel_rows(self) -> list[list[str]]:
        combination = self.likelihoods.combine_channels()
        rows = []
        for name, likelihood in [*self.channels.items(), ("combined", combination)]:
            observed = likelihood.compute_limit(self.cl)
            median = self._compute_median_limit(likelihood.sigma)
            numbers = [observed, median, likelihood.mean, likelihood.sigma]
            rows.append([name, *(format_number(float(number)) for number in numbers)])
        limits = [format_number(float(limit)) for limit in (self.inverse_quadrature, self.median)]
        rows.append(["1/quadrature", *limits, "-", "-"])
        return rows

    @override
    def format_footnotes(self) -> list[str]:
        return [f"1/quadrature is {_QUADRATURE_NOTE}", *super().format_footnotes()]


def _to_json_array(values: ArrayLike) -> Any:
    return np.asarray(values).tolist()
