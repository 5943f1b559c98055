"""The options that select a treatment of theory uncertainties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

import hepfit
from hepfit.cli.definition import OptionGroup
from hepfit.cli.paths import reads_standard_input
from hepfit.errors import InputError

if TYPE_CHECKING:
    from hepfit.inference.fitting.treatment import Treatment
    from hepfit.workspace.analysis import TheorySettings


@dataclass(frozen=True)
class TreatmentRequest:
    """The settings of one value of --theory; `is_overlay` if there are several values."""

    settings: TheorySettings
    is_overlay: bool = False

    def create_treatment(self, analysis_settings: TheorySettings) -> Treatment | None:
        """Merge the options over the settings of the analysis file; None if no option is set."""
        from hepfit.workspace.analysis import TheorySettings  # not needed for --help

        if self.settings == TheorySettings():
            return None
        settings = analysis_settings.merge_overrides(self.settings)
        if settings.treatment is None:
            raise InputError("--theory-parameter and --half-width require --theory")
        return hepfit.theory.create_treatment(
            settings.treatment, settings.parameters, settings.half_width
        )


@dataclass(frozen=True, kw_only=True)
class TheoryOptions:
    """The treatments of theory uncertainties, and the parameters that they apply to."""

    treatment_names: Sequence[str] = ()
    theory_patterns: Sequence[str] = ()
    half_width: float | None = None

    def list_requests(self) -> list[TreatmentRequest]:
        """Return one request for each treatment, or a single request if --theory is not given."""
        from hepfit.validation import require_unique_names
        from hepfit.workspace.analysis import TREATMENTS_WITHOUT_RANGE, TheorySettings

        require_unique_names(self.treatment_names, "--theory", "treatment")
        is_overlay = len(self.treatment_names) > 1
        if is_overlay and reads_standard_input():
            raise InputError(
                "several values of --theory read the input several times, so it must be a file"
            )
        names: Sequence[str | None] = [name.lower() for name in self.treatment_names] or [None]
        # In an overlay, the half-width applies only to the treatments that have a range.
        ranged_names = set(names) - {*TREATMENTS_WITHOUT_RANGE, "published"} or set(names)
        requests = []
        for name in names:
            settings = TheorySettings(
                treatment=name,
                parameters=tuple(self.theory_patterns) or None,
                half_width=self.half_width if name in ranged_names else None,
            )
            requests.append(TreatmentRequest(settings, is_overlay))
        return requests

    def get_single_request(self) -> TreatmentRequest:
        """Return the request of a command that cannot overlay treatments."""
        if len(self.treatment_names) > 1:
            raise InputError(
                "only a scan of the likelihood takes several --theory values, "
                f"got {', '.join(self.treatment_names)}"
            )
        (request,) = self.list_requests()
        return request


HALF_WIDTH = click.Option(
    ["--half-width"],
    type=float,
    help="Set the half-width of a flat prior or of a bias range, in standard deviations. The "
    "default is sqrt(3) for a flat prior and 1 for a bias.",
)

THEORY = OptionGroup(
    "theory",
    TheoryOptions,
    [
        click.Option(
            ["--theory", "treatment_names"],
            metavar="TREATMENT",
            multiple=True,
            help="Treat theory uncertainties by none, profile, profile-flat, marginal, "
            "marginal-flat, extremal, extremal-bayes, envelope, envelope-bayes or worst-case, or "
            "for Higgs data also by published. The default is the treatment in the analysis file, "
            "or else profile. Repeat the option to overlay treatments in a scan.",
        ),
        click.Option(
            ["--theory-parameter", "theory_patterns"],
            metavar="NAME",
            multiple=True,
            help="Apply the treatment to these parameters; * matches any text. The option is "
            "repeatable. The default is theory*.",
        ),
        HALF_WIDTH,
    ],
)
