"""The names and origins of the bundled sets of signal strengths."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class DatasetMetadata:
    """The origin of a bundled data set.

    Attributes:
        publication: Where the measurements are published.
        compilation: The compilation from which the numbers were taken.
        includes_theory: Whether the uncertainties include those of the SM prediction.
        sqrt_s: The energy in TeV of the rows that state no energy.
        event_samples: Labels of the analyzed events. Sets with a common label cannot be combined.
    """

    publication: str
    compilation: str
    includes_theory: bool
    sqrt_s: float
    event_samples: tuple[str, ...]


BUNDLED_DATASETS = {
    "run1-categories": DatasetMetadata(
        publication="ATLAS, CMS, CDF and D0; see each row",
        compilation="HiggsSignals 2.2.3",
        includes_theory=True,
        sqrt_s=8.0,
        event_samples=("Run 1", "Run 1 rare"),
    ),
    "lhc-run1": DatasetMetadata(
        publication="ATLAS and CMS, arXiv:1606.02266, Table 8",
        compilation="flavio",
        includes_theory=False,
        sqrt_s=8.0,
        event_samples=("Run 1",),
    ),
    "run1-rare": DatasetMetadata(
        publication="ATLAS, arXiv:1507.04548; ATLAS and CMS, arXiv:1606.02266",
        compilation="flavio",
        includes_theory=True,
        sqrt_s=8.0,
        event_samples=("Run 1 rare",),
    ),
    "atlas-80fb": DatasetMetadata(
        publication="ATLAS, conference note for arXiv:1909.02845",
        compilation="flavio",
        includes_theory=False,
        sqrt_s=13.0,
        event_samples=("ATLAS Run 2",),
    ),
    "cms-2016": DatasetMetadata(
        publication="CMS, arXiv:1809.10733, Table 3",
        compilation="flavio",
        includes_theory=True,
        sqrt_s=13.0,
        event_samples=("CMS Run 2",),
    ),
    "atlas-run2": DatasetMetadata(
        publication="ATLAS, arXiv:2207.00092, Fig. 3",
        compilation="Lilith and HEPData",
        includes_theory=False,
        sqrt_s=13.0,
        event_samples=("ATLAS Run 2",),
    ),
    "cms-run2": DatasetMetadata(
        publication="CMS, arXiv:2207.00043, Fig. B.6",
        compilation="Lilith",
        includes_theory=True,
        sqrt_s=13.0,
        event_samples=("CMS Run 2",),
    ),
}
