"""Build the parameter table from the defaults, the measurement and the analysis, in that order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hepfit.errors import InputError
from hepfit.likelihood.constraint_types import Constraint, get_constraint_types
from hepfit.likelihood.declarations import Declaration
from hepfit.likelihood.parameters import Parameters
from hepfit.structs import convert_struct
from hepfit.validation import validate_choice
from hepfit.workspace.analysis import Analysis, ConstraintTable, ParameterOverrides
from hepfit.workspace.schema import ParameterSettings, Workspace

_MC_UNCERTAINTY_RANGE = 7.0  # in standard deviations; Combine's range for autoMCStats
_MIN_GAMMA = 1e-10  # pyhf's lower bound


@dataclass(frozen=True, slots=True)
class _Defaults:
    start: float
    lower: float
    upper: float
    constraint: Constraint = Constraint.NONE
    auxdata: float = 0.0
    width_key: str | None = None  # the setting that overrides the constraint's width


_DEFAULTS_BY_TYPE = {
    "formula": _Defaults(1.0, -np.inf, np.inf),
    "histosys": _Defaults(0.0, -5.0, 5.0, Constraint.NORMAL),
    "lumi": _Defaults(1.0, 0.0, np.inf, Constraint.NORMAL, 1.0, "sigmas"),
    "normfactor": _Defaults(1.0, 0.0, np.inf),
    "normsys": _Defaults(0.0, -5.0, 5.0, Constraint.NORMAL),
    "shapefactor": _Defaults(1.0, 0.0, np.inf),
    "shapesys": _Defaults(1.0, _MIN_GAMMA, np.inf, Constraint.POISSON, 1.0, "factors"),
    "staterror": _Defaults(1.0, _MIN_GAMMA, np.inf, Constraint.NORMAL, 1.0, "sigmas"),
}


def build_parameter_table(
    declarations: Mapping[str, Declaration], workspace: Workspace
) -> Parameters:
    """Return the validated parameters of a workspace."""
    # The functions below modify the arrays of this new table in place.
    parameters = _build_default_table(declarations)
    measurement = workspace.measurement
    location = f"measurement {measurement.name}"
    for name, declaration in declarations.items():
        settings = measurement.settings.get(name)
        if declaration.types == ("lumi",):
            _require_lumi_settings(settings, location)
        if settings is not None:
            _require_applicable_settings(settings, declaration, f"{location}, parameter {name}")
            _apply_measurement_settings(parameters, name, settings)
    parameters.require_valid_settings()

    analysis = workspace.analysis
    for label, constraint in analysis.constraints.items():
        _apply_constraint(parameters, label, constraint)
    _apply_mc_uncertainty_bounds(parameters, analysis)
    parameters = _apply_overrides(parameters, analysis.parameters)
    return replace(parameters, inits=parameters.start, nominal_auxdata=parameters.auxdata)


def _build_default_table(declarations: Mapping[str, Declaration]) -> Parameters:
    slices = {}
    all_widths: list[float] = []
    for name, declaration in declarations.items():
        slices[name] = slice(len(all_widths), len(all_widths) + len(declaration.widths))
        all_widths += declaration.widths
    defaults = [_DEFAULTS_BY_TYPE[declaration.types[0]] for declaration in declarations.values()]
    sizes = [len(declaration.widths) for declaration in declarations.values()]
    start = np.repeat([default.start for default in defaults], sizes)
    codes = np.repeat(np.array([default.constraint for default in defaults], dtype=np.intp), sizes)

    # pyhf keeps a bin without uncertainty as a fixed parameter with a width of 1.
    widths = np.array(all_widths)
    fixed = (widths == 0) | np.isinf(widths)
    widths[fixed] = 1.0
    auxdata = np.repeat([default.auxdata for default in defaults], sizes)
    auxdata = np.where(codes == Constraint.POISSON, widths, auxdata)
    return Parameters(
        slices=slices,
        types={name: declaration.types for name, declaration in declarations.items()},
        channel_offsets={
            name: declaration.channel_offsets for name, declaration in declarations.items()
        },
        inits=start,
        start=start,
        lower=np.repeat([default.lower for default in defaults], sizes),
        upper=np.repeat([default.upper for default in defaults], sizes),
        fixed=fixed,
        constraint=codes,
        constraint_types=get_constraint_types(),
        auxdata=auxdata,
        nominal_auxdata=auxdata,
        constraint_widths=widths,
        has_stated_bounds=np.zeros(len(widths), dtype=bool),
        is_fixed_by_bounds=np.zeros(len(widths), dtype=bool),
    )


def _require_lumi_settings(settings: ParameterSettings | None, location: str) -> None:
    if settings is None or not {"auxdata", "sigmas"} <= settings.columns.keys():
        raise InputError(
            f"{location}: the lumi modifier needs settings with auxdata and sigmas, such as "
            '{"name": "lumi", "auxdata": [1.0], "sigmas": [0.02], "inits": [1.0], '
            '"bounds": [[0.9, 1.1]]}'
        )


def _require_applicable_settings(
    settings: ParameterSettings, declaration: Declaration, location: str
) -> None:
    modifier_type = declaration.types[0]
    defaults = _DEFAULTS_BY_TYPE[modifier_type]
    valid_keys = {"inits", "lower", "upper", defaults.width_key}
    if defaults.constraint != Constraint.NONE:
        valid_keys.add("auxdata")
    for key, values in settings.columns.items():
        if key not in valid_keys:
            raise InputError(f"{location}: a {modifier_type} takes no {key}")
        if len(values) != len(declaration.widths):
            json_key = "bounds" if key in ("lower", "upper") else key
            raise InputError(
                f"{location}, {json_key}: the length is {len(values)}, but the parameter has "
                f"{len(declaration.widths)} components"
            )


def _apply_measurement_settings(
    parameters: Parameters, name: str, settings: ParameterSettings
) -> None:
    components = parameters.slices[name]
    modifier_type = parameters.types[name][0]
    is_lumi = modifier_type == "lumi"
    start = parameters.start[components]
    lower = parameters.lower[components]
    upper = parameters.upper[components]
    auxdata = parameters.auxdata[components]
    widths = parameters.constraint_widths[components]
    views_by_key = {
        "inits": start,
        "lower": lower,
        "upper": upper,
        "auxdata": auxdata,
        "sigmas": widths,
        "factors": widths,
    }
    for key, values in settings.columns.items():
        views_by_key[key][:] = values
    if "inits" not in settings.columns:
        start[:] = np.clip(auxdata if is_lumi else start, lower, upper)
    parameters.has_stated_bounds[components] = "upper" in settings.columns

    # A bin without uncertainty stays fixed, unless the measurement sets its width and frees it.
    has_widths = _DEFAULTS_BY_TYPE[modifier_type].width_key in settings.columns
    if settings.fixed or (settings.fixed is False and has_widths):
        parameters.fixed[components] = settings.fixed
    if is_lumi and not widths.any():  # the luminosity is exact
        if not settings.fixed:
            start[:] = auxdata
        parameters.fixed[components] = True
        widths[:] = 1.0


def _apply_constraint(
    parameters: Parameters, label: str, constraint: str | ConstraintTable
) -> None:
    components = parameters.get_slice(label)
    name, _, _ = label.partition("[")
    modifier_type = parameters.types[name][0]
    codes = parameters.constraint[components]
    auxdata = parameters.auxdata[components]
    widths = parameters.constraint_widths[components]
    match constraint, int(codes[0]):
        case ConstraintTable() as table, Constraint.NONE:
            codes[:], auxdata[:], widths[:] = _parse_constraint_table(table, parameters)
        case "none", _:
            codes[:] = Constraint.NONE
            auxdata[:] = 0.0
        case "poisson", Constraint.NORMAL if modifier_type == "staterror":
            codes[:] = Constraint.POISSON
            widths[:] = widths**-2
            auxdata *= widths
        case "gaussian", Constraint.POISSON:
            codes[:] = Constraint.NORMAL
            auxdata /= widths
            widths[:] = widths**-0.5
        case ("gaussian", Constraint.NORMAL) | ("poisson", Constraint.POISSON):
            pass
        case _:
            raise InputError(
                f"analysis, constraints: {label} is a {modifier_type}; only staterror and shapesys "
                'accept "gaussian" or "poisson", and only an unconstrained parameter accepts a '
                "table of constraint settings"
            )


def _parse_constraint_table(
    table: ConstraintTable, parameters: Parameters
) -> tuple[int, float, float]:
    """Return the code, the auxiliary datum and the width."""
    codes_by_name = {
        constraint_type.name: code for code, constraint_type in parameters.constraint_types.items()
    }
    validate_choice(table.type_name, "constraint type", codes_by_name, table.location)
    code = codes_by_name[table.type_name]
    settings_type = parameters.constraint_types[code].settings_type
    settings = convert_struct(table.settings, settings_type, table.location)
    return code, settings.auxdata, settings.width


def _apply_mc_uncertainty_bounds(parameters: Parameters, analysis: Analysis) -> None:
    for name in analysis.yield_dependent_staterrors:
        components = parameters.get_slice(name)
        if parameters.types.get(name) != ("staterror",) or name in analysis.constraints:
            raise InputError(f"analysis, moving_errors: {name} is not a Gaussian staterror")
        half_ranges = _MC_UNCERTAINTY_RANGE * parameters.constraint_widths[components]
        parameters.lower[components] = 1 - half_ranges
        parameters.upper[components] = 1 + half_ranges


def _apply_overrides(
    parameters: Parameters, overrides: Mapping[str, ParameterOverrides]
) -> Parameters:
    fix = {}
    free = []
    bounds = {}
    start = {}
    for name, override in overrides.items():
        if override.fixed:
            fix[name] = override.start
        elif override.start is not None:
            start[name] = override.start
        if override.fixed is False:
            free.append(name)
        if override.bounds is not None:
            bounds[name] = override.bounds
    return parameters.with_overrides(fix=fix, free=free, bounds=bounds, start=start)
