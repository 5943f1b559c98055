"""A new file format needs only a reader and its entry in the registry."""

import json

import numpy as np
import pytest

import hepfit
from hepfit.formats import registry
from hepfit.workspace.specification import (
    Specification,
    build_measurement,
    build_modifier,
    build_sample,
    build_workspace,
)


class CountsReader:
    """Reads the observed, signal and background counts of one bin."""

    format_name = "a counts file"
    option_names = frozenset()

    def can_read(self, file):
        return file.suffix == ".counts"

    def read_specification(self, file, options):
        observed, signal, background = np.array(file.content.decode().split(), float)[:, None]
        samples = [
            build_sample("ggF_gammagamma", signal, [build_modifier("mu", "normfactor")]),
            build_sample("background", background, []),
        ]
        measurement = build_measurement("counts", "mu", {})
        workspace = build_workspace({"SR": samples}, {"SR": observed}, [measurement])
        return Specification(workspace, {"channels": {"SR": {"label": "Signal region"}}})


@pytest.fixture
def counts_path(tmp_path, monkeypatch):
    """A file in the registered format, whose best fit is (120 - 100) / 10 = 2."""
    monkeypatch.setattr(registry, "READERS", [CountsReader(), *registry.READERS])
    path = tmp_path / "search.counts"
    path.write_text("120 10 100")
    return path


def test_load_reads_registered_format(counts_path):
    model = hepfit.load(counts_path)
    assert hepfit.fit(model)["mu"].value == pytest.approx(2)
    assert model.workspace.analysis.channels["SR"].label == "Signal region"


@pytest.mark.parametrize("command", ["fit", "higgs fit"])
def test_command_reads_registered_format(command, counts_path, run_cli):
    status, output, _ = run_cli(*command.split(), counts_path)
    assert status == 0
    assert json.loads(output)["mle_parameters"]["mu"] == pytest.approx([2])


def test_convert_command_writes_registered_format_as_json(counts_path, run_cli):
    json_path = counts_path.with_suffix(".json")
    status, _, _ = run_cli("convert", counts_path, "--output-file", json_path)
    assert status == 0
    assert hepfit.fit(hepfit.load(json_path))["mu"].value == pytest.approx(2)


def test_save_does_not_overwrite_file_of_registered_format(counts_path):
    with pytest.raises(hepfit.InputError, match="is also an input"):
        hepfit.convert(counts_path).save(counts_path)


def test_load_rejects_option_that_reader_does_not_use(counts_path):
    with pytest.raises(hepfit.InputError, match="`mass` does not apply to a counts file"):
        hepfit.load(counts_path, mass=125)
