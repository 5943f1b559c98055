"""The settings of toys."""

from dataclasses import dataclass

from hepfit.validation import validate_integer, validate_probability, validate_seed

DEFAULT_TOY_COUNT = 2000
MAX_TOY_COUNT = 10_000_000
_MIN_TOY_COUNT = 10
_DEFAULT_PRECISION = 0.01
_DEFAULT_MAX_SEARCH_TOY_COUNT = 50_000  # reaches the default precision for a 95% limit


@dataclass(frozen=True)
class Toys:
    """The settings of pseudo-experiments (toys), which replace the asymptotic formulae.

    Args:
        count: The number of toys of each hypothesis, from 10 to 10 million. By default, 2,000.
            For a limit or an interval it is the maximum at one value, by default 50,000; without
            a `precision`, the values beside each crossing get `count` toys.
        seed: The random seed, by default 0. The same seed gives the same result, wherever the
            toys run.
        precision: The relative Monte Carlo error at which a limit or an interval stops. If
            neither `precision` nor `count` is given, it is 0.01.

    Raises:
        InputError: An argument is out of range.
    """

    count: int | None = None
    seed: int = 0
    precision: float | None = None

    def __post_init__(self) -> None:
        if self.count is not None:
            validate_integer(
                self.count, "the number of toys (`count`)", _MIN_TOY_COUNT, MAX_TOY_COUNT
            )
        validate_seed(self.seed)
        if self.precision is not None:
            validate_probability(self.precision, "`precision`", _DEFAULT_PRECISION)


def normalize_toy_options(toys: Toys | int | None) -> Toys | None:
    """Convert a number of toys to `Toys`."""
    return toys if toys is None or isinstance(toys, Toys) else Toys(toys)


@dataclass(frozen=True)
class ToyPlan:
    """The user's settings, and what an automatic selection of toys adds to them.

    Attributes:
        toys: The number of toys, their seed and the requested precision.
        max_band_toy_count: The maximum number of toys at one value for the expected limits. The
            main limit, which is the median in a blind test, is exempt.
        has_deficit: Whether to add toys for an observed tail that both hypotheses rarely reach.
        discovery_signal: The POI of the signal toys for an observed significance. None uses the
            expected signal.
        reuses_search_values: Whether a default CLs curve has the values of the limit search.
        has_cheap_toys: Whether each value of a default CLs curve gets the toys of a full test.
    """

    toys: Toys
    max_band_toy_count: int | None = None
    has_deficit: bool = False
    discovery_signal: float | None = None
    reuses_search_values: bool = True
    has_cheap_toys: bool = False

    @property
    def test_toy_count(self) -> int:
        """The number of toys of each hypothesis for a test of one value."""
        return DEFAULT_TOY_COUNT if self.toys.count is None else int(self.toys.count)

    @property
    def max_search_toy_count(self) -> int:
        """The maximum number of toys at one value of a search."""
        return _DEFAULT_MAX_SEARCH_TOY_COUNT if self.toys.count is None else int(self.toys.count)

    @property
    def precision(self) -> float:
        """The relative error at which a search stops; 0 if only the count limits it."""
        if self.toys.precision is not None:
            return self.toys.precision
        return _DEFAULT_PRECISION if self.toys.count is None else 0.0
