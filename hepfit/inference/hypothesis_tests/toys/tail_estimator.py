"""Tail probabilities from the toys at one tested value.

The likelihood ratio of the two hypotheses is known for every toy, so each toy counts toward both
distributions, with the weights of the balance heuristic (Veach and Guibas, SIGGRAPH 1995). That is
about as precise as counting in the bulk, and far more precise in the tails.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy.special import expit

from hepfit.inference.hypothesis_tests.toys.fitting import ToyStatistics
from hepfit.numerics.arrays import Array, Mask

# A probability needs this many toys on each side of its threshold.
MIN_TAIL_TOY_COUNT = 10
# Statistics this close are tied: well above the fits' error, and far below a step between counts.
_TIE_TOLERANCE = 1e-3
_MAX_RELATIVE_TIE_TOLERANCE = 0.01  # a small positive statistic is not tied with 0
_MIN_PROBABILITY = 1e-250  # the squares of the weights underflow near this
_MIN_TAIL_TOY_EQUIVALENT = 1e-100  # keeps its inverse square finite
_QUANTILE_COUNT = 4000
# The error of a quantile is probed this many standard deviations out, to include discrete steps.
_PROBE_SIGMA_COUNT = 3.0
_CHUNK_TOY_COUNT = 20_000  # keeps temporary arrays independent of the number of toys


@dataclass(frozen=True, order=True, slots=True)
class MonteCarloEstimate:
    """A value and one standard deviation of its error from the finite number of toys."""

    value: float
    error: float


UNDEFINED_ESTIMATE = MonteCarloEstimate(math.nan, math.nan)


@dataclass(frozen=True, slots=True)
class TailProbabilities:
    """The probabilities of a statistic at least as large as a threshold.

    Attributes:
        null: The probability under the tested hypothesis.
        alternative: The probability under the alternative hypothesis.
        ratio: `null / alternative`, which is CLs in an exclusion test.
        is_reweighted: Whether one hypothesis has no toy in the tail, so that its probability comes
            from reweighted toys of the other hypothesis.
        is_empty: Whether the tail has too few toys even for reweighting, so that the probabilities
            are meaningless.
        toy_counts: The number of toys in the tail, for each generating distribution.
    """

    null: MonteCarloEstimate
    alternative: MonteCarloEstimate
    ratio: MonteCarloEstimate
    is_reweighted: bool
    is_empty: bool
    toy_counts: tuple[int, ...]


class TailEstimator:
    """Weights the toys of one ensemble under both hypotheses.

    Args:
        blocks: The fitted toys.
        is_two_sided: Whether the null hypothesis has a tail on the side opposite to the
            alternative, which reweighted toys cannot estimate.
    """

    def __init__(self, blocks: Sequence[ToyStatistics], *, is_two_sided: bool = False) -> None:
        self._is_two_sided = is_two_sided
        statistics = np.concatenate([block.statistics for block in blocks], axis=1)
        is_fitted = ~np.isnan(statistics)
        self._statistics = statistics[is_fitted]
        # One size and one slice for each generating distribution, in the order null, tilted and
        # alternative. The last two can be absent.
        self._sizes: list[int] = is_fitted.sum(axis=1).tolist()
        self._slices = [slice(*ends) for ends in pairwise(accumulate(self._sizes, initial=0))]
        self._has_deficit_toys = blocks[0].deficit_log_ratios is not None

        log_odds = np.concatenate([block.log_ratios for block in blocks], axis=1)[is_fitted]
        log_odds += math.log(self._sizes[0] / self._sizes[-1])
        untilted_fractions: Array | float = 1.0
        if self._has_deficit_toys:
            ratios = [np.asarray(block.deficit_log_ratios) for block in blocks]
            deficit_log_odds = np.concatenate(ratios, axis=1)[is_fitted]
            deficit_log_odds += math.log(self._sizes[1] / self._sizes[-1])
            untilted_fractions = expit(np.logaddexp(log_odds, 0.0) - deficit_log_odds)
        self._null_weights = expit(log_odds)
        # In place, since an ensemble can hold millions of toys.
        np.negative(log_odds, out=log_odds)
        self._alternative_weights = expit(log_odds, out=log_odds)
        for weights in (self._null_weights, self._alternative_weights):
            weights *= untilted_fractions
            weights /= weights.sum()

    def estimate_tails(self, threshold: float) -> TailProbabilities:
        """Return the probabilities of a statistic of at least `threshold`, with ties."""
        is_in_tail = self._statistics >= _lower_by_tie_tolerance(threshold)
        toy_counts = tuple(int(np.count_nonzero(is_in_tail[rows])) for rows in self._slices)
        null = alternative = 1.0
        if not is_in_tail.all():
            null = float(self._null_weights @ is_in_tail)
            alternative = float(self._alternative_weights @ is_in_tail)
        if min(null, alternative) < _MIN_PROBABILITY:
            return self._count_alternative_tail(toy_counts)

        values = np.array([null, alternative, null / alternative])
        errors = values * np.sqrt(self._compute_relative_variances(is_in_tail, null, alternative))
        estimates = map(MonteCarloEstimate, values.tolist(), errors.tolist(), strict=True)
        null_estimate, alternative_estimate, ratio_estimate = estimates
        is_reweighted = self._is_reweighted(toy_counts)
        return TailProbabilities(
            null=null_estimate,
            alternative=alternative_estimate,
            ratio=ratio_estimate,
            is_reweighted=is_reweighted,
            is_empty=is_reweighted and not self._can_reweight(is_in_tail, toy_counts),
            toy_counts=toy_counts,
        )

    def estimate_expected_tails(self, quantile: float) -> TailProbabilities:
        """Return the tails whose ratio is a quantile of the ratios under the alternative."""
        quantile_error = math.sqrt(quantile * (1 - quantile) / self._sizes[-1])
        probe_offset = _PROBE_SIGMA_COUNT * quantile_error
        quantiles = quantile + np.array([0, -probe_offset, probe_offset])
        indices = (_QUANTILE_COUNT * quantiles).astype(np.intp)
        thresholds = self._quantile_thresholds.take(indices, mode="clip").tolist()
        central, *probes = map(self.estimate_tails, thresholds)
        return replace(
            central,
            null=_add_quantile_error(central.null, [probe.null for probe in probes]),
            alternative=_add_quantile_error(
                central.alternative, [probe.alternative for probe in probes]
            ),
            ratio=_add_quantile_error(central.ratio, [probe.ratio for probe in probes]),
            is_empty=math.isnan(central.ratio.value),
        )

    def _count_alternative_tail(self, toy_counts: tuple[int, ...]) -> TailProbabilities:
        """Return an empty tail, with the alternative probability from counting its own toys."""
        fraction = toy_counts[-1] / self._sizes[-1]
        error = math.sqrt(fraction * (1 - fraction) / self._sizes[-1])
        return TailProbabilities(
            null=UNDEFINED_ESTIMATE,
            alternative=MonteCarloEstimate(fraction, error),
            ratio=UNDEFINED_ESTIMATE,
            is_reweighted=True,
            is_empty=True,
            toy_counts=toy_counts,
        )

    def _compute_relative_variances(
        self, is_in_tail: Mask, null: float, alternative: float
    ) -> Array:
        """Return the relative variances of `null`, `alternative` and `null / alternative`."""
        null_variance = alternative_variance = ratio_variance = 0.0
        for rows in self._iter_chunks():
            null_influences = self._null_weights[rows] * (is_in_tail[rows] / null - 1)
            alternative_influences = self._alternative_weights[rows] * (
                is_in_tail[rows] / alternative - 1
            )
            toy_count = len(null_influences)
            null_variance += toy_count * null_influences.var()
            alternative_variance += toy_count * alternative_influences.var()
            ratio_variance += toy_count * (null_influences - alternative_influences).var()
        if self._is_two_sided:
            # The opposite tail may hold the probability of one toy, although no toy is in it.
            unseen_variance = max(self._sizes[0] * null, _MIN_TAIL_TOY_EQUIVALENT) ** -2
            null_variance += unseen_variance
            ratio_variance += unseen_variance
        return np.array([null_variance, alternative_variance, ratio_variance])

    def _iter_chunks(self) -> Iterator[slice]:
        """Yield slices of toys, each from a single generating distribution."""
        for rows in self._slices:
            for start in range(rows.start, rows.stop, _CHUNK_TOY_COUNT):
                yield slice(start, min(start + _CHUNK_TOY_COUNT, rows.stop))

    def _is_reweighted(self, toy_counts: tuple[int, ...]) -> bool:
        if self._has_deficit_toys:
            max_count = self._sizes[1] - MIN_TAIL_TOY_COUNT
            if MIN_TAIL_TOY_COUNT <= toy_counts[1] <= max_count:
                return False
        return toy_counts[0] == 0 or toy_counts[-1] == 0

    def _can_reweight(self, is_in_tail: Mask, toy_counts: tuple[int, ...]) -> bool:
        """Return whether the hypothesis with toys in the tail has enough on both of its sides."""
        if self._is_two_sided:
            return False
        if toy_counts[0] == 0:
            weights = self._null_weights[is_in_tail]
            outside_count = self._sizes[-1] - toy_counts[-1]
        else:
            weights = self._alternative_weights[is_in_tail]
            outside_count = self._sizes[0] - toy_counts[0]
        weights /= weights.max()
        effective_count = weights.sum() ** 2 / (weights @ weights)
        return bool(min(effective_count, outside_count) >= MIN_TAIL_TOY_COUNT)

    @cached_property
    def _quantile_thresholds(self) -> Array:
        """Evenly spaced quantiles of the statistic under the alternative, by increasing ratio.

        The order is by decreasing statistic, unless the nuisance parameters of the two hypotheses
        differ greatly.
        """
        descending_order = np.argsort(self._statistics)[::-1]
        # One buffer holds the tail probabilities of each hypothesis in turn, to save memory.
        tails = self._alternative_weights[descending_order]
        np.cumsum(tails, out=tails)
        quantiles = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
        toy_indices = descending_order.take(np.searchsorted(tails, quantiles), mode="clip")
        thresholds = self._statistics[toy_indices]
        below_counts = np.searchsorted(
            self._statistics, _lower_by_tie_tolerance(thresholds), sorter=descending_order[::-1]
        )
        last_tail_positions = len(tails) - 1 - below_counts
        alternative_tails = tails[last_tail_positions]

        self._null_weights.take(descending_order, out=tails, mode="clip")
        np.cumsum(tails, out=tails)
        ratios = tails[last_tail_positions] / alternative_tails
        ordered_thresholds: Array = thresholds[np.argsort(ratios, kind="stable")]
        return ordered_thresholds


def _lower_by_tie_tolerance(threshold: Array | float) -> Array:
    tolerance = np.minimum(_TIE_TOLERANCE, _MAX_RELATIVE_TIE_TOLERANCE * threshold)
    lowered: Array = threshold - tolerance
    return lowered


def _add_quantile_error(
    central: MonteCarloEstimate, probes: Sequence[MonteCarloEstimate]
) -> MonteCarloEstimate:
    log_shifts = [
        abs(math.log(probe.value / central.value))
        for probe in probes
        if probe.value > 0 and central.value > 0
    ]
    quantile_error = central.value * max(log_shifts, default=0.0) / _PROBE_SIGMA_COUNT
    return MonteCarloEstimate(central.value, math.hypot(central.error, quantile_error))
