"""A directory with one file for every reader, and a function that reads each of them as JSON."""

import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import hepfit
from hepfit.higgs.eft.matrix_tables import read_penalty
from hepfit.higgs.eft.operators import read_response
from tests.support import reader_inputs
from tests.support.histograms import create_histogram, get_branch_types
from tests.support.reader_inputs import PATCHSET, WORKSPACE
from tests.support.simulated import build_counting_workspace

TREE_EVENT_COUNT = 50


@dataclass(frozen=True)
class ReaderCase:
    """A valid file, and a function that returns everything that was parsed from such a file."""

    path: Path
    content: str | bytes
    read_file: Callable[[Path], object]

    def read_content(self, content):
        """Read `content` in place of the file's own; return the result or the InputError."""
        write_content(self.path, content)
        try:
            return self.read_file(self.path)
        except hepfit.InputError as error:
            return error
        finally:
            write_content(self.path, self.content)

    def read_original(self):
        return self.read_content(self.content)

    def read_edited(self, edit_text):
        edited_content = edit_text(self.content)
        assert edited_content != self.content
        return self.read_content(edited_content)


def write_content(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def summarize_likelihood(source, **options):
    """Return -2 ln L at two points, and the settings of the parameters."""
    model = hepfit.load(source, **options)
    parameters = model.parameters
    shifted_point = np.clip(parameters.start + 0.125, parameters.lower, parameters.upper)
    with np.errstate(all="ignore"):  # a corrupt formula need not be finite everywhere
        shifted_value = str(model.twice_nll(shifted_point))
    settings = [parameters.start.tolist(), parameters.fixed.tolist(), parameters.upper.tolist()]
    return [float(model.twice_nll(parameters.prefit)), shifted_value, settings]


def _read_patch(path):
    return summarize_likelihood(WORKSPACE, patch=path)


def _read_patchset(path):
    return summarize_likelihood(WORKSPACE, patchset=path)


def _read_analysis(path):
    return summarize_likelihood(WORKSPACE, analysis=path)


def _read_formula(path):
    scale = {"samples": "sig", "formula": path.read_text(errors="replace")}
    return summarize_likelihood(WORKSPACE, analysis={"scale": [scale]})


def _read_build_config(path):
    return summarize_likelihood(hepfit.build(path))


def _build_without_systematics(root_path, **background_keys):
    config = tomllib.loads(reader_inputs.BUILD_CONFIG) | {"file": str(root_path), "systematics": {}}
    config["samples"]["bkg"] |= background_keys
    return hepfit.build(config).workspace


def _read_cut(path):
    cut = path.read_text(errors="replace")
    return _build_without_systematics(path.with_name("events.root"), cut=cut)


def _read_root_file(path):
    return [_build_without_systematics(path), hepfit.inspect(path).to_dict()]


def _read_channel_xml(path):
    return summarize_likelihood(path.with_name("top.xml"))


def _read_strengths(path, correlations_path=None):
    dataset = hepfit.higgs.read_table(path, correlations_path)
    rows = [
        [row.mu, row.down, row.up, str(row.composition), row.sqrt_s, row.includes_theory]
        for row in dataset.rows
    ]
    correlations = None if correlations_path is None else dataset.correlations.tolist()
    return [sorted(rows), correlations]


def _read_correlations(path):
    return _read_strengths(path.with_name("strengths.csv"), path)


def _read_limits(path):
    result = hepfit.reconstruct(path, 1000).to_dict()
    return [result["limit_obs"], result["limit_exp"]]


def _read_response(path):
    response = read_response(path)
    names = [name.lower() for name in response.coefficients]
    return {
        rate: dict(zip(names, slopes.tolist(), strict=True))
        for rate, slopes in response.slopes.items()
    }


def _read_penalty(path):
    return read_penalty(path, ["cW", "cB"]).tolist()


def _read_toy_checkpoint(path):
    result = hepfit.merge([path])
    return [result.to_dict(), str(result)]


def _run_grid(checkpoint_path):
    work = hepfit.Work(checkpoint=checkpoint_path)
    result = hepfit.grid(WORKSPACE, patchset=PATCHSET, work=work)
    return [result.to_dict(), str(result), result.to_csv()]


def write_events_file(path):
    rng = np.random.default_rng(0)
    jet_counts = rng.poisson(2, TREE_EVENT_COUNT)
    events = {
        "x": rng.random(TREE_EVENT_COUNT),
        "w": rng.normal(1, 0.1, TREE_EVENT_COUNT),
        "n": jet_counts,
        "pt": ak.unflatten(rng.exponential(40, jet_counts.sum()), jet_counts),
    }
    with uproot.recreate(path) as file:
        file.mktree("tree", get_branch_types(events)).extend(events)
        for name, (values, variances) in reader_inputs.HISTOGRAMS.items():
            file[name] = create_histogram(values, variances)


def write_reader_cases(directory):
    """Write every file, and return the cases by file name."""
    write_events_file(directory / "events.root")
    _run_grid(directory / "grid.jsonl")
    toy_model = hepfit.load(build_counting_workspace(47, 11, 40))
    hepfit.hypotest(toy_model, toys=30, work=hepfit.Work(checkpoint=directory / "cls.toys"))
    definitions = {
        "workspace.json": (json.dumps(WORKSPACE, indent=1), summarize_likelihood),
        "patch.json": (json.dumps(reader_inputs.PATCH, indent=1), _read_patch),
        "patchset.json": (json.dumps(PATCHSET, indent=1), _read_patchset),
        "analysis.toml": (reader_inputs.ANALYSIS, _read_analysis),
        "formula.txt": (reader_inputs.FORMULA, _read_formula),
        "config.toml": (reader_inputs.BUILD_CONFIG, _read_build_config),
        "cut.txt": (reader_inputs.CUT, _read_cut),
        "copy.root": ((directory / "events.root").read_bytes(), _read_root_file),
        "card.txt": (reader_inputs.DATACARD, summarize_likelihood),
        "top.xml": (reader_inputs.TOP_XML, summarize_likelihood),
        "channel.xml": (reader_inputs.CHANNEL_XML, _read_channel_xml),
        "strengths.csv": (reader_inputs.STRENGTHS, _read_strengths),
        "matrix.csv": (reader_inputs.CORRELATIONS, _read_correlations),
        "limits.csv": (reader_inputs.LIMITS, _read_limits),
        "response.csv": (reader_inputs.RESPONSE, _read_response),
        "penalty.csv": (reader_inputs.PENALTY, _read_penalty),
        "cls.toys": ((directory / "cls.toys").read_text(), _read_toy_checkpoint),
        "grid.jsonl": ((directory / "grid.jsonl").read_text(), _run_grid),
    }
    cases = {}
    for name, (content, read_file) in definitions.items():
        write_content(directory / name, content)
        cases[name] = ReaderCase(directory / name, content, read_file)
    return cases
