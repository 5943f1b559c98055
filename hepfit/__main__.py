"""The entry point of `python -m hepfit`."""

from hepfit.cli import main

main()
