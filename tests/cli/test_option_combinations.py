"""Each option of each command changes the result or is rejected, for each kind of input."""

import click
import pytest

from hepfit.cli import hepfit as command_group
from hepfit.workspace.digest import compute_digest
from tests.support.cli_output import parse_json_output
from tests.support.simulated import build_modifier, build_normsys, build_sample
from tests.support.two_regions import build_two_region_workspace

DATACARD = """imax *
bin SR CR VR
observation 125 1040 330
bin SR SR CR VR
process sig bkg bkg bkg
process 0 1 1 1
rate 30 100 1000 300
theory_bkg lnN - 1.08 - 1.02
jes lnN 1.1 - 1.03 -
k rateParam * bkg 1 [0,10]
nuisance edit freeze jes
"""
# For each option, the arguments that follow it in each of its tests.
OPTION_VALUES = {
    "--analysis": ["analysis.toml"],
    "--asimov": ["prefit"],
    "--backend": ["jax"],
    "--bayesian": [""],
    "--best-fit": [""],
    "--blind": ["VR"],
    "--bounds": ["k=0.5,0.9"],
    "--channel": ["SR"],
    "--cl": ["0.9"],
    "--cls": [""],
    "--coordinate": ["m"],
    "--expected-poi": ["2"],
    "--fix": ["k=1.1"],
    "--free": ["jes"],
    "--half-width": ["2"],
    "--limit": [""],
    "--mask": ["CR"],
    "--max-plotted": ["3"],
    "--measurement": ["other"],
    "--method": ["covariance"],
    "--minos": ["k"],
    "--nuisances": ["nominal"],
    "--optconf": ["a=1"],
    "--parameter": ["k"],
    "--patch": ["patch.json"],
    "--patch-name": ["m1"],
    "--patchset": ["set.json --patch-name m1"],
    "--poi": ["k"],
    "--prefit": [""],
    "--prior": ["1/sqrt"],
    "--prior-range": ["0 1"],
    "--range": ["0.5 2"],
    "--seed": ["3"],
    "--significance": [""],
    "--steps": ["7"],
    "--test-poi": ["2"],
    "--test-stat": ["q"],
    "--theory": ["none", "worst-case", "envelope"],
    "--theory-parameter": ["jes"],
    "--top": ["1"],
    "--toys": ["100"],
    "--values": ["0.5,1,2"],
}
# These control execution or output, or apply only to other inputs. Other tests cover them.
UNTESTED_OPTIONS = {
    "--basedir",
    "--breakdown-plot",
    "--by-bin",
    "--calctype",
    "--checkpoint",
    "--format",
    "--jobs",
    "--mass",
    "--mount",
    "--no-analysis",
    "--no-verify-digest",
    "--optimizer",
    "--output-file",
    "--plot",
    "--precision",
    "--scheduler",
    "--search",
    "--start",
    "--value",
}
COMMAND_LINES = [
    "fit workspace.json",
    "cls workspace.json",
    "cls workspace.json --toys 100",
    "limit workspace.json",
    "significance workspace.json",
    "scan workspace.json --steps 5",
    "scan workspace.json --cls --steps 5",
    "interval workspace.json --calctype bayesian --precision 0.02",
    "pulls workspace.json",
    "impacts workspace.json",
    "gof workspace.json",
    "yields workspace.json",
    "grid workspace.json --patchset set.json --limit",
    "fit card.txt",
    "cls card.txt --toys 100",
    "limit card.txt",
    "impacts card.txt",
]


def build_three_region_workspace():
    workspace = build_two_region_workspace((125, 98, 1040), [{"name": "jes", "fixed": True}])
    modifiers = [build_modifier("k", "normfactor"), build_normsys("theory_bkg", 1.02, 0.99)]
    workspace["channels"].append(
        {"name": "VR", "samples": [build_sample("bkg", [300], *modifiers)]}
    )
    workspace["observations"].append({"name": "VR", "data": [330]})
    workspace["measurements"].append({"name": "other", "config": {"poi": "mu", "parameters": []}})
    return workspace


def build_yield_patch(sample_index, value):
    path = f"/channels/0/samples/{sample_index}/data/0"
    return [{"op": "replace", "path": path, "value": value}]


@pytest.fixture(autouse=True)
def write_input_files(write_json, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = build_three_region_workspace()
    write_json(workspace)
    write_json(build_yield_patch(1, 90), "patch.json")
    patches = [
        {"metadata": {"name": f"m{m}", "values": [m, 0]}, "patch": build_yield_patch(0, 9 * m)}
        for m in (1, 2)
    ]
    metadata = {"digests": {"sha256": compute_digest(workspace)}, "labels": ["m", "n"]}
    write_json({"metadata": metadata, "patches": patches}, "set.json")
    (tmp_path / "analysis.toml").write_text("parameters.theory_bkg = { fixed = true, start = 0.5 }")
    (tmp_path / "card.txt").write_text(DATACARD)


def get_option_names(command_name):
    command = command_group.get_command(click.Context(command_group), command_name)
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    return {max(option.opts, key=len) for option in options}


def parse_result_without_digest(cli_result):
    return parse_json_output(cli_result) | {"digest": None}


@pytest.mark.parametrize("command_line", COMMAND_LINES)
def test_option_changes_result_or_is_rejected(command_line, run_cli):
    arguments = command_line.split()
    command_name = arguments[0]
    option_names = get_option_names(command_name) - UNTESTED_OPTIONS - set(arguments)
    assert option_names <= OPTION_VALUES.keys()
    if "--toys" not in arguments and "--calctype" not in arguments:
        # The automatic calculator accepts a seed for toys, which these counts do not need.
        option_names.discard("--seed")
    if command_name in ("limit", "grid") or "--cls" in arguments:
        # Some options give a model for which the automatic calculator would run slow toys.
        arguments += ["--calctype", "asymptotics"]
    default_result = parse_result_without_digest(run_cli(*arguments))

    for option_name in sorted(option_names):
        for values in OPTION_VALUES[option_name]:
            cli_result = run_cli(*arguments, option_name, *values.split())
            status, _, error_output = cli_result
            context = f"{option_name} {values}: {error_output}"
            if status == 0:
                assert parse_result_without_digest(cli_result) != default_result, context
            else:
                assert status == 2, context
                assert error_output.count("Error: ") == 1, context
