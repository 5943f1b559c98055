"""The exported names, their docstrings and the version."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import hepfit

PUBLIC_MODULES = (hepfit, hepfit.higgs, hepfit.plot, hepfit.theory)
PUBLIC_OBJECTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in PUBLIC_MODULES
    for name in module.__all__
}
FUNCTION_NAMES = [name for name, value in PUBLIC_OBJECTS.items() if inspect.isfunction(value)]
CLASS_NAMES = [
    name
    for name, value in PUBLIC_OBJECTS.items()
    if inspect.isclass(value) and not issubclass(value, (Exception, hepfit.WarningCode))
]


def list_documented_arguments(docstring):
    section = re.search(r"^Args:\n((?:    .*\n?)+)", docstring, re.MULTILINE)
    return [] if section is None else re.findall(r"^    \**(\w+):", section[1], re.MULTILINE)


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_function_docstring_has_args_returns_and_raises(name):
    function = PUBLIC_OBJECTS[name]
    docstring = inspect.getdoc(function)
    signature = inspect.signature(function)

    assert list_documented_arguments(docstring) == list(signature.parameters)
    assert ("\nReturns:\n" in docstring) == (signature.return_annotation is not None)
    assert "\nRaises:\n" in docstring


@pytest.mark.parametrize("name", CLASS_NAMES)
def test_class_docstring_has_args_or_attributes(name):
    assert re.search(r"^(Args|Attributes):$", inspect.getdoc(PUBLIC_OBJECTS[name]), re.MULTILINE)


def test_package_docstring_example_runs():
    results = doctest.testmod(hepfit)

    assert results.failed == 0
    assert results.attempted == 3


def test_citation_has_current_version():
    citation = (Path(__file__).parents[2] / "CITATION.cff").read_text("utf-8")

    assert f"\nversion: {hepfit.__version__}\n" in citation
