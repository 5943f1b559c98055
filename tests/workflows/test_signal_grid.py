"""Signal grids and mass scans."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import hepfit
from hepfit import InputError, Work
from hepfit.results.warnings import WarningCode
from hepfit.workspace.digest import compute_digest
from tests.support.simulated import (
    build_counting_workspace,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)

MASS_SCAN_ARGUMENTS = ["simulated-diphoton", "--patchset", "simulated-diphoton-masses"]
BACKGROUND_SAMPLE = build_sample(
    "bkg", [20], build_normsys("b", 1.1, 0.9), build_modifier("stat", "staterror", [1.0])
)
BACKGROUND = build_workspace({"SR": ([22], [BACKGROUND_SAMPLE])})


def build_signal_patch(*yields):
    modifiers = [build_modifier("mu", "normfactor"), build_modifier("stat", "staterror", [2.0])]
    sample = build_sample("sig", yields, *modifiers)
    return [{"op": "add", "path": "/channels/0/samples/0", "value": sample}]


def build_plane_patch(x, y):
    return build_signal_patch(21 - 3 * x - 4 * y)


def build_patchset(patch_by_coordinates):
    patches = [
        {"metadata": {"name": f"p_{x}_{y}", "values": [x, y]}, "patch": patch}
        for (x, y), patch in patch_by_coordinates.items()
    ]
    metadata = {"digests": {"sha256": compute_digest(BACKGROUND)}, "labels": ["m1", "m2"]}
    return {"metadata": metadata, "patches": patches, "version": "1.0.0"}


def build_bounded_workspace(parameter_name):
    """Return a workspace whose fit ends with this parameter at its lower bound."""
    settings = [{"name": parameter_name, "bounds": [[0, 1]]}]
    normsys = build_normsys(parameter_name, 1.05, 0.95)
    return build_counting_workspace(950, 50, 1000, normsys, settings=settings)


PLANE = build_patchset({(x, y): build_plane_patch(x, y) for x in range(4) for y in range(3)})


@pytest.fixture
def run_grid(run_cli):
    """Return a function that runs the command and parses its output."""

    def run_grid(*arguments):
        _, output, _ = run_cli("grid", *arguments)
        return json.loads(output)

    return run_grid


@pytest.fixture
def plane_arguments(write_json):
    return [write_json(BACKGROUND), "--patchset", write_json(PLANE, "patchset.json")]


@pytest.mark.parametrize(
    "options",
    [{}, {"asimov": "prefit"}, {"toys": 200}, {"theory": hepfit.theory.WorstCase("b")}],
    ids=str,
)
def test_grid_point_equals_single_results(options):
    quantities = ["cls", "limit", "significance"]
    grid = hepfit.grid(
        BACKGROUND, patchset=PLANE, patch_names="p_*_2", quantities=quantities, **options
    )
    assert list(grid.points) == [f"p_{x}_2" for x in range(4)]
    model = hepfit.load(BACKGROUND, patchset=PLANE, patch_name=(3, 2))
    for function in (hepfit.hypotest, hepfit.upper_limit, hepfit.significance):
        for key, expected in function(model, **options).to_dict().items():
            if not key.endswith(("_obs", "_exp")):
                continue
            if expected is None:
                assert grid["p_3_2"][key] is None
            else:
                assert grid["p_3_2"][key] == pytest.approx(expected, rel=1e-7)


def test_grid_patch_of_background_does_not_affect_other_points():
    edit = [{"op": "replace", "path": "/channels/0/samples/1/data/0", "value": 15.0}]
    patches = [build_signal_patch(9), build_signal_patch(9) + edit, build_signal_patch(9)]
    points = hepfit.grid(BACKGROUND, *patches).points
    expected = [hepfit.hypotest(hepfit.load(BACKGROUND, patch)).cls for patch in patches]
    assert [point["CLs_obs"] for point in points.values()] == pytest.approx(expected)


def test_grid_of_patch_files_equals_grid_of_workspaces(run_grid, write_json):
    background_path = write_json(BACKGROUND, "BkgOnly.json")
    patch_paths = []
    patch_options = []
    workspace_paths = []
    for mass, signal in {"100": 9, "12p5": 12}.items():
        patch = build_signal_patch(signal)
        patch_paths.append(write_json(patch, f"patch.v2_m{mass}.json"))
        patch_options += ["-p", patch_paths[-1]]
        workspace = hepfit.load(BACKGROUND, patch).workspace.source.to_json()
        workspace_paths.append(write_json(workspace, f"{mass}.json"))

    points = run_grid(background_path, *patch_paths, "--coordinate", "mass")["points"]

    assert list(points) == ["patch.v2_m100", "patch.v2_m12p5"]
    assert [point["coordinates"] for point in points.values()] == [[100], [12.5]]
    for arguments in ([background_path, *patch_options], workspace_paths):
        other_points = run_grid(*arguments, "--coordinate", "mass")["points"]
        assert list(other_points.values()) == list(points.values())


@pytest.mark.parametrize(
    ("names", "coordinates"),
    [
        (["cW_-2", "cW_0.5"], [[-2], [0.5]]),
        (["cW-2", "cW2"], [[-2], [2]]),
        (["g_1e-2", "g_5e-3"], [[0.01], [0.005]]),
        (["m-100-50", "m-200-75"], [[100, 50], [200, 75]]),
    ],
)
def test_grid_reads_coordinates_from_file_names(names, coordinates, write_json):
    paths = [write_json(build_signal_patch(9), f"{name}.json") for name in names]
    assert list(hepfit.grid(BACKGROUND, *paths).coordinates.values()) == coordinates


def test_grid_keeps_other_points_beside_unreadable_file(run_grid, write_json, tmp_path):
    truncated_path = tmp_path / "truncated.json"
    truncated_path.write_text("[{")
    patch_paths = [write_json(build_signal_patch(signal), f"{signal}.json") for signal in (9, 12)]
    result = run_grid(write_json(BACKGROUND), truncated_path, *patch_paths)
    assert len(result["points"]) == 2
    assert "not valid JSON" in result["failed"]["truncated"]


def test_grid_command_writes_other_points_beside_failed_one(run_cli, write_json, tmp_path):
    yields_by_x = {1: [9], 2: [9, 9], 3: [4]}
    patchset = build_patchset({(x, 0): build_signal_patch(*yields_by_x[x]) for x in yields_by_x})
    patchset["patches"][0]["metadata"]["name"] = "=1+1"
    inputs = [write_json(BACKGROUND), "--patchset", write_json(patchset, "patchset.json")]
    output_path = tmp_path / "limits.csv"

    status, _, error_output = run_cli(
        "grid", *inputs, "--jobs", 2, "--limit", "--output-file", output_path
    )

    assert status == 3
    assert "p_2_0: failed: channel SR, sample sig" in error_output
    rows = list(csv.DictReader(output_path.read_text().splitlines()))
    assert [row["name"] for row in rows] == ["'=1+1", "p_2_0", "p_3_0"]
    assert [row["m1"] for row in rows] == ["1", "2", "3"]
    assert [bool(row["limit_obs"]) for row in rows] == [True, False, True]
    assert [bool(row["error"]) for row in rows] == [False, True, False]


def test_grid_command_fails_if_every_point_fails(run_cli, plane_arguments):
    status, _, error_output = run_cli("grid", *plane_arguments, "--jobs", 2, "--fix", "nothing")
    assert status == 2
    assert "every point failed" in error_output


def test_grid_attributes_warning_only_to_points_that_have_it():
    workspaces = map(build_bounded_workspace, ["jes", "pdf", "jes"])
    grid = hepfit.grid(*workspaces, calctype="asymptotics")
    (warning,) = grid.warnings
    assert warning.startswith("0 and 2: at a bound: jes = 0")
    assert warning.endswith("(other warnings of this kind: 1)")
    assert warning.code is WarningCode.PARAMETER_AT_BOUND
    assert set(warning.subjects) == {"0", "1", "2"}
    assert grid["1"]["warnings"][0].subjects == ("pdf",)


def test_grid_checkpoint_keeps_codes_of_warnings(tmp_path):
    workspaces = [build_bounded_workspace("jes"), build_bounded_workspace("pdf")]
    work = Work(checkpoint=tmp_path / "grid.jsonl")
    hepfit.grid(*workspaces, calctype="asymptotics", work=work)
    (warning,) = hepfit.grid(*workspaces, calctype="asymptotics", work=work)["1"]["warnings"]
    assert warning.code is WarningCode.PARAMETER_AT_BOUND
    assert warning.subjects == ("pdf",)


def test_grid_resumes_with_more_points(tmp_path):
    path = tmp_path / "grid.jsonl"
    hepfit.grid(BACKGROUND, patchset=PLANE, patch_names="p_1_*", work=Work(checkpoint=path))
    reports = []
    work = Work(checkpoint=path, progress=lambda *counts: reports.append(counts))
    resumed = hepfit.grid(BACKGROUND, patchset=PLANE, work=work)
    assert resumed.to_dict() == hepfit.grid(BACKGROUND, patchset=PLANE).to_dict()
    assert reports[0] == (3, 12)
    assert reports[-1] == (12, 12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mu": 2}, "mu = "),
        ({"patchset": build_patchset({(1, 1): build_signal_patch(3)})}, "p_1_1 has changed"),
    ],
)
def test_grid_checkpoint_rejects_changed_input(changes, message, tmp_path):
    work = Work(checkpoint=tmp_path / "grid.jsonl")
    arguments = {"patchset": PLANE, "patch_names": "p_1_1", "work": work}
    hepfit.grid(BACKGROUND, **arguments)
    with pytest.raises(InputError, match=message):
        hepfit.grid(BACKGROUND, **arguments | changes)


def test_grid_checkpoint_never_returns_result_of_other_calctype(tmp_path):
    work = Work(checkpoint=tmp_path / "grid.jsonl")
    workspaces = [build_counting_workspace(0, 1, 0.1), build_counting_workspace(1030, 40, 1000)]
    for calctype in ("asymptotics", "auto", "asymptotics"):
        resumed = hepfit.grid(*workspaces, calctype=calctype, work=work)
        assert resumed.to_dict() == hepfit.grid(*workspaces, calctype=calctype).to_dict()


def test_mass_scan_finds_simulated_signal(run_grid):
    arguments = [*MASS_SCAN_ARGUMENTS, "--significance", "--best-fit", "--nuisances"]
    fitted = run_grid(*arguments, "fitted")["points"]
    nominal = run_grid(*arguments, "nominal")["points"]["mH_125"]
    (channel,) = hepfit.load("simulated-diphoton").workspace.source.to_json()["channels"]
    signal, background = (np.array(sample["data"]) for sample in channel["samples"])
    total = signal + background

    assert min(fitted, key=lambda name: fitted[name]["p0_obs"]) == "mH_125"
    expected_q0 = 2 * np.sum(total * np.log1p(signal / background) - signal)
    assert nominal["Z_obs"] == pytest.approx(np.sqrt(expected_q0))
    assert nominal["best_fit"] == pytest.approx(1, abs=1e-5)
    nominal_width = np.ptp(nominal["best_fit_interval"])
    assert nominal_width / 2 == pytest.approx(np.sum(signal**2 / total) ** -0.5, rel=1e-3)
    assert np.ptp(fitted["mH_125"]["best_fit_interval"]) > nominal_width


@pytest.mark.parametrize("quantity", ["cls", "limit"])
def test_exclusion_contour_follows_limit_of_one(quantity):
    axes = hepfit.plot.exclusion(hepfit.grid(BACKGROUND, patchset=PLANE, quantities=quantity))
    observed_contour = next(contour for contour in axes.collections if not contour.filled)
    for x, y in observed_contour.get_paths()[0].vertices[::100]:
        limit = hepfit.upper_limit(hepfit.load(BACKGROUND, build_plane_patch(x, y)))
        assert limit.observed == pytest.approx(1, abs=0.1)
    assert axes.get_xlabel() == "m1"
    assert axes.get_ylabel() == "m2"


def test_grid_command_plots_panel_for_each_quantity(run_cli, tmp_path):
    path = tmp_path / "scan.svg"
    options = ["--cls", "--limit", "--significance", "--best-fit", "--patch-name", "mH_12*"]
    status, _, _ = run_cli("grid", *MASS_SCAN_ARGUMENTS, *options, "--plot", path)
    assert status == 0
    assert path.read_text().count("mass_GeV") == 4


def test_blind_grid_plot_has_no_observed_contour(run_cli, plane_arguments, tmp_path):
    path = tmp_path / "plane.svg"
    status, _, _ = run_cli("grid", *plane_arguments, "--asimov", "prefit", "--plot", path)
    assert status == 0
    assert "Observed" not in path.read_text()


def test_grid_plot_rejects_ambiguous_coordinates(run_cli, plane_arguments, tmp_path):
    options = ["--coordinate", "m1", "--plot", tmp_path / "plane.svg"]
    status, output, error_output = run_cli("grid", *plane_arguments, *options)
    assert status == 2
    assert output == ""
    assert "several points have the same m1" in error_output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["simulated-diphoton"], "a grid takes a workspace with a patchset"),
        ([*MASS_SCAN_ARGUMENTS, "--patch-name", "mH125"], "did you mean 'mH_125'"),
        ([*MASS_SCAN_ARGUMENTS, "--limit", "--test-poi", 2], "--test-poi"),
        ([*MASS_SCAN_ARGUMENTS, "--best-fit", "--asimov", "prefit"], "cannot be blind"),
        (["cms-hww-2011", "--patchset", "simulated-diphoton-masses"], "digest"),
    ],
)
def test_grid_command_rejects_invalid_option(arguments, message, run_cli):
    status, _, error_output = run_cli("grid", *arguments)
    assert status == 2
    assert message in error_output


def test_grid_iterates_over_points_with_results():
    patchset = build_patchset({(0, 0): build_signal_patch(5), (0, 1): build_signal_patch(5, 5)})

    grid = hepfit.grid(BACKGROUND, patchset=patchset, calctype="asymptotics")

    assert list(grid.failed) == ["p_0_1"]
    assert list(grid) == ["p_0_0"]
    assert "p_0_0" in grid
    assert "p_0_1" not in grid
    assert "unknown" not in grid


def test_grid_title_without_results_does_not_mention_toys():
    patchset = build_patchset({(0, 0): build_signal_patch(5)})
    grid = hepfit.grid(BACKGROUND, patchset=patchset, calctype="asymptotics")

    (table,) = replace(grid, points={}, failed={"p_0_0": "no fit"}).build_tables()

    assert table.title == "Signal points"
