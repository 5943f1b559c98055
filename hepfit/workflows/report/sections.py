"""The tables and figures that the report shows for each of its results."""

import platform
from collections.abc import Collection, Mapping
from functools import partial
from importlib.metadata import version

from hepfit import plot
from hepfit.inference.diagnostics.correlations import Correlations
from hepfit.inference.diagnostics.goodness_of_fit import GoodnessOfFit
from hepfit.inference.diagnostics.impacts import Impacts
from hepfit.inference.diagnostics.pulls import Pulls
from hepfit.inference.diagnostics.yield_tables import YieldTable
from hepfit.inference.hypothesis_tests.results import CLsScan
from hepfit.results.base import Result
from hepfit.results.tables import Table
from hepfit.version import __version__
from hepfit.workflows.report.html import ReportFigure, ReportSection

SECTION_TITLES = {
    "model": "Model",
    "fit": "Fit",
    "limit": "Limit",
    "significance": "Significance",
    "goodness_of_fit": "Goodness of fit",
    "yields": "Yields",
    "pulls": "Pulls",
    "correlations": "Correlations",
    "impacts": "Impacts",
}
MAX_PLOTTED_CHANNEL_COUNT = 30

_MAX_PLOTTED_PULL_COUNT = 120
# The warnings of these sections apply to all later sections, which do not repeat them.
_GENERAL_SECTION_KEYS = ("model", "fit")
_LISTED_LIBRARIES = ("numpy", "scipy", "iminuit", "matplotlib")


def build_result_sections(
    results: Mapping[str, Result], omission_reasons: Mapping[str, str]
) -> list[ReportSection]:
    """Return a section for each key of `SECTION_TITLES`."""
    sections = []
    general_footnotes: set[str] = set()
    for key, title in SECTION_TITLES.items():
        if key in omission_reasons:
            sections.append(
                ReportSection(key=key, title=title, omission_reason=omission_reasons[key])
            )
            continue
        sections.append(_build_section(key, results[key], general_footnotes))
        if key in _GENERAL_SECTION_KEYS:
            general_footnotes.update(results[key].format_footnotes())
    return sections


def build_provenance_section(digest: str, settings: Mapping[str, str]) -> ReportSection:
    """Return the section with the input's digest, the settings and the library versions."""
    rows = [
        ("SHA-256 of the workspace", digest),
        *settings.items(),
        ("hepfit", __version__),
        ("Python", platform.python_version()),
        *((library, version(library)) for library in _LISTED_LIBRARIES),
    ]
    table = Table("Inputs and versions", ["", "value"], rows)
    return ReportSection(key="provenance", title="Provenance", tables=[table])


def list_multi_bin_channels(result: YieldTable) -> list[str]:
    """Return the names of the channels that have more than one bin."""
    return [name for name, channel in result.prefit.items() if len(channel.observed) > 1]


def _build_section(key: str, result: Result, shown_footnotes: Collection[str]) -> ReportSection:
    return ReportSection(
        key=key,
        title=SECTION_TITLES[key],
        tables=_build_tables(result),
        figures=_build_figures(result),
        footnotes=[line for line in result.format_footnotes() if line not in shown_footnotes],
    )


def _build_tables(result: Result) -> list[Table]:
    if isinstance(result, CLsScan):
        return result.limit.build_tables()
    tables = result.build_tables()
    if isinstance(result, YieldTable):
        names = list_multi_bin_channels(result)
        if 0 < len(names) <= MAX_PLOTTED_CHANNEL_COUNT:
            tables += result.select_channels(names, by_bin=True).build_tables()
    return tables


def _build_figures(result: Result) -> list[ReportFigure]:
    match result:
        case CLsScan():
            return [ReportFigure("CLs against the POI", partial(plot.brazil, result))]
        case GoodnessOfFit():
            draw = partial(plot.goodness_of_fit, result)
            return [ReportFigure("The distribution of the statistic", draw)]
        case YieldTable():
            return _build_yield_figures(result)
        case Pulls() if result.parameters:
            draw = partial(plot.pulls, result, max_parameters=_MAX_PLOTTED_PULL_COUNT)
            return [ReportFigure("Pulls", draw)]
        case Correlations():
            return [ReportFigure("The correlation matrix", partial(plot.correlations, result))]
        case Impacts():
            return _build_impact_figures(result)
        case _:
            return []


def _build_impact_figures(result: Impacts) -> list[ReportFigure]:
    breakdown = ReportFigure("The components of the uncertainty", partial(plot.breakdown, result))
    if not result.ranking:
        return [breakdown]
    return [ReportFigure("The ranking", partial(plot.impacts, result)), breakdown]


def _build_yield_figures(result: YieldTable) -> list[ReportFigure]:
    figures = []
    channel_count = len(result.prefit)
    multi_bin_names = list_multi_bin_channels(result)
    if channel_count > 1 or not multi_bin_names:
        is_half_width = channel_count < MAX_PLOTTED_CHANNEL_COUNT
        for stage in result.stages:
            draw = partial(plot.summary, result, stage=stage)
            figures.append(ReportFigure(f"All channels, {stage}", draw, is_half_width))
    for name in multi_bin_names[:MAX_PLOTTED_CHANNEL_COUNT]:
        for stage in result.stages:
            draw = partial(plot.channel, result, name, stage=stage)
            figures.append(ReportFigure(f"{name}, {stage}", draw, is_half_width=True))
    return figures
