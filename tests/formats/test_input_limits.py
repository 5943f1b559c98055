"""An input that exceeds a limit is rejected before it exhausts the memory."""

import gzip
import json
import sys
from dataclasses import dataclass

import pytest

from tests.support.processes import run_python
from tests.support.reader_inputs import BUILD_CONFIG, DATACARD, LIMITS, STRENGTHS, WORKSPACE
from tests.support.readers import write_content, write_events_file
from tests.support.simulated import build_counting_workspace, build_normsys

RUN_WITH_MEMORY_LIMIT = """
import json, resource, sys
from hepfit.cli import main

resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
for arguments in json.loads(sys.argv[1]):
    try:
        main(arguments)
    except SystemExit as exit_request:
        print(exit_request.code)
"""
ANALYSIS_COMMAND = "fit workspace.json --analysis"


@dataclass(frozen=True)
class OversizedInput:
    file_name: str
    content: str | bytes
    command: str
    message: str


def list_compressed_inputs():
    content = gzip.compress(bytes(2**24)) * 200
    return [
        OversizedInput("large.json.gz", content, "fit", "over the limit of 1024 MiB"),
        OversizedInput("large.toml.gz", content, ANALYSIS_COMMAND, "over the limit of 16 MiB"),
        OversizedInput("large.xml.gz", content, "fit", "over the limit of 64 MiB"),
        OversizedInput("large.csv.gz", content, "reconstruct", "over the limit of 16 MiB"),
    ]


def list_model_inputs():
    doubling_patch = json.dumps([{"op": "copy", "from": "/channels", "path": "/channels/-"}] * 60)
    theory_modifiers = [build_normsys(f"theory{index}", 1.1, 0.9) for index in range(40)]
    theory_workspace = json.dumps(build_counting_workspace(47, 11, 40, *theory_modifiers))
    large_count_card = DATACARD.replace("imax 2", f"imax {10**12}")
    return [
        OversizedInput("deep.json", "[" * 10**6, "fit", "nested too deeply"),
        OversizedInput("deep.toml", "a = " + "[" * 10**6, ANALYSIS_COMMAND, "nested too deeply"),
        OversizedInput("dotted.toml", "a." * 10**6 + "a = 1", ANALYSIS_COMMAND, "limit of 100"),
        OversizedInput(
            "deep.xml", "<Combination>" + "<Input>" * 10**6, "fit", "no element named 'Input'"
        ),
        OversizedInput("long.xml", "<Combination>" + "<Input/>" * 10**6, "fit", "500,000 elements"),
        OversizedInput("power.toml", 'formulas.f = "9**9**9**9"', ANALYSIS_COMMAND, "not finite"),
        OversizedInput("doubling.json", doubling_patch, "fit workspace.json -p", "10,000,000"),
        OversizedInput("imax.txt", large_count_card, "fit", "the card has 2 channels"),
        OversizedInput(
            "envelope.json", theory_workspace, "fit --theory envelope", "the limit is 8"
        ),
    ]


def list_build_inputs():
    nested_chain = "0<(" * 60 + "n" + ")<2" * 60
    systematics = "".join(
        f'v{index} = {{ up.weight = "{index}", samples = "bkg" }}\n' for index in range(200)
    )
    large_config = BUILD_CONFIG.replace("[2,", "[999000,")
    configs = {
        "cut.toml": (BUILD_CONFIG.replace("n > 0", "n < 9**9**9"), "not finite"),
        "chain.toml": (BUILD_CONFIG.replace("n > 0", nested_chain), "brackets"),
        "bins.toml": (BUILD_CONFIG.replace("[2,", "[10000000000,"), "to 1,000,000"),
        "axes.toml": (BUILD_CONFIG.replace("[2, 0, 1]", str([[10**6, 0, 1]] * 999)), "1,000,000"),
        "flow.toml": (BUILD_CONFIG.replace("[2, 0, 1]", str([[1, 0, 1]] * 30)), "1,000,000"),
        "filled.toml": (
            large_config.replace("lumi_error", systematics + "lumi_error"),
            "limit of 100,000,000 bins",
        ),
    }
    return [
        OversizedInput(file_name, content, "build", message)
        for file_name, (content, message) in configs.items()
    ]


def list_table_inputs():
    many_rows = LIMITS + "a,1,1,1\n" * 10**6
    return [
        OversizedInput("rows.csv", many_rows, "reconstruct", "limit of 200,000 rows"),
        OversizedInput("cells.csv", "a," * 10**6 + STRENGTHS, "higgs fit", "limit of 2,000 cells"),
        OversizedInput("titles.csv", "a\n" * 10**6 + STRENGTHS, "higgs fit", "no header row"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_command_rejects_oversized_input_within_2_gib(tmp_path, write_json):
    write_json(WORKSPACE)
    write_events_file(tmp_path / "events.root")
    cases = (
        list_compressed_inputs() + list_model_inputs() + list_build_inputs() + list_table_inputs()
    )
    for case in cases:
        write_content(tmp_path / case.file_name, case.content)
    commands = [[*case.command.split(), case.file_name] for case in cases]
    process = run_python("-c", RUN_WITH_MEMORY_LIMIT, json.dumps(commands), cwd=tmp_path)
    assert process.stdout.split() == ["2"] * len(cases)
    for error, case in zip(process.stderr.splitlines(), cases, strict=True):
        assert case.message in error
