"""Run Python and pyhf's command line in a subprocess."""

import subprocess
import sys


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def run_pyhf(*arguments):
    return run_python("-c", "from pyhf.cli import cli; cli()", *arguments, check=True)
