"""The destination and format of a result."""

import sys

import pytest


def test_terminal_receives_table(run_cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, output, _ = run_cli("limit", "cms-hww-2011")
    assert output.startswith("Upper limit at 95% CL")


@pytest.mark.parametrize("command", ["cls", "limit", "scan", "scan --cls"])
def test_plot_option_writes_image(command, run_cli, tmp_path):
    path = tmp_path / "plot.PNG"
    status, _, error = run_cli(*command.split(), "cms-hww-2011", "--plot", path)
    assert status == 0
    assert error == ""
    assert path.read_bytes().startswith(b"\x89PNG")
