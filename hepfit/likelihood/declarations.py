"""Derive the names, sizes and constraint widths of the parameters from the modifiers."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hepfit.errors import InputError
from hepfit.formatting import format_name_list
from hepfit.results.warnings import ResultWarning, WarningCode
from hepfit.workspace.schema import (
    MODIFIER_TYPES,
    PER_BIN_TYPES,
    Channel,
    Sample,
    Workspace,
    format_location,
)


@dataclass(slots=True)
class Declaration:
    """The properties of one parameter name that follow from its modifiers.

    Attributes:
        types: The modifier types, or "formula" for a parameter of the analysis file.
        widths: The constraint width of each component, or 0 if it has no uncertainty.
        channel_offsets: For a per-bin parameter, its first component in each channel.
    """

    types: tuple[str, ...]
    widths: list[float]
    channel_offsets: dict[str, int] = field(default_factory=dict)


def declare_parameters(
    workspace: Workspace, warnings: list[ResultWarning]
) -> dict[str, Declaration]:
    """Return the declarations by name, in pyhf's order, and append to `warnings`."""
    declarations: dict[str, Declaration] = {}
    for modifier_type in MODIFIER_TYPES:
        for name in _list_modifier_names(workspace, modifier_type):
            declaration = declarations.get(name)
            if declaration is None:
                widths = [] if modifier_type in PER_BIN_TYPES else [1.0]
                declarations[name] = Declaration((modifier_type,), widths)
            elif declaration.types == ("histosys",) and modifier_type == "normsys":
                declaration.types += (modifier_type,)
            else:
                raise _build_type_conflict_error(
                    workspace, name, declaration.types[0], modifier_type
                )
    for label in workspace.analysis.parameters:
        name, _, _ = label.partition("[")
        if name not in declarations:
            declarations.setdefault(label, Declaration(("formula",), [1.0]))
    _declare_shapefactors(workspace, declarations)
    warnings += _declare_shapesys(workspace, declarations)
    warnings += _declare_staterrors(workspace, declarations)
    return declarations


def _list_modifier_names(workspace: Workspace, modifier_type: str) -> list[str]:
    """Return the names in the order in which pyhf lists their parameters."""
    names: list[str] = []
    listed_names: set[str] = set()
    for _, _, modifiers in workspace.iter_modified_samples(modifier_type):
        if not listed_names.issuperset(modifiers.names):
            names += sorted(set(modifiers.names) - listed_names)
            listed_names.update(modifiers.names)
    return sorted(names) if modifier_type == "staterror" else names


def _format_first_use(workspace: Workspace, modifier_type: str, name: str) -> str:
    return next(
        format_location(channel.name, sample.name)
        for channel, sample, modifiers in workspace.iter_modified_samples(modifier_type)
        if name in modifiers.names
    )


def _build_type_conflict_error(
    workspace: Workspace, name: str, first_type: str, second_type: str
) -> InputError:
    return InputError(
        f"{name} is a {first_type} ({_format_first_use(workspace, first_type, name)}) and a "
        f"{second_type} ({_format_first_use(workspace, second_type, name)}); only a histosys and "
        "a normsys can share a parameter, so rename one"
    )


def _iter_uncertainties(
    workspace: Workspace, modifier_type: str
) -> Iterator[tuple[Channel, Sample, str, array[float]]]:
    """Yield the channel, sample, name and data of each shapesys or staterror."""
    for channel, sample, modifiers in workspace.iter_modified_samples(modifier_type):
        [uncertainties] = modifiers.columns
        bin_count = channel.bin_count
        for index, name in enumerate(modifiers.names):
            yield channel, sample, name, uncertainties[index * bin_count : (index + 1) * bin_count]


def _declare_shapefactors(workspace: Workspace, declarations: dict[str, Declaration]) -> None:
    for channel, _, modifiers in workspace.iter_modified_samples("shapefactor"):
        for name in modifiers.names:
            declaration = declarations[name]
            if declaration.channel_offsets and len(declaration.widths) != channel.bin_count:
                first_channel_name = next(iter(declaration.channel_offsets))
                raise InputError(
                    f"shapefactor {name} is shared bin by bin between "
                    f"{format_location(first_channel_name)} and {format_location(channel.name)}, "
                    f"but they have {len(declaration.widths)} and {channel.bin_count} bins"
                )
            declaration.widths = [1.0] * channel.bin_count
            declaration.channel_offsets[channel.name] = 0


def _declare_shapesys(
    workspace: Workspace, declarations: dict[str, Declaration]
) -> list[ResultWarning]:
    ignored_labels = []
    for channel, sample, name, uncertainties in _iter_uncertainties(workspace, "shapesys"):
        declaration = declarations[name]
        if declaration.channel_offsets:
            raise InputError(
                f"shapesys {name} is used twice ({_format_first_use(workspace, 'shapesys', name)} "
                f"and {format_location(channel.name, sample.name)}); each needs a unique name"
            )
        declaration.channel_offsets[channel.name] = 0
        for nominal, uncertainty in zip(sample.nominal, uncertainties, strict=True):
            if nominal > 0 and uncertainty > 0:
                ratio = nominal / uncertainty
                declaration.widths.append(ratio * ratio)  # unlike **, this overflows to infinity
                continue
            if nominal != 0 and uncertainty != 0:
                ignored_labels.append(f"{name}[{len(declaration.widths)}]")
            declaration.widths.append(0.0)
    if not ignored_labels:
        return []
    message = (
        f"shapesys {format_name_list(ignored_labels)}: fixed at 1, as in pyhf, because the yield "
        "or its uncertainty is negative; use a staterror to include that uncertainty"
    )
    return [ResultWarning(WarningCode.IGNORED_SHAPESYS, message, ignored_labels)]


def _declare_staterrors(
    workspace: Workspace, declarations: dict[str, Declaration]
) -> list[ResultWarning]:
    yields_by_key = defaultdict(list)
    uncertainties_by_key = defaultdict(list)
    for channel, sample, name, uncertainties in _iter_uncertainties(workspace, "staterror"):
        yields_by_key[name, channel.name].append(sample.nominal)
        uncertainties_by_key[name, channel.name].append(uncertainties)

    negative_labels = []
    for (name, channel_name), yields in yields_by_key.items():
        declaration = declarations[name]
        declaration.channel_offsets[channel_name] = len(declaration.widths)
        totals = np.sum(yields, axis=0)
        sigmas = np.hypot.reduce(uncertainties_by_key[name, channel_name], axis=0, initial=0.0)
        for total, sigma in zip(totals.tolist(), np.ravel(sigmas).tolist(), strict=True):
            if total < 0 and sigma != 0:
                negative_labels.append(f"{name}[{len(declaration.widths)}]")
            declaration.widths.append(sigma / abs(total) if total != 0 else 0.0)

    warnings = []
    if negative_labels:
        message = (
            f"staterror {format_name_list(negative_labels)}: the yield is negative; its "
            "uncertainty is included, whereas pyhf would fix this parameter"
        )
        warnings.append(
            ResultWarning(WarningCode.NEGATIVE_STATERROR_YIELD, message, negative_labels)
        )
    names = dict.fromkeys(name for name, _ in yields_by_key)
    shared_names = [name for name in names if len(declarations[name].channel_offsets) > 1]
    if shared_names:
        descriptions = format_name_list(
            f"{name} is not correlated between "
            f"{format_name_list(declarations[name].channel_offsets)}"
            for name in shared_names
        )
        message = f"staterror {descriptions}: each bin has its own parameter"
        warnings.append(ResultWarning(WarningCode.UNCORRELATED_STATERROR, message, shared_names))
    return warnings
