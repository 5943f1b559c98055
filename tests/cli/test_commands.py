"""A command prints the result of its library function."""

import json
import math

import pytest

import hepfit


def fit_with_overrides(model):
    overridden_model = model.with_parameters(
        fix={"signal_2jet": 0, "background_2jet": -1},
        bounds={"mu": (-math.inf, 5)},
        start={"mu": -1},
    )
    return hepfit.fit(overridden_model)


@pytest.mark.parametrize(
    ("command", "compute_result"),
    [
        ("fit --minos mu --value", lambda model: hepfit.fit(model, minos="mu")),
        (
            "fit --fix signal_2jet --fix background_2jet=-1 --bounds mu=-inf,5 --start mu=-1",
            fit_with_overrides,
        ),
        ("cls --test-poi 2 --test-stat q", lambda model: hepfit.hypotest(model, 2, test_stat="q")),
        ("cls --optimizer minuit", lambda model: hepfit.hypotest(model, optimizer="minuit")),
        (
            "limit --cl 0.9 --asimov prefit",
            lambda model: hepfit.upper_limit(model, cl=0.9, asimov="prefit"),
        ),
        ("significance --expected-poi 2", lambda model: hepfit.significance(model, mu=2)),
        ("scan --range 0 2 --steps 3", lambda model: hepfit.scan(model, values=[0, 1, 2])),
        ("scan --parameter signal_2jet", lambda model: hepfit.scan(model, "signal_2jet")),
        ("scan --cls --values 1,2", lambda model: hepfit.cls_scan(model, [1, 2])),
        ("check", hepfit.check),
        ("inspect", hepfit.inspect),
    ],
)
def test_command_prints_library_result(command, compute_result, run_cli):
    expected = compute_result(hepfit.load("cms-hww-2011"))
    status, json_output, _ = run_cli(*command.split(), "cms-hww-2011")
    assert status == 0
    assert json.loads(json_output) == expected.to_dict()
    _, table_output, _ = run_cli(*command.split(), "cms-hww-2011", "--format", "table")
    assert table_output == f"{expected}\n"
