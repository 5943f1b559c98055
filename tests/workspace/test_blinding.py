"""No output, digest or stored file depends on a blinded count."""

import json
from pathlib import Path

import pytest

import hepfit
from hepfit.workspace.digest import compute_digest
from tests.support.simulated import build_modifier, build_normsys, build_sample, build_workspace
from tests.support.two_regions import build_two_region_workspace

PLACEHOLDERS = [17, 18.5, -1, None, "blind", float("nan")]
BLINDED_COUNTS = (135, 987654)


def build_search_workspace(counts, channel_name="SR"):
    factor = build_modifier("k", "normfactor")
    signal = build_sample("sig", [30, 40], build_modifier("mu", "normfactor"))
    background = build_sample("bkg", [300, 200], factor, build_normsys("b", 1.02, 0.98))
    channels = {
        "CR": ([1040], [build_sample("bkg", [1000], factor)]),
        channel_name: (counts, [signal, background]),
    }
    return build_workspace(channels)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("pattern", ["SR", "SR[1]"])
@pytest.mark.parametrize("command", ["fit", "limit", "yields", "check", "inspect"])
def test_output_is_identical_for_any_placeholder(command, pattern, run_cli, write_json):
    Path("m.analysis.toml").write_text(f'blind = ["{pattern}"]')
    results = {
        run_cli(command, write_json(build_search_workspace([310, placeholder]), "m.json"))
        for placeholder in PLACEHOLDERS
    }
    assert [status for status, _, _ in results] == [0]


@pytest.mark.parametrize(
    "command",
    [
        "fit --minos k",
        "cls",
        "cls --toys 200",
        "limit",
        "limit --toys 600",
        "limit --calctype bayesian",
        "significance",
        "significance --toys 200",
        "scan --steps 5",
        "scan --cls --steps 5",
        "posterior",
        "grid --limit --significance",
        "pulls",
        "correlations",
        "impacts",
        "impacts --expected-poi 1",
        "gof --toys 100",
        "yields",
    ],
)
def test_output_is_identical_for_any_blinded_count(command, run_cli, write_json):
    patch_path = write_json([], "patch.json")
    outputs = set()
    for count in BLINDED_COUNTS:
        path = write_json(build_two_region_workspace((count, 92, 1040)))
        status, output, _ = run_cli(*command.split(), path, "-p", patch_path, "--blind", "SR[0]")
        assert status == 0
        outputs.add(output)
    assert len(outputs) == 1


def test_report_is_identical_for_any_blinded_count():
    pages = set()
    for count in BLINDED_COUNTS:
        model = hepfit.load(build_two_region_workspace((count, 92, 1040)))
        pages.add(hepfit.report(model.with_masks(blind="SR[0]")).to_html())
    assert len(pages) == 1


@pytest.mark.parametrize("counts", [None, [], "blind", [1, 2, 3]])
def test_blinded_channel_accepts_any_data(counts):
    def compute_limit_json(data):
        model = hepfit.load(build_search_workspace(data), analysis={"blind": "SR"})
        return hepfit.upper_limit(model).to_dict()

    assert compute_limit_json(counts) == compute_limit_json([0, 0])


def test_digest_is_that_of_workspace_with_zero_counts():
    model = hepfit.load(build_search_workspace([310, 17])).with_masks(blind="SR[1]")
    expected = compute_digest(build_search_workspace([310, 0]))
    assert hepfit.fit(model).to_dict()["digest"]["sha256"] == expected


def test_unblinded_bin_is_still_validated():
    with pytest.raises(hepfit.InputError, match="bin 0: the count -1 is negative"):
        hepfit.load(build_search_workspace([-1, -1]), analysis={"blind": "SR[1]"})


@pytest.mark.parametrize(
    "command",
    [
        "cls a1.json --toys 20",
        "grid a1.json a2.json",
        "grid a1.json -p counts.json",
        "grid a1.json --patchset set.json --no-verify-digest -p counts.json",
    ],
)
def test_checkpoint_is_identical_for_any_blinded_count(command, run_cli, write_json):
    patches = [{"metadata": {"name": "p"}, "patch": []}]
    write_json({"metadata": {"digests": {"sha256": "0"}}, "patches": patches}, "set.json")
    results = set()
    for count in (17, 18):
        for name in ("a1.json", "a2.json"):
            write_json(build_search_workspace([310, count]), name)
        count_patch = [{"op": "replace", "path": "/observations/1/data/0", "value": count}]
        write_json(count_patch, "counts.json")
        checkpoint = Path(f"{count}.jsonl")
        result = run_cli(*command.split(), "--blind", "SR", "--checkpoint", checkpoint)
        results.add((*result, checkpoint.read_bytes()))
    assert [status for status, *_ in results] == [0]


@pytest.mark.parametrize("count", [300, 400])
def test_wildcard_blinds_channel_named_like_gamma_constraint(count):
    model = hepfit.load(build_search_workspace([count, 200], "gmN_SR"), analysis={"blind": "*"})
    assert model.data.tolist() == [0, 0, 0, 0]


def test_wildcard_keeps_gamma_constraint_of_datacard(run_cli):
    lines = [
        "imax 1",
        "bin SR",
        "observation -7",
        "bin SR SR",
        "process s b",
        "process 0 1",
        "rate 10 100",
        "g gmN 400 - 0.25",
    ]
    Path("card.txt").write_text("\n".join(lines))
    _, output, _ = run_cli("fit", "card.txt", "--blind", "*", "--fix", "r")
    result = json.loads(output)
    assert result["mle_parameters"]["g"] == pytest.approx([400])
    assert result["uncertainties"]["g"] == pytest.approx([20])
