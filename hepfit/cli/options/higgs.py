"""The options that select Higgs data, their theory uncertainties, and a coupling model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

import hepfit
from hepfit.cli.definition import OptionGroup
from hepfit.cli.messages import reject_options
from hepfit.cli.options.analysis import AnalysisOptions
from hepfit.cli.options.model import MODEL_SETTINGS, ModelOptions
from hepfit.cli.options.theory import TreatmentRequest
from hepfit.cli.options.workspace import PATH_OPTIONS, FileFormatOptions
from hepfit.cli.paths import INPUT_FILE
from hepfit.errors import InputError

if TYPE_CHECKING:
    from hepfit.formats.reader import ModelReader


@dataclass(frozen=True, kw_only=True)
class HiggsDataOptions:
    """Bundled names or paths, and the options that supplement a CSV table."""

    data_names: Sequence[str]
    correlation_matrix_path: str | None
    includes_theory: bool | None
    sqrt_s: float | None

    def read_datasets(self) -> list[Any]:
        """Return the names, with each table replaced by its content if an option applies to it."""
        # These modules are not needed for --help.
        from hepfit.higgs.measurements.bundled_datasets import BUNDLED_DATASETS
        from hepfit.higgs.reconstruction.searches import BUNDLED_LIMIT_TABLES

        bundled_names = {*BUNDLED_DATASETS, *BUNDLED_LIMIT_TABLES}
        table_paths = [name for name in self.data_names if name not in bundled_names]
        if not table_paths:
            reject_options(
                "--correlation-matrix",
                "--includes-theory",
                "--sqrt-s",
                reason="cannot be used with bundled data",
            )
        if len(table_paths) > 1:
            reject_options("--correlation-matrix", reason="cannot be used with several tables")
        table_options = (self.correlation_matrix_path, self.includes_theory, self.sqrt_s)
        if all(value is None for value in table_options):
            return list(self.data_names)
        return [self._read_table(name) if name in table_paths else name for name in self.data_names]

    def find_model_reader(self) -> ModelReader | None:
        """Return the reader if a name is a model file, such as a workspace, and not a table."""
        from hepfit.formats.reader import ModelFile
        from hepfit.formats.registry import find_reader

        for name in self.data_names:
            reader = find_reader(ModelFile(name)) if Path(name).is_file() else None
            if reader is not None:
                return reader
        return None

    def _read_table(self, path: str) -> Any:
        return hepfit.higgs.read_table(
            path,
            self.correlation_matrix_path,
            includes_theory=self.includes_theory,
            sqrt_s=self.sqrt_s,
        )


@dataclass(frozen=True, kw_only=True)
class AddedUncertaintyOptions:
    """The correlation scheme and the size of the theory uncertainties that are added to data."""

    correlation_scheme: Any = None  # the library validates the name
    inflation: float | None = None
    scaled_quantity: Literal["prediction", "measurement"] | None = None


@dataclass(frozen=True, kw_only=True)
class CouplingOptions:
    """Higgs data with a coupling model."""

    data: HiggsDataOptions
    model_name: str
    has_bsm_width: bool
    file_format: FileFormatOptions
    uncertainties: AddedUncertaintyOptions

    def load_model(self, analysis: AnalysisOptions, request: TreatmentRequest) -> hepfit.Model:
        """Load the data or the workspace, and apply the coupling model."""
        reader = self.data.find_model_reader()
        data: Any
        if reader is None:
            reject_options("--basedir", "--mount", reason="cannot be used with signal strengths")
            data = self.data.read_datasets()
        else:
            data = self._load_workspace(reader, analysis)
        theory = request.settings
        uncertainties = self.uncertainties
        # In an overlay, these options apply only to the treatments that add uncertainties.
        if request.is_overlay and theory.treatment in ("none", "published"):
            uncertainties = AddedUncertaintyOptions()
        return hepfit.higgs.load(
            data,
            self.model_name.lower(),
            theory.treatment,
            correlation=uncertainties.correlation_scheme,
            inflation=uncertainties.inflation,
            scaled=uncertainties.scaled_quantity,
            half_width=theory.half_width,
            theory_parameters=theory.parameters,
            bsm_width=self.has_bsm_width,
            analysis=analysis.override,
            sqrt_s=None if reader is None else self.data.sqrt_s,
            mass=self.file_format.mass,
        )

    def _load_workspace(self, reader: ModelReader, analysis: AnalysisOptions) -> hepfit.Model:
        from hepfit.loading import read_specification

        reject_options(
            "--correlation-matrix", "--includes-theory", reason="cannot be used with a workspace"
        )
        path, *other_names = self.data.data_names
        if other_names:
            raise InputError("a workspace cannot be combined with other data; use pyhf combine")
        options = self.file_format.to_reader_options(analysis)
        # --mass is the Higgs mass for every format, and also $MASS for a datacard.
        if "mass" not in reader.option_names:
            options = replace(options, mass=None)
        specification = read_specification(path, options)
        # Only blinding applies here, since the formulas of --analysis may need the couplings.
        return hepfit.load(specification, analysis={"blind": analysis.override.blind})


def _build_data_group(*, is_required: bool) -> OptionGroup:
    metavar = "DATA..." if is_required else "[DATA]..."
    members = [
        click.Argument(
            ["data_names"], type=INPUT_FILE, nargs=-1, required=is_required, metavar=metavar
        ),
        click.Option(
            ["--correlation-matrix", "correlation_matrix_path"],
            type=INPUT_FILE,
            help="Read the correlations between the rows of a CSV table from this CSV file. By "
            "default the rows are uncorrelated.",
        ),
        click.Option(
            ["--includes-theory"],
            type=bool,
            metavar="yes|no",
            help="State whether the uncertainties of a CSV table include those of the SM "
            "prediction. The default is the table's column includes_theory.",
        ),
        click.Option(
            ["--sqrt-s"],
            type=float,
            help="Set the collision energy of a CSV table or a workspace, in TeV. The default is "
            "the table's column sqrt_s_tev, or 13.",
        ),
    ]
    return OptionGroup("data", HiggsDataOptions, members)


HIGGS_DATA = _build_data_group(is_required=True)
OPTIONAL_HIGGS_DATA = _build_data_group(is_required=False)

ADDED_UNCERTAINTIES = OptionGroup(
    "uncertainties",
    AddedUncertaintyOptions,
    [
        click.Option(
            ["--theory-correlation", "correlation_scheme"],
            metavar="NAME",
            help="Correlate the theory uncertainties by sources, principal-components, two-groups, "
            "one-group or uncorrelated, or for a bias also by two-groups-unsigned or "
            "one-group-unsigned. The default is sources from 13 TeV, and two-groups below that "
            "energy and for a bias or a flat prior.",
        ),
        click.Option(
            ["--inflation"],
            type=float,
            help="Multiply the added theory uncertainties by this factor. The default is 1.",
        ),
    ],
)
_SCALED_QUANTITY = click.Option(
    ["--scaled", "scaled_quantity"],
    type=click.Choice(["prediction", "measurement"]),
    help="Select what the theory uncertainties multiply; Fichet and Moreau scale the measurement. "
    "The default is prediction.",
)
_HIGGS_MASS = click.Option(
    ["--mass"],
    type=float,
    help="Set the Higgs mass for a workspace or a table of limits, in GeV. The default is 125.",
)

_COUPLINGS = OptionGroup(
    "source",
    CouplingOptions,
    [
        HIGGS_DATA,
        click.Option(
            ["--model", "model_name"],
            default="mu",
            show_default=True,
            metavar="NAME",
            help="Select the coupling model: mu, mu-production, mu-decay, kv-kf, kappas, "
            "kappas-effective, kg-kgamma, a-c, mchm4, mchm5 or custom.",
        ),
        click.Option(
            ["--bsm-width", "has_bsm_width"],
            is_flag=True,
            help="Add BR_BSM, the branching ratio to invisible or undetected states.",
        ),
        OptionGroup("file_format", FileFormatOptions, [_HIGGS_MASS, *PATH_OPTIONS]),
        replace(ADDED_UNCERTAINTIES, members=[*ADDED_UNCERTAINTIES.members, _SCALED_QUANTITY]),
    ],
)

COUPLING_MODEL = OptionGroup("model_options", ModelOptions, [_COUPLINGS, *MODEL_SETTINGS])
