"""The options that select a workspace, its patches, and how its file is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

import hepfit
from hepfit.cli.definition import OptionGroup
from hepfit.cli.options.analysis import AnalysisOptions
from hepfit.cli.options.theory import TreatmentRequest
from hepfit.cli.paths import INPUT_FILE
from hepfit.files import STANDARD_INPUT, FilePath

if TYPE_CHECKING:
    from hepfit.formats.reader import ReaderOptions


@dataclass(frozen=True, kw_only=True)
class FileFormatOptions:
    """The measurement, and the options that only XML or a datacard takes."""

    measurement: str | None = None
    mass: float | None = None
    basedir: str | None
    mounts: Mapping[FilePath, FilePath]

    def to_reader_options(self, analysis: AnalysisOptions) -> ReaderOptions:
        """Combine these options and `analysis` into the options of a model reader."""
        from hepfit.formats.reader import ReaderOptions  # not needed for --help

        return ReaderOptions(
            measurement=self.measurement,
            mass=self.mass,
            basedir=self.basedir,
            mounts=self.mounts,
            discover_analysis=not analysis.skips_discovery,
            analysis_override=analysis.override,
        )


@dataclass(frozen=True, kw_only=True)
class PatchOptions:
    """The patches, and the patchset to select from."""

    patch_paths: Sequence[str]
    patchset_path: str | None
    allows_digest_mismatch: bool


@dataclass(frozen=True, kw_only=True)
class WorkspaceOptions:
    """One workspace with its patches."""

    workspace_path: str
    patches: PatchOptions
    patch_name: str | None
    file_format: FileFormatOptions

    def load_model(self, analysis: AnalysisOptions, request: TreatmentRequest) -> hepfit.Model:
        """Load the workspace, and attach the requested treatment of theory uncertainties."""
        model = hepfit.load(
            self.workspace_path,
            patch=self.patches.patch_paths,
            patchset=self.patches.patchset_path,
            patch_name=self.patch_name,
            measurement=self.file_format.measurement,
            analysis=analysis.override,
            discover_analysis=not analysis.skips_discovery,
            verify_digest=not self.patches.allows_digest_mismatch,
            mass=self.file_format.mass,
            basedir=self.file_format.basedir,
            mounts=self.file_format.mounts,
        )
        treatment = request.create_treatment(model.workspace.analysis.theory)
        return model if treatment is None else model.with_theory(treatment)


def _parse_mounts(
    _context: click.Context, _option: click.Parameter, texts: Sequence[str]
) -> dict[str, str]:
    mounts: dict[str, str] = {}
    for text in texts:
        local_directory, _, original_directory = text.rpartition(":")
        if not local_directory or not original_directory:
            raise click.BadParameter(f"expected DIRECTORY:OLD, got {text!r}")
        if local_directory in mounts:
            raise click.BadParameter(f"the directory {local_directory} is given twice")
        mounts[local_directory] = original_directory
    return mounts


PATH_OPTIONS = (
    click.Option(
        ["--basedir"],
        metavar="DIRECTORY",
        help="Resolve the paths in XML or a datacard in this directory first. The default is the "
        "working directory.",
    ),
    click.Option(
        ["--mount", "mounts"],
        metavar="DIRECTORY:OLD",
        multiple=True,
        callback=_parse_mounts,
        help="Read the files that XML or a datacard expects under OLD from DIRECTORY. The option "
        "is repeatable.",
    ),
)

FILE_FORMAT = OptionGroup(
    "file_format",
    FileFormatOptions,
    [
        click.Option(
            ["--measurement"],
            metavar="NAME",
            help="Use this measurement. The default is the first measurement.",
        ),
        click.Option(["--mass"], type=float, help="Substitute this value for $MASS in a datacard."),
        *PATH_OPTIONS,
    ],
)

PATCHES = OptionGroup(
    "patches",
    PatchOptions,
    [
        click.Option(
            ["-p", "--patch", "patch_paths"],
            type=INPUT_FILE,
            multiple=True,
            help="Apply this JSON patch, after any patch of --patchset. The option is repeatable.",
        ),
        click.Option(
            ["--patchset", "patchset_path"],
            type=INPUT_FILE,
            help="Read patches from this pyhf patchset.",
        ),
        click.Option(
            ["--no-verify-digest", "allows_digest_mismatch"],
            is_flag=True,
            help="Accept a patchset that was made for another workspace.",
        ),
    ],
)

WORKSPACE = OptionGroup(
    "source",
    WorkspaceOptions,
    [
        click.Argument(
            ["workspace_path"], type=INPUT_FILE, default=STANDARD_INPUT, metavar="[WORKSPACE]"
        ),
        PATCHES,
        click.Option(
            ["--patch-name"],
            metavar="NAME",
            help="Apply this patch of --patchset. It is required if there are several patches.",
        ),
        FILE_FORMAT,
    ],
)
