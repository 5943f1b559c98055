"""The commands that check a model and list its contents."""

import hepfit
from hepfit.cli.definition import define_command
from hepfit.cli.messages import list_given_flags, reject_options
from hepfit.cli.options.model import UNFITTED_MODEL, AnyModelOptions, ModelOptions
from hepfit.cli.options.output import OUTPUT, OutputOptions
from hepfit.cli.options.workspace import WorkspaceOptions


@define_command("check", UNFITTED_MODEL, OUTPUT)
def run_check(model_options: AnyModelOptions, output: OutputOptions) -> None:
    """Check a workspace, including its data and pyhf's schema."""
    output.write_result(hepfit.check(model_options.load_model()))


@define_command("inspect", UNFITTED_MODEL, OUTPUT)
def run_inspect(model_options: ModelOptions[WorkspaceOptions], output: OutputOptions) -> None:
    """List the contents of a workspace or of a ROOT file."""
    from hepfit.formats.registry import is_root_file  # not needed for --help

    path = model_options.source.workspace_path
    if is_root_file(path):
        model_flags = set(list_given_flags()) - {"--output-file", "--format"}
        reject_options(*model_flags, reason="cannot be used with a ROOT file")
        output.write_result(hepfit.inspect(path))
    else:
        output.write_result(hepfit.inspect(model_options.load_model()))


COMMANDS = (run_check, run_inspect)
