"""Small inputs on which other fitters fail. expected.json gives the source of each value."""

import json
from functools import partial
from pathlib import Path

import pytest

import hepfit

CASE_DIRECTORY = Path(__file__).parents[1] / "edge_cases"
CASES = json.loads((CASE_DIRECTORY / "expected.json").read_text())
UNBOUNDED_POI_PATH = CASE_DIRECTORY / "poi_at_upper_bound.json"
OPERATIONS = {
    "maximum-likelihood fit": hepfit.fit,
    "asymptotic CLs at mu = 1, qtilde": partial(hepfit.hypotest, calctype="asymptotics"),
    "asymptotic 95% CL upper limit, qtilde": partial(hepfit.upper_limit, calctype="asymptotics"),
    "asymptotic 90% CL upper limit, qtilde": partial(
        hepfit.upper_limit, cl=0.9, calctype="asymptotics"
    ),
    "asymptotic discovery p-value, q0": partial(hepfit.significance, calctype="asymptotics"),
}
INFORMATIONAL_KEYS = {"exact_limit_that_toys_must_approach", "or_with_a_warning_use_root_rule"}
FIT_TOLERANCES = {"parameters_abs": 1e-3, "twice_nll_abs": 1e-3}


def assert_rejected(operation, load_model, expected_phrases):
    with pytest.raises(hepfit.InputError) as error_info:
        operation(load_model())
    message = str(error_info.value)
    assert [phrase for phrase in expected_phrases if phrase not in message] == []


def assert_expectations(expectations, operation, load_model, tolerances):
    """Check each key of `expectations`. An unknown key fails the test."""
    for key in expectations.keys() - INFORMATIONAL_KEYS:
        expected = expectations[key]
        match key:
            case "refuse_naming":
                assert_rejected(operation, load_model, expected)
            case "cls_refuses_naming":
                assert_rejected(hepfit.hypotest, load_model, expected)
            case "plain_fit_still_works":
                assert_expectations(expected, hepfit.fit, load_model, FIT_TOLERANCES)
            case "with_mu_bounds_0_100":
                load_unbounded_model = partial(hepfit.load, UNBOUNDED_POI_PATH)
                assert_expectations(expected, operation, load_unbounded_model, tolerances)
            case _:
                model = load_model()
                assert_result_value(key, expected, model, operation(model), tolerances)


def assert_result_value(key, expected, model, result, tolerances):
    actual_values = {
        "parameter_names": list(model.parameters.labels),
        "parameter_order": list(model.parameters.labels),
        "channel_order": [channel.name for channel in model.workspace.channels],
        "main_data": model.data[: model.bin_count].tolist(),
        **result.to_dict(),
    }
    expected_parameters = pytest.approx(expected, abs=tolerances.get("parameters_abs"))
    warning_text = "\n".join(result.warnings)
    if key == "parameters":
        assert {name: result[name].value for name in expected} == expected_parameters
    elif key == "abs_of_model":
        assert abs(result["model"].value) == expected_parameters
    elif key == "mu_interval_twice_nll_plus_1":
        assert list(hepfit.fit(model, minos="mu")["mu"].interval) == expected_parameters
    elif key == "twice_nll":
        assert result.twice_nll == pytest.approx(expected, abs=tolerances["twice_nll_abs"])
    elif key == "warn":
        assert expected in warning_text
    elif key == "warn_naming":
        assert [phrase for phrase in expected if phrase not in warning_text] == []
    elif key.startswith(("CLs", "limit", "Z", "p0")):
        actual = actual_values[key if key in actual_values else f"{key}_obs"]
        assert actual == pytest.approx(expected, rel=tolerances["rel"], abs=0)
    else:
        assert actual_values[key] == expected


def load_case_model(name):
    return hepfit.load(CASE_DIRECTORY / CASES[name]["input"])


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("toys_")])
def test_edge_case_gives_expected_result(name):
    case = CASES[name]
    path = CASE_DIRECTORY / case["input"]
    analysis = None
    if path == UNBOUNDED_POI_PATH:  # its expected values assume pyhf's default bounds
        analysis = {"parameters": {"mu": {"bounds": [0, 10]}}}
    load_model = partial(hepfit.load, path, analysis=analysis)

    assert_expectations(case["right"], OPERATIONS[case["operation"]], load_model, case["tolerance"])


def test_toys_count_ties_in_tail():
    case = CASES["toys_counting_ties"]

    result = hepfit.hypotest(load_case_model("toys_counting_ties"), toys=20_000).to_dict()

    for key, expected in case["right"].items():
        assert result[f"{key}_obs"] == pytest.approx(expected, abs=case["tolerance"][f"{key}_abs"])


@pytest.mark.parametrize("operation", [hepfit.hypotest, hepfit.upper_limit])
def test_toys_reject_empty_tail(operation):
    expected_phrases = CASES["toys_empty_tail"]["right"]["refuse_naming"]
    load_model = partial(load_case_model, "toys_empty_tail")

    assert_rejected(partial(operation, toys=20_000), load_model, expected_phrases)


def test_toys_depend_on_seed_but_not_on_job_count():
    model = load_case_model("toys_seed")

    def run_toys(seed, job_count):
        toys = hepfit.Toys(2500, seed)
        return hepfit.hypotest(model, toys=toys, work=hepfit.Work(jobs=job_count)).to_dict()

    expected = run_toys(seed=1, job_count=1)
    assert run_toys(seed=1, job_count=2) == expected
    assert run_toys(seed=1, job_count=3) == expected
    assert run_toys(seed=2, job_count=1)["CLs_obs"] != expected["CLs_obs"]
