"""Regularized fits of effective operators to Higgs signal strengths (Murphy, arXiv:1710.02008)."""

import difflib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from hepfit.errors import InputError
from hepfit.files import FilePath
from hepfit.formats.csv_tables import normalize_name
from hepfit.formatting import format_name_list, format_unknown_name_error
from hepfit.higgs.eft.operators import (
    PAIR_PRODUCTION,
    OperatorResponse,
    build_warsaw_response,
    read_response,
)
from hepfit.higgs.eft.predictions import (
    collect_linearity_warnings,
    compute_predictions,
    rank_future_measurements,
)
from hepfit.higgs.eft.result import SmeftFit
from hepfit.higgs.measurements.datasets import (
    DataSet,
    DatasetProvenance,
    DatasetSources,
    SignalStrength,
    collect_dataset_warnings,
    format_row_names,
    get_max_energy,
    read_datasets,
)
from hepfit.higgs.measurements.theory_uncertainties import build_published_arrays
from hepfit.higgs.measurements.workspaces import gaussian_table
from hepfit.higgs.standard_model.processes import DECAYS, PRODUCTIONS
from hepfit.inference.fitting.treatment import TreatmentLike
from hepfit.numerics.arrays import Array
from hepfit.numerics.cross_validation import CrossValidation
from hepfit.numerics.regression import Regression
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.theory.profile import Nominal, Profile
from hepfit.validation import (
    select_matching_names,
    validate_choice,
    validate_float,
    validate_mapping,
    validate_name_patterns,
    validate_strings,
)
from hepfit.workspace.expressions import parse_linear_terms

# The minimum difflib similarity at which an unknown row name counts as a misspelling.
_MIN_TYPO_SIMILARITY = 0.8
# An injection by production mode or decay replaces each row in which that mode or decay has more
# than this fraction of the signal.
_MIN_INJECTED_FRACTION = 0.5


def smeft(
    data: DatasetSources,
    penalty: ArrayLike | None = None,
    *,
    lasso: float = 0.0,
    response: FilePath | None = None,
    coefficients: str | Sequence[str] = (),
    constraints: str | Sequence[str] = (),
    inject: Mapping[str, float] | None = None,
    cross_validate: bool = False,
    theory: TreatmentLike | None = None,
    seed: int = 0,
) -> SmeftFit:
    """Fit the coefficients of effective operators to signal strengths, at linear order.

    Args:
        data: The name of a bundled set, the path of a CSV table, a `read_table` result, or a list
            of these to combine.
        penalty: The ridge penalty: a number, one number for each coefficient, or a matrix. The
            default is 1, or 0 with `lasso`.
        lasso: The weight of the sum of the coefficients' magnitudes, by default 0. With `penalty`
            it gives an elastic net.
        response: A CSV table of the rates' response. The default is the Warsaw basis.
        coefficients: Names or patterns of the coefficients to fit, in which * matches any text.
            The default is all.
        constraints: Linear combinations that must be 0, such as "phiW + 2 * phiB".
        inject: Signal strengths that replace the measured values, by production mode, by decay or
            by a pattern of the rows' names.
        cross_validate: Also score multiples of the penalties on held-out measurements. The default
            is False.
        theory: "profile" or `Profile()`, "none" or `Nominal()`, or "published". The default is
            "profile", or "published" if a table does not state whether it includes theory
            uncertainties.
        seed: Random seed of the cross-validation.

    Returns:
        The coefficients, their eigenvectors, and the predictions that follow from them.

    Raises:
        InputError: A table or an argument is invalid, or a blind direction has no penalty.
    """
    datasets = read_datasets(data)
    rows = _index_rows(datasets)
    sqrt_s = get_max_energy(datasets)
    custom_response = None if response is None else read_response(response)
    operator_response = (
        build_warsaw_response(sqrt_s) if custom_response is None else custom_response
    )
    covariance, theory_description = _build_covariance(datasets, theory)
    slopes = [_compute_row_slopes(row, custom_response) for row in rows.values()]
    strengths = _inject_strengths(rows, {} if inject is None else inject)
    problem = Regression.from_arrays(
        operator_response.coefficients, slopes, strengths - 1, covariance
    )
    problem = _restrict_problem(problem, coefficients, constraints)

    if penalty is None:
        penalty = 0.0 if lasso else 1.0
    ridge_penalty = np.asarray(penalty, dtype=float)
    fit = problem.fit(ridge_penalty, lasso)

    warnings = collect_dataset_warnings(datasets)
    if custom_response is not None:
        warnings += _collect_unused_row_warnings(custom_response, rows)
    if inject:
        injections = format_name_list(f"{name} = {value:g}" for name, value in inject.items())
        message = f"simulated: {injections} injected"
        warnings.append(ResultWarning(WarningCode.INJECTED_SIGNAL, message, inject))
    warnings += collect_linearity_warnings(fit, operator_response)
    return SmeftFit(
        fit=fit,
        penalty=None if ridge_penalty.ndim else float(ridge_penalty),
        lasso=lasso,
        predictions=compute_predictions(
            fit, operator_response, sqrt_s, is_warsaw_basis=custom_response is None
        ),
        future=rank_future_measurements(fit, operator_response, sqrt_s),
        cross_validation=(
            _score_penalties(problem, ridge_penalty, lasso, seed) if cross_validate else None
        ),
        warnings=tuple(warnings),
        source=DatasetProvenance(datasets),
        theory=theory_description,
    )


def _index_rows(datasets: Sequence[DataSet]) -> dict[str, SignalStrength]:
    rows: dict[str, SignalStrength] = {}
    for dataset, names in zip(datasets, format_row_names(datasets), strict=True):
        rows.update(zip(names, dataset.rows, strict=True))
    return rows


def _compute_row_slopes(row: SignalStrength, custom_response: OperatorResponse | None) -> Array:
    if custom_response is None:
        return build_warsaw_response(row.sqrt_s).compute_strength_slopes(
            row.composition, row.sqrt_s
        )
    if custom_response.has_row(row.name):
        return custom_response.get_slopes(row.name)
    return custom_response.compute_strength_slopes(row.composition, row.sqrt_s)


def _build_covariance(
    datasets: Sequence[DataSet], theory: TreatmentLike | None
) -> tuple[Array, str]:
    """Return the covariance of all rows, and a description of its theory uncertainties."""
    name = _resolve_treatment_name(datasets, theory)
    if name == "published":
        blocks = [build_published_arrays(dataset).covariance for dataset in datasets]
        return block_diag(*blocks), "as published"
    table = gaussian_table(datasets)
    covariance = np.asarray(table.covariance, dtype=float)
    if name == "none":
        return covariance, "left out"
    loadings = np.asarray(table.loadings, dtype=float)
    return covariance + loadings @ loadings.T, "Gaussian, with their sizes at the SM"


def _resolve_treatment_name(datasets: Sequence[DataSet], theory: TreatmentLike | None) -> str:
    if theory is None:
        return "profile" if all(dataset.has_theory_flags for dataset in datasets) else "published"
    if isinstance(theory, str):
        return validate_choice(
            theory, "treatment for a linear fit", ["profile", "none", "published"], "`theory`"
        )
    if theory in (Profile(), Profile(prior="normal")):
        return "profile"
    if theory == Nominal():
        return "none"
    raise InputError(
        f"expected `theory` to be Profile() or Nominal() in a linear fit, got {theory!r}"
    )


def _inject_strengths(rows: Mapping[str, SignalStrength], inject: Mapping[str, float]) -> Array:
    """Return the signal strength of each row: the value from `inject`, or else the measurement."""
    strengths = {name: row.mu for name, row in rows.items()}
    for pattern, value in validate_mapping(inject, "`inject`", optional_keys=None).items():
        if pattern in (*PRODUCTIONS, *DECAYS):
            names = [name for name, row in rows.items() if _is_dominated_by(row, pattern)]
        else:
            names = select_matching_names([pattern], rows)
        if not names:
            raise InputError(f"`inject`: {format_unknown_name_error('measurement', pattern, rows)}")
        strengths |= dict.fromkeys(names, validate_float(value, f"`inject`, {pattern}"))
    return np.array(list(strengths.values()))


def _is_dominated_by(row: SignalStrength, mode: str) -> bool:
    fractions = [fraction for process, fraction in row.composition.items() if mode in process]
    return sum(fractions) > _MIN_INJECTED_FRACTION


def _restrict_problem(
    problem: Regression, coefficients: str | Sequence[str], constraints: str | Sequence[str]
) -> Regression:
    if patterns := validate_strings(coefficients, "`coefficients`"):
        names = validate_name_patterns(patterns, problem.names, "coefficient")
        problem = problem.with_coefficients(names)
    expressions = validate_strings(constraints, "`constraints`")
    return problem.with_constraints(
        [parse_linear_terms(expression, "constraint") for expression in expressions]
    )


def _score_penalties(
    problem: Regression, ridge_penalty: Array, lasso: float, seed: int
) -> CrossValidation:
    """Cross-validate the strength of the lasso, of a scalar ridge, or of a penalty matrix."""
    if lasso:
        return problem.cross_validate(penalty=ridge_penalty / lasso, lasso=1.0, seed=seed)
    return problem.cross_validate(penalty=ridge_penalty if ridge_penalty.ndim else 1.0, seed=seed)


def _collect_unused_row_warnings(
    response: OperatorResponse, rows: Mapping[str, SignalStrength]
) -> list[ResultWarning]:
    valid_names = [*PRODUCTIONS, *DECAYS, PAIR_PRODUCTION, *(row.name for row in rows.values())]
    valid_keys = {normalize_name(name) for name in valid_names}
    unused_keys = [key for key in response.slopes if key not in valid_keys]
    if not unused_keys:
        return []
    # A measurement or rate whose row is misspelled would silently take a more general row.
    missing_keys = sorted(valid_keys - response.slopes.keys())
    for key in unused_keys:
        if similar_keys := difflib.get_close_matches(key, missing_keys, 1, _MIN_TYPO_SIMILARITY):
            raise InputError(
                f"{response.name}: the row {key} matches no rate or measurement, and "
                f"{similar_keys[0]} has no row; rename or remove it"
            )
    message = (
        f"the rows {format_name_list(unused_keys)} of {response.name} match no rate or measurement"
    )
    return [ResultWarning(WarningCode.UNUSED_ROW, message, unused_keys)]
