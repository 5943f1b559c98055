"""All options that define the model of a command, combined into one object."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

import click

import hepfit
from hepfit.cli.definition import OptionGroup
from hepfit.cli.messages import reject_options
from hepfit.cli.options.analysis import (
    ANALYSIS,
    ANALYSIS_WITH_MASKS,
    PARAMETERS,
    AnalysisOptions,
    ParameterOptions,
)
from hepfit.cli.options.minimizer import MINIMIZER, FitArguments, FitOptions
from hepfit.cli.options.theory import THEORY, TheoryOptions, TreatmentRequest
from hepfit.cli.options.workspace import WORKSPACE

type AsimovName = Literal["postfit", "prefit"]


class ModelSource(Protocol):
    """The options that name a command's input: a workspace, or Higgs data."""

    def load_model(self, analysis: AnalysisOptions, request: TreatmentRequest) -> hepfit.Model:
        """Load the input with these analysis settings and this treatment."""
        ...


@dataclass(frozen=True, kw_only=True)
class AsimovOptions:
    """The Asimov data that replace the observations if `expected_poi` is set."""

    expected_poi: float | None = None
    asimov_type: AsimovName = "postfit"


@dataclass(frozen=True, kw_only=True)
class ModelOptions[Source: ModelSource]:
    """The input of a command, with all changes that the options make to it."""

    source: Source
    analysis: AnalysisOptions
    parameters: ParameterOptions = field(default_factory=ParameterOptions)
    theory: TheoryOptions = field(default_factory=TheoryOptions)
    minimizer: FitOptions = field(default_factory=FitOptions)
    asimov: AsimovOptions = field(default_factory=AsimovOptions)

    @property
    def fit_arguments(self) -> FitArguments:
        """The keyword arguments that select the minimizer."""
        return self.minimizer.to_arguments()

    def load_model(self) -> hepfit.Model:
        """Load the model, with at most one treatment of theory uncertainties."""
        return self._load_requested_model(self.theory.get_single_request())

    def load_models(self) -> dict[str, hepfit.Model]:
        """Load one model for each value of --theory, by that value, or by "" if there is none."""
        models = [self._load_requested_model(request) for request in self.theory.list_requests()]
        return dict(zip(self.theory.treatment_names or [""], models, strict=True))

    def reject_unused_poi(self, reason: str) -> None:
        """Reject --poi without --expected-poi, for a result where it only affects Asimov data."""
        if self.asimov.expected_poi is None:
            reject_options("--poi", reason=reason)

    def _load_requested_model(self, request: TreatmentRequest) -> hepfit.Model:
        model = self.source.load_model(self.analysis, request)
        model = model.with_parameters(**self.parameters.to_arguments())
        if self.asimov.expected_poi is not None:
            return hepfit.with_asimov_data(
                model,
                self.asimov.expected_poi,
                asimov=self.asimov.asimov_type,
                **self.fit_arguments,
            )
        if self.asimov.asimov_type != "postfit":
            raise click.UsageError("--asimov requires --expected-poi for this result")
        return model


ASIMOV_TYPE = click.Option(
    ["--asimov", "asimov_type"],
    type=click.Choice(["postfit", "prefit"], case_sensitive=False),
    default="postfit",
    show_default=True,
    help="Build expected data from the fitted nuisance parameters (postfit) or from their nominal "
    "values (prefit). Prefit is blind, and gives no observed result.",
)
_ASIMOV = OptionGroup(
    "asimov",
    AsimovOptions,
    [
        click.Option(
            ["--expected-poi"],
            type=float,
            help="Replace the observations by Asimov data with this value of the POI.",
        ),
        ASIMOV_TYPE,
    ],
)

# The groups that modify any source.
MODEL_SETTINGS = (ANALYSIS_WITH_MASKS, PARAMETERS, THEORY, MINIMIZER)

UNFITTED_MODEL = OptionGroup("model_options", ModelOptions, [WORKSPACE, ANALYSIS])
MODEL = OptionGroup("model_options", ModelOptions, [WORKSPACE, *MODEL_SETTINGS])
MODEL_WITH_ASIMOV = OptionGroup("model_options", ModelOptions, [*MODEL.members, _ASIMOV])

type AnyModelOptions = ModelOptions[ModelSource]
