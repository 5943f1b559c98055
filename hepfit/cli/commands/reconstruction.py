"""The command that reconstructs likelihoods from published limits."""

import json
from collections.abc import Sequence

import click

import hepfit
from hepfit.cli.definition import define_command
from hepfit.cli.options.output import OUTPUT_WITH_PLOT, OutputOptions
from hepfit.cli.options.parsing import parse_numbers
from hepfit.cli.paths import INPUT_FILE, OUTPUT_FILE
from hepfit.files import write_atomically


@define_command(
    "reconstruct",
    click.Argument(["table_names"], type=INPUT_FILE, nargs=-1, required=True, metavar="TABLE..."),
    click.Option(
        ["--at", "--mass", "coordinate_values"],
        type=parse_numbers,
        metavar="X[,Y,...]",
        help="Reconstruct at these values of the coordinate. The default is all values in the "
        "table.",
    ),
    click.Option(
        ["--coordinate", "coordinate_column"],
        metavar="COLUMN",
        help="Use this column as the coordinate. By default the column is detected.",
    ),
    click.Option(
        ["--channel", "channel_patterns"],
        metavar="NAME",
        multiple=True,
        help="Include only this channel; * matches any text. The option is repeatable.",
    ),
    click.Option(
        ["--cl", "confidence_level"],
        type=float,
        help="Set the confidence level of the combined limit. The default is the table's level.",
    ),
    click.Option(
        ["--table-cl", "table_confidence_level"],
        type=float,
        help="Set the confidence level of a table without a cl column. The default is 0.95.",
    ),
    click.Option(
        ["--workspace", "workspace_path"],
        type=OUTPUT_FILE,
        help="Also write the likelihood to this file as pyhf JSON.",
    ),
    OUTPUT_WITH_PLOT,
)
def run_reconstruct(
    table_names: Sequence[str],
    coordinate_values: list[float] | None,
    coordinate_column: str | None,
    channel_patterns: Sequence[str],
    confidence_level: float | None,
    table_confidence_level: float | None,
    workspace_path: str | None,
    output: OutputOptions,
) -> None:
    """Reconstruct likelihoods from published limits, and combine them.

    TABLE is cms-2011, atlas-2011, or a CSV file with the columns channel, observed and expected.
    """
    # One value gives the result at that value, and a list gives a scan.
    at: float | list[float] | None = coordinate_values
    if coordinate_values is not None and len(coordinate_values) == 1:
        (at,) = coordinate_values
    result = hepfit.reconstruct(
        table_names,
        at,
        cl=confidence_level,
        table_cl=table_confidence_level,
        coordinate=coordinate_column,
        channels=channel_patterns,
    )
    if workspace_path:
        write_atomically(workspace_path, json.dumps(result.workspace()).encode())
    output.write_result(result, plot=lambda: hepfit.plot.reconstruction(result))


COMMANDS = (run_reconstruct,)
