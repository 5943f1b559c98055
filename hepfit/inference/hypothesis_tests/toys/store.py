"""The fitted toys of one hypothesis test."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hepfit.errors import FitError
from hepfit.inference.hypothesis_tests.calculator import ToyCounts
from hepfit.inference.hypothesis_tests.definitions import HypothesisTest
from hepfit.inference.hypothesis_tests.toys.crossing_search import PValueCurve
from hepfit.inference.hypothesis_tests.toys.fitting import EnsembleKey, ToyStatistics
from hepfit.inference.hypothesis_tests.toys.tail_estimator import (
    UNDEFINED_ESTIMATE,
    TailEstimator,
    TailProbabilities,
)
from hepfit.results.warnings import ResultWarning

_MAX_FAILED_FRACTION = 0.05  # excluding a larger fraction of the toys would bias the result
_INFEASIBLE_TAILS = TailProbabilities(
    null=UNDEFINED_ESTIMATE,
    alternative=UNDEFINED_ESTIMATE,
    ratio=UNDEFINED_ESTIMATE,
    is_reweighted=False,
    is_empty=True,
    toy_counts=(0, 0),
)


@dataclass(frozen=True)
class TheoryPoint:
    """One setting of the theory parameters. Only a worst-case treatment has several.

    Attributes:
        parameter_values: The theory parameters by name, or None without a worst-case treatment.
        best_fit: The best fit of the POI; None in a blind test.
        curves: The p-value curve of each crossing. A blind test has no curve for the observed
            limit.
        warnings: The warnings of the fits to the data.
    """

    parameter_values: Mapping[str, float] | None
    best_fit: float | None
    curves: Sequence[PValueCurve]
    warnings: tuple[ResultWarning, ...]


@dataclass(frozen=True, eq=False)
class ToyBlock:
    """A fitted block of toys.

    Attributes:
        key: The ensemble.
        observed_statistic: The statistic of the real data; None in a blind test.
        seed: The seed of the run.
        first_index: The index of the first toy within the ensemble.
        toys: The test statistics and the log-likelihood ratios of the toys.
    """

    key: EnsembleKey
    observed_statistic: float | None
    seed: int
    first_index: int
    toys: ToyStatistics


@dataclass
class ToyEnsemble:
    """The blocks of one `EnsembleKey`. They have no toys if the tested value is infeasible."""

    blocks: dict[tuple[int, int], ToyBlock] = field(default_factory=dict)  # by seed and first index
    cached_tails: list[TailProbabilities] | None = None

    @property
    def toy_count(self) -> int:
        """The number of toys of each hypothesis."""
        return sum(block.toys.toy_count for block in self.blocks.values())


@dataclass
class ToyStore:
    """The toys and settings that determine the result of a test, so that no model is needed.

    Attributes:
        test: The settings of the test.
        poi_name: The name of the POI.
        theory: The treatment of theory uncertainties, in words.
        workspace_digest: The digest that identifies the workspace.
        theory_points: The settings of the theory parameters at which toys are drawn.
        ensembles: The toys so far.
    """

    test: HypothesisTest
    poi_name: str
    theory: str | None
    workspace_digest: str
    theory_points: Sequence[TheoryPoint]
    ensembles: dict[EnsembleKey, ToyEnsemble] = field(default_factory=dict)

    @property
    def is_blind(self) -> bool:
        """Whether the test has no observed result."""
        return self.theory_points[0].best_fit is None

    def iter_blocks(self) -> Iterator[ToyBlock]:
        """Yield the blocks of all ensembles."""
        for ensemble in self.ensembles.values():
            yield from ensemble.blocks.values()

    def add_block(self, block: ToyBlock) -> None:
        """Add a block. It replaces a shorter block with the same `seed` and `first_index`."""
        ensemble = self.ensembles.setdefault(block.key, ToyEnsemble())
        previous = ensemble.blocks.get((block.seed, block.first_index))
        if previous is None or block.toys.toy_count >= previous.toys.toy_count:
            ensemble.blocks[block.seed, block.first_index] = block
            ensemble.cached_tails = None

    def get_toy_count(self, key: EnsembleKey) -> int:
        """Return the number of toys of each hypothesis in an ensemble, or 0 for a new one."""
        return self.ensembles[key].toy_count if key in self.ensembles else 0

    def count_toys(self) -> ToyCounts:
        """Return the totals of all ensembles and hypotheses."""
        blocks = list(self.iter_blocks())
        return ToyCounts(
            total=sum(block.toys.statistics.size for block in blocks),
            retried=sum(block.toys.retried_count for block in blocks),
            failed=sum(int(np.isnan(block.toys.statistics).sum()) for block in blocks),
            seeds=tuple(sorted({block.seed for block in blocks})),
        )

    def estimate_tails(self, key: EnsembleKey) -> list[TailProbabilities]:
        """Return the observed tails unless the test is blind, then the expected tails."""
        ensemble = self.ensembles[key]
        if not ensemble.toy_count:
            observed_count = 0 if self.is_blind else 1
            return [_INFEASIBLE_TAILS] * (observed_count + len(self.test.expected_quantiles))
        if ensemble.cached_tails is None:
            blocks = [block for _, block in sorted(ensemble.blocks.items())]
            self._require_converged_toys(key, blocks)
            estimator = TailEstimator(
                [block.toys for block in blocks], is_two_sided=self.test.has_two_sided_tail
            )
            observed = blocks[0].observed_statistic
            tails = [] if observed is None else [estimator.estimate_tails(observed)]
            tails += map(estimator.estimate_expected_tails, self.test.expected_quantiles)
            ensemble.cached_tails = tails
        return ensemble.cached_tails

    def _require_converged_toys(self, key: EnsembleKey, blocks: Sequence[ToyBlock]) -> None:
        failed_counts = sum(np.isnan(block.toys.statistics).sum(axis=1) for block in blocks)
        failed_fraction = np.max(failed_counts) / self.get_toy_count(key)
        if failed_fraction > _MAX_FAILED_FRACTION:
            raise FitError(
                f"the fits of {failed_fraction:.0%} of the toys at {self.poi_name} = "
                f"{key.poi_value:g} failed, and more than {_MAX_FAILED_FRACTION:.0%} would bias "
                "the result; check for unconstrained parameters, and bound them"
            )
