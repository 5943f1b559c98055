"""The command under `hepfit higgs` for effective operators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click

import hepfit
from hepfit.cli.definition import OptionGroup, define_command
from hepfit.cli.messages import reject_options
from hepfit.cli.options.higgs import HIGGS_DATA, HiggsDataOptions
from hepfit.cli.options.output import OUTPUT_WITH_PLOT, OutputOptions
from hepfit.cli.options.parsing import build_assignment_option
from hepfit.cli.options.toys import SEED
from hepfit.cli.paths import INPUT_FILE

# The names of the coefficients are the same at every energy.
_COEFFICIENT_NAMES_SQRT_S = 13.0


@dataclass(frozen=True, kw_only=True)
class RegressionOptions:
    """The coefficients of a fit of effective operators, and their penalties."""

    penalty: float | None
    penalty_matrix_path: str | None
    lasso_penalty: float
    response_path: str | None
    coefficient_patterns: Sequence[str]
    constraints: Sequence[str]
    injected_strengths: Mapping[str, Any]
    has_cross_validation: bool
    seed: int
    treatment_name: str | None

    def read_ridge_penalty(self) -> Any:
        """Return the strength of the ridge penalty, or its matrix."""
        if not self.penalty_matrix_path:
            return self.penalty
        # These modules are not needed for --help.
        from hepfit.higgs.eft.matrix_tables import read_penalty
        from hepfit.higgs.eft.operators import build_warsaw_response, read_response

        reject_options("--penalty", reason="cannot be used with --penalty-matrix")
        if self.response_path:
            response = read_response(self.response_path)
        else:
            response = build_warsaw_response(_COEFFICIENT_NAMES_SQRT_S)
        return read_penalty(self.penalty_matrix_path, response.coefficients)


_REGRESSION = OptionGroup(
    "regression",
    RegressionOptions,
    [
        click.Option(
            ["--penalty", "--kappa", "penalty"],
            type=float,
            help="Set the strength of the ridge penalty. The default is 1, or 0 with --lasso.",
        ),
        click.Option(
            ["--penalty-matrix", "penalty_matrix_path"],
            type=INPUT_FILE,
            help="Read the ridge penalty as a matrix from this CSV file, instead of --penalty.",
        ),
        click.Option(
            ["--lasso", "lasso_penalty"],
            default=0.0,
            show_default=True,
            help="Set the strength of the penalty on the sum of the absolute coefficients.",
        ),
        click.Option(
            ["--response", "response_path"],
            type=INPUT_FILE,
            help="Read the response matrix from this CSV file. The default is the Warsaw basis.",
        ),
        click.Option(
            ["--coefficient", "coefficient_patterns"],
            metavar="NAME",
            multiple=True,
            help="Fit only this coefficient; * matches any text. The option is repeatable.",
        ),
        click.Option(
            ["--constraint", "constraints"],
            metavar="SUM",
            multiple=True,
            help='Constrain this linear combination to 0, as in "phiW + 2*phiB". The option is '
            "repeatable.",
        ),
        build_assignment_option(
            ["--inject", "injected_strengths"],
            metavar="NAME=MU",
            help_text="Replace the measured strength of a production mode, a decay or a row by MU. "
            "The option is repeatable.",
        ),
        click.Option(
            ["--cross-validate", "has_cross_validation"],
            is_flag=True,
            help="Score a range of penalty strengths by cross-validation.",
        ),
        SEED,
        click.Option(
            ["--theory", "treatment_name"],
            type=click.Choice(["profile", "none", "published"]),
            help="Select the treatment of theory uncertainties. The default is profile.",
        ),
    ],
)


@define_command(
    "smeft",
    HIGGS_DATA,
    _REGRESSION,
    click.Option(
        ["--plane", "plane_names"],
        type=(str, str),
        metavar="X Y",
        help="Compute the region of two coefficients, or of two directions such as W1 and W2.",
    ),
    click.Option(
        ["--sliced", "is_sliced"],
        is_flag=True,
        help="Fix the coefficients outside --plane at their best fit. By default they are "
        "marginalized.",
    ),
    OUTPUT_WITH_PLOT,
)
def run_smeft(
    data: HiggsDataOptions,
    regression: RegressionOptions,
    plane_names: tuple[str, str] | None,
    is_sliced: bool,
    output: OutputOptions,
) -> None:
    """Fit effective operators with a ridge or lasso penalty.

    The coefficients are C v^2 / Lambda^2.
    """
    _reject_unused_options(regression, has_plane=plane_names is not None)
    penalty = regression.read_ridge_penalty()
    result = hepfit.higgs.smeft(
        data.read_datasets(),
        penalty,
        lasso=regression.lasso_penalty,
        response=regression.response_path,
        coefficients=regression.coefficient_patterns,
        constraints=regression.constraints,
        inject=regression.injected_strengths,
        cross_validate=regression.has_cross_validation,
        theory=regression.treatment_name,
        seed=regression.seed,
    )
    cross_validation = result.cross_validation
    if plane_names is not None:
        region = result.region(*plane_names, sliced=is_sliced)
        output.write_result(region, plot=lambda: hepfit.plot.contours(region))
    elif cross_validation is not None:
        output.write_result(result, plot=lambda: hepfit.plot.validation(cross_validation))
    else:
        output.write_result(result, plot=lambda: hepfit.plot.draw_spectrum(result.fit))


def _reject_unused_options(regression: RegressionOptions, *, has_plane: bool) -> None:
    if has_plane:
        reject_options("--cross-validate", reason="cannot be used with --plane")
    else:
        reject_options("--sliced", reason="requires --plane")
    if regression.has_cross_validation:
        return
    reject_options("--seed", reason="requires --cross-validate")
    if regression.lasso_penalty:
        reject_options("--plot", reason="cannot be used with --lasso, which gives no uncertainties")


COMMANDS = (run_smeft,)
