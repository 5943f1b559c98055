"""Errors name Python arguments in the library, and options on the command line."""

import pytest

import hepfit
from hepfit.cli import hepfit as root_group
from hepfit.cli.messages import translate_argument_names


@pytest.mark.parametrize(
    ("command", "message", "expected_message"),
    [
        ("limit", "`cl` and `prior_range`", "--cl and --prior-range"),
        ("limit", "pass `verify_digest=False`", "pass --no-verify-digest"),
        ("limit", "pass `theory='none'`", "pass --theory none"),
        ("limit", "`mounts`, `theory_parameters`", "--mount, --theory-parameter"),
        ("cls", "`mu`", "--test-poi"),
        ("significance", "`mu`", "--expected-poi"),
        ("fit", "`cl` and `hepfit build`", "`cl` and `hepfit build`"),
    ],
)
def test_translation_uses_options_of_command(command, message, expected_message):
    parameters = root_group.commands[command].params
    assert translate_argument_names(message, parameters) == expected_message


def test_same_error_names_argument_in_python_and_option_in_command(run_cli):
    with pytest.raises(hepfit.InputError, match="`verify_digest=False` requires `patchset`"):
        hepfit.load("cms-hww-2011", verify_digest=False)
    _, _, error = run_cli("fit", "cms-hww-2011", "--no-verify-digest")
    assert error == "Error: --no-verify-digest requires --patchset\n"
