"""Fixtures for the tests of hypothesis tests."""

import pyhf
import pytest

import hepfit
from tests.support.oracle import PyhfOracle


@pytest.fixture(scope="session")
def hww_model():
    return hepfit.load("cms-hww-2011")


@pytest.fixture
def run_pyhf_hypotest():
    def run_pyhf_hypotest(workspace, poi_value, **options):
        oracle = PyhfOracle(workspace)
        return pyhf.infer.hypotest(poi_value, oracle.data, oracle.model, **options)

    return run_pyhf_hypotest
