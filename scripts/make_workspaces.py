"""Write the bundled data sets to workspaces/ as pyhf JSON."""

import json
import re
from pathlib import Path
from typing import Any

from hepfit.higgs.examples.registry import PATCHSET_BUILDERS, WORKSPACE_BUILDERS

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "workspaces"
RECORD_START = re.compile(r'\{"name": "[^"]*", "(samples|data|config)"|\{"metadata": \{"name"')


def format_workspace(workspace: dict[str, Any]) -> str:
    """Return JSON with one line for each sample, observation, measurement and patch."""
    text = RECORD_START.sub(r"\n\g<0>", json.dumps(workspace))
    return text.replace(" \n", "\n") + "\n"


if __name__ == "__main__":
    for name, build_workspace in (WORKSPACE_BUILDERS | PATCHSET_BUILDERS).items():
        (OUTPUT_DIRECTORY / f"{name}.json").write_text(format_workspace(build_workspace()))
