"""Plots of the data against the stacked samples."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes

from hepfit.errors import InputError
from hepfit.inference.diagnostics.yield_tables import STAGE_LABELS, Channels, Stage, YieldTable
from hepfit.plot.arguments import require_result_type
from hepfit.plot.figures import create_figure
from hepfit.plot.labels import estimate_label_inches
from hepfit.plot.stack_panel import (
    PANEL_HEIGHT_INCHES,
    PANEL_WIDTH_INCHES,
    UNFITTED_DATA_LABEL,
    draw_stack_panel,
    has_horizontal_tick_labels,
)
from hepfit.plot.yield_stacks import Stack, StackLayer, build_layers
from hepfit.validation import validate_choice

# The margins and paddings of a new figure, in inches.
_LEFT_MARGIN = 1.15
_TOP_MARGIN = 0.45
_MIN_BOTTOM_MARGIN = 0.75
_LEGEND_PADDING = 0.75
_TICK_LABEL_PADDING = 0.3
_ROTATED_TICK_LABEL_WIDTH = 0.2


def channel(
    result: YieldTable,
    name: str,
    ax: Axes | None = None,
    *,
    stage: Stage | None = None,
    log: bool | None = None,
) -> Axes:
    """Draw the data and the stacked samples in the bins of one channel, above their ratio.

    Args:
        result: The result of `hepfit.yields`.
        name: The name of the channel.
        ax: The axes to draw on, whose lower part shows the ratio. By default, a new figure.
        stage: "prefit" or "postfit". By default "postfit" if there was a fit.
        log: Whether the y axis is logarithmic. By default, it is logarithmic if the yields span
            more than a factor of 30.

    Returns:
        The axes of the stack.

    Raises:
        InputError: `result` has another type, or lacks the channel or the stage.
    """
    channels, stage_label = _select_stage(result, stage)
    validate_choice(name, "channel", channels)
    return _draw_stacks(result, [Stack.from_channel(channels[name], stage_label)], ax, log)


def summary(
    result: YieldTable,
    ax: Axes | None = None,
    *,
    stage: Stage | None = None,
    log: bool | None = None,
) -> Axes:
    """Draw the data and the stacked samples with one bin for each channel, above their ratio.

    Args:
        result: The result of `hepfit.yields`.
        ax: The axes to draw on, whose lower part shows the ratio. By default, a new figure.
        stage: "prefit" or "postfit". By default "postfit" if there was a fit.
        log: Whether the y axis is logarithmic. By default, it is logarithmic if the yields span
            more than a factor of 30.

    Returns:
        The axes of the stack.

    Raises:
        InputError: `result` has another type, or lacks the stage.
    """
    channels, stage_label = _select_stage(result, stage)
    stack = Stack.from_channel_sums(list(channels.values()), stage_label)
    return _draw_stacks(result, [stack], ax, log)


def yields(
    result: YieldTable,
    ax: Axes | None = None,
    *,
    stage: Stage | None = None,
    log: bool | None = None,
) -> Axes:
    """Draw a panel for each channel with several bins, and a summary of the one-bin channels.

    Args:
        result: The result of `hepfit.yields`.
        ax: Axes for a single panel: the only channel, or else the summary of all channels. By
            default, a new figure with as many panels as needed.
        stage: "prefit" or "postfit". By default "postfit" if there was a fit.
        log: Whether the y axes are logarithmic. By default, an axis is logarithmic if its yields
            span more than a factor of 30.

    Returns:
        The axes of the first stack.

    Raises:
        InputError: `result` has another type, or lacks the stage.
    """
    channels, stage_label = _select_stage(result, stage)
    if ax is not None and len(channels) > 1:
        return summary(result, ax, stage=stage, log=log)
    stacks = []
    one_bin_channels = []
    for channel_yields in channels.values():
        if len(channel_yields.observed) == 1:
            one_bin_channels.append(channel_yields)
        else:
            stacks.append(Stack.from_channel(channel_yields, stage_label))
    if one_bin_channels:
        stacks.append(Stack.from_channel_sums(one_bin_channels, stage_label))
    return _draw_stacks(result, stacks, ax, log)


def _select_stage(result: YieldTable, stage: Stage | None) -> tuple[Channels, str]:
    """Return the channels of a stage, and its label."""
    require_result_type(result, YieldTable, "hepfit.yields")
    if stage is None:
        stage = "prefit" if result.postfit is None else "postfit"
    validate_choice(stage, "stage", STAGE_LABELS)
    if stage not in result.stages:
        raise InputError(
            "`stage='postfit'` requires post-fit yields, but the yields were computed without a fit"
        )
    return result.stages[stage], STAGE_LABELS[stage]


def _draw_stacks(
    result: YieldTable, stacks: Sequence[Stack], ax: Axes | None, log: bool | None
) -> Axes:
    layers = build_layers(result)
    if ax is None:
        return _draw_new_figure(stacks, layers, log)
    (stack,) = stacks
    draw_stack_panel(ax, stack, layers, log)
    return ax


def _draw_new_figure(
    stacks: Sequence[Stack], layers: Sequence[StackLayer], log: bool | None
) -> Axes:
    # Margins are computed here, since a constrained layout takes longer than all the drawing.
    rotated_labels: list[str] = []
    for stack in stacks:
        if not has_horizontal_tick_labels(stack):
            rotated_labels += stack.tick_labels
    legend_labels = [UNFITTED_DATA_LABEL, *(layer.label for layer in layers)]
    right_margin = _LEGEND_PADDING + estimate_label_inches(legend_labels)
    bottom_margin = _TICK_LABEL_PADDING + estimate_label_inches(rotated_labels)
    bottom_margin = max(bottom_margin, _MIN_BOTTOM_MARGIN)
    panel_width = max(PANEL_WIDTH_INCHES, _ROTATED_TICK_LABEL_WIDTH * len(rotated_labels))
    cell_width = _LEFT_MARGIN + panel_width + right_margin
    cell_height = bottom_margin + PANEL_HEIGHT_INCHES + _TOP_MARGIN
    column_count = round(math.sqrt(len(stacks)))
    row_count = math.ceil(len(stacks) / column_count)
    width = cell_width * column_count
    height = cell_height * row_count

    axes = []
    with create_figure((width, height), constrained_layout=False) as figure:
        for index in range(len(stacks)):
            row, column = divmod(index, column_count)
            left = cell_width * column + _LEFT_MARGIN
            bottom = cell_height * (row_count - 1 - row) + bottom_margin
            position = (left / width, bottom / height)
            size = (panel_width / width, PANEL_HEIGHT_INCHES / height)
            axes.append(figure.add_axes((*position, *size)))
        for ax, stack in zip(axes, stacks, strict=True):
            draw_stack_panel(ax, stack, layers, log)
    return axes[0]
