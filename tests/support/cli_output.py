"""Parsing of the command line's output."""

import json


def parse_json_output(cli_result):
    """Return the JSON that a successful `run_cli` call printed."""
    status, output, error_output = cli_result
    assert status == 0, error_output
    return json.loads(output)
