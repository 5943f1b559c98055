"""Properties of every command, which the command reference relies on."""

import inspect

import click
import pytest

from hepfit.cli import hepfit as root_group


def iter_commands(group, prefix=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from iter_commands(command, f"{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(iter_commands(root_group))


@pytest.mark.parametrize("name", COMMANDS)
def test_command_and_options_have_sentences_as_help(name):
    command = COMMANDS[name]
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    for text in (inspect.cleandoc(command.help), *(option.help for option in options)):
        assert text[0].isupper()
        assert text.endswith(".")


@pytest.mark.parametrize("name", COMMANDS)
def test_command_has_unique_parameter_names(name):
    """Two groups with a field of the same name would receive each other's value."""
    names = [parameter.name for parameter in COMMANDS[name].params]
    assert len(set(names)) == len(names)
