"""Every example in the manual runs, on simulated files with the names that it uses."""

import doctest
import re
import shlex
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import hist
import pytest
import uproot

import hepfit
from tests.support.manual_files import write_manual_files
from tests.support.simulated import (
    build_histosys,
    build_modifier,
    build_normsys,
    build_sample,
    build_workspace,
)

PROJECT_DIRECTORY = Path(__file__).parents[2]
DOCS_DIRECTORY = PROJECT_DIRECTORY / "docs"
PAGES = [PROJECT_DIRECTORY / "README.md", *sorted(DOCS_DIRECTORY.glob("*.md"))]
# The tutorial of root-files.md runs with the tests of the builder.
SHELL_PAGE_NAMES = ["workspaces.md", "grids.md", "higgs.md", "xml-and-datacards.md"]
TESTED_PAGES_BY_LANGUAGE = {
    "sh": {"README.md", "root-files.md", *SHELL_PAGE_NAMES},
    "toml": {"workspaces.md", "higgs.md", "root-files.md"},
    "python": {"long-runs.md"},
}

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_code_blocks(page, language):
    text = (DOCS_DIRECTORY / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def expand_globs(words):
    expanded = []
    for word in words:
        expanded += sorted(Path().glob(word)) or [word]
    return expanded


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def build_example_channel(name):
    """Return the counts and samples of a channel with all names that workspaces.md refers to."""
    bins = slice(2 if name == "SR" else 3)
    signal = build_sample(
        "ggF_WW",
        [5, 4, 3][bins],
        build_modifier("mu", "normfactor"),
        *(build_normsys(source, 1.1, 0.95) for source in ("modelling", "pdf", "scale_ggF")),
    )
    background = build_sample(
        "top",
        [50, 35, 10][bins],
        build_normsys("jet_scale", 1.2, 0.9),
        build_histosys("jet_scale", [55, 40, 9][bins], [48, 30, 11][bins]),
        build_modifier("k_top", "normfactor"),
        build_modifier("k_fake", "normfactor"),
        build_modifier(f"staterror_{name}", "staterror", [3, 2, 1][bins]),
    )
    return [60, 35, 14][bins], [signal, background]


@pytest.fixture(autouse=True)
def example_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_manual_files()


@for_each_page
def test_interactive_examples_print_documented_output(page, run_cli):
    text = "\n".join(read_code_blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(text, {"hepfit": hepfit}, page.name, None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0

    for block in read_code_blocks(page, "console"):
        _, *transcripts = block.split("$ hepfit ")
        for transcript in transcripts:
            command, *expected_lines = transcript.splitlines()
            arguments = shlex.split(command, comments=True)
            status, output, error_output = run_cli(*arguments, "--format", "table")
            assert status == 0, error_output
            assert set(expected_lines) - {"...", *output.splitlines()} == set()


@pytest.mark.parametrize("page_name", SHELL_PAGE_NAMES)
def test_shell_examples_succeed(page_name, run_cli):
    for line in "".join(read_code_blocks(page_name, "sh")).splitlines():
        _, *arguments = shlex.split(line, comments=True)
        status, _, error_output = run_cli(*expand_globs(arguments))
        assert status == 0, error_output


@pytest.mark.parametrize("text", read_code_blocks("workspaces.md", "toml"))
def test_analysis_example_changes_likelihood(text):
    channel_names = ("SR", "CR", "WW_0jet", "WW_1jet")
    workspace = build_workspace({name: build_example_channel(name) for name in channel_names})
    plain_model = hepfit.load(workspace)
    extended_model = hepfit.load(workspace, analysis=tomllib.loads(text))

    plain_twice_nll = plain_model.twice_nll(plain_model.parameters.start + 0.3)
    extended_twice_nll = extended_model.twice_nll(extended_model.parameters.start + 0.3)

    assert abs(extended_twice_nll - plain_twice_nll) > 0.01
    assert hepfit.fit(extended_model).twice_nll < extended_twice_nll


def test_two_higgs_doublet_example_fits():
    (text,) = read_code_blocks("higgs.md", "toml")

    model = hepfit.higgs.load("cms-run2", "kv-kf", analysis=tomllib.loads(text))

    assert model.pois == ("x",)
    assert hepfit.fit(model)["x"].value < 0  # since the data have kappa_F below kappa_V


def test_histogram_name_example_builds():
    text = read_code_blocks("root-files.md", "toml")[1]
    with uproot.recreate("all.root") as file:
        for variation, count in (("nominal", 10), ("jet_scale_up", 12), ("jet_scale_down", 9)):
            file[f"SR/ttbar_{variation}"] = hist.new.Reg(1, 0, 1).Weight().fill([0.5] * count)
    config = tomllib.loads(text)
    config |= {"file": "all.root", "channels": {"SR": {}}, "samples": {"ttbar": {}}}

    (sample,) = hepfit.build(config).workspace["channels"][0]["samples"]

    assert build_normsys("jet_scale", 1.2, 0.9) in sample["modifiers"]


def test_batch_system_example_runs_on_local_cluster(monkeypatch):
    distributed = pytest.importorskip("distributed")

    class FakeBatchCluster(distributed.LocalCluster):
        def __init__(self, **_):
            super().__init__(
                n_workers=1,
                threads_per_worker=1,
                processes=False,
                dashboard_address=None,
                host="127.0.0.1",
                protocol="tcp",
            )

        def scale(self, n=1, jobs=None):
            super().scale(n)

    fake_module = SimpleNamespace(HTCondorCluster=FakeBatchCluster, SLURMCluster=FakeBatchCluster)
    monkeypatch.setitem(sys.modules, "dask_jobqueue", fake_module)
    (text,) = read_code_blocks("long-runs.md", "python")
    namespace = {}

    exec(text, namespace)

    namespace["cluster"].close()
    _header, *records = Path("grid.jsonl").read_text().splitlines()
    assert len(namespace["grid"].points) == len(records) == 4


@for_each_page
def test_page_has_no_untested_example(page):
    languages = set(re.findall(r"```(\w+)", page.read_text("utf-8")))

    for language in languages - {"pycon", "console", "text"}:
        assert page.name in TESTED_PAGES_BY_LANGUAGE[language]


@pytest.mark.parametrize("page", [*PAGES, PROJECT_DIRECTORY / "CONTRIBUTING.md"])
def test_links_resolve(page):
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target_path = page.parent / target if target else page
        assert target_path.exists()
        if anchor:
            assert anchor in list_anchors(target_path)
