"""The commands that write workspaces."""

import json
from dataclasses import dataclass
from pathlib import Path

import click

import hepfit
from hepfit.cli.definition import OptionGroup, define_command
from hepfit.cli.messages import reject_options
from hepfit.cli.options.output import FORMAT, STANDARD_OUTPUT, OutputOptions
from hepfit.cli.options.workspace import FILE_FORMAT, FileFormatOptions
from hepfit.cli.paths import INPUT_FILE, OUTPUT_FILE
from hepfit.files import get_analysis_path
from hepfit.results.warnings import ResultWarning, WarningCode


@dataclass(frozen=True, kw_only=True)
class WorkspaceOutputOptions:
    """The files for a new workspace and its analysis settings, and the format of the summary."""

    workspace_path: str
    analysis_path: str | None
    overwrite: bool
    summary_output: OutputOptions

    def __post_init__(self) -> None:
        if self.workspace_path == STANDARD_OUTPUT:
            reject_options("--format", reason="applies to the summary, and requires --output-file")

    def write_workspace(self, result: hepfit.Built) -> None:
        """Write the workspace to its file and print a summary, or else print the workspace."""
        if self.workspace_path == STANDARD_OUTPUT:
            result = self._write_analysis_file(result)
            self.summary_output.write_document(json.dumps(result.workspace), result.warnings)
        else:
            self.summary_output.write_result(self._write_both_files(result))

    def _write_both_files(self, result: hepfit.Built) -> hepfit.Built:
        from hepfit.formats.pyhf_json import write_specification  # not needed for --help

        files = write_specification(
            result.specification, self.workspace_path, self.analysis_path, overwrite=self.overwrite
        )
        result = result.with_saved_files(files)
        default_path = get_analysis_path(self.workspace_path)
        if not result.analysis or Path(default_path).exists():
            return result
        message = (
            f"only {default_path} is read with the workspace; pass --analysis "
            f"{self.analysis_path} to every command"
        )
        warning = ResultWarning(WarningCode.ANALYSIS_FILE_NOT_DISCOVERABLE, message)
        return result.with_warnings(warning)

    def _write_analysis_file(self, result: hepfit.Built) -> hepfit.Built:
        from hepfit.formats.pyhf_json import write_analysis

        if self.analysis_path:
            files = write_analysis(
                result.specification, self.analysis_path, overwrite=self.overwrite
            )
            return result.with_saved_files(files)
        if not result.analysis:
            return result
        keys = ", ".join(result.analysis)
        message = f"no analysis file is written for {keys}; pass --analysis-file to write one"
        warning = ResultWarning(WarningCode.ANALYSIS_FILE_NOT_WRITTEN, message)
        return result.with_warnings(warning)


_WORKSPACE_OUTPUT = OptionGroup(
    "output",
    WorkspaceOutputOptions,
    [
        click.Option(
            ["--output-file", "workspace_path"],
            type=OUTPUT_FILE,
            default=STANDARD_OUTPUT,
            help="Write the workspace to this file, and print a summary. By default the workspace "
            "is printed.",
        ),
        click.Option(
            ["--analysis-file", "analysis_path"],
            type=OUTPUT_FILE,
            help="Write the analysis settings to this file. The default is NAME.analysis.toml "
            "beside the output file NAME.json.",
        ),
        click.Option(
            ["--overwrite"],
            is_flag=True,
            help="Discard any edits to the workspace file and the analysis file.",
        ),
        OptionGroup("summary_output", OutputOptions, [FORMAT]),
    ],
)


@define_command(
    "build", click.Argument(["config_path"], type=INPUT_FILE, metavar="CONFIG"), _WORKSPACE_OUTPUT
)
def run_build(config_path: str, output: WorkspaceOutputOptions) -> None:
    """Build a workspace from ROOT histograms and trees.

    CONFIG is a TOML file that lists the channels, samples and systematics.
    """
    output.write_workspace(hepfit.build(config_path))


@define_command(
    "convert",
    click.Argument(["source_path"], type=INPUT_FILE, metavar="SOURCE"),
    FILE_FORMAT,
    _WORKSPACE_OUTPUT,
)
def run_convert(
    source_path: str, file_format: FileFormatOptions, output: WorkspaceOutputOptions
) -> None:
    """Convert HistFactory XML or a datacard to pyhf JSON.

    SOURCE is the top-level XML file or the datacard. The settings that pyhf JSON cannot hold are
    written to an analysis file.
    """
    result = hepfit.convert(
        source_path,
        file_format.measurement,
        mass=file_format.mass,
        basedir=file_format.basedir,
        mounts=file_format.mounts,
    )
    output.write_workspace(result)


COMMANDS = (run_build, run_convert)
