from . import higgs, plot, theory
from .errors import FitError, HepfitError, InputError
from .higgs.reconstruction.counting import counting_likelihood
from .higgs.reconstruction.gaussian import Gaussian
from .higgs.reconstruction.result import Reconstruction
from .higgs.reconstruction.searches import reconstruct
from .inference.bayesian.bayes_factors import ModelComparison
from .inference.bayesian.credible_intervals import bayesian_limit, credible_interval
from .inference.bayesian.joint_posterior import JointPosterior, posterior
from .inference.bayesian.model_comparison import compare_models
from .inference.bayesian.priors import LogUniform, Normal, Uniform
from .inference.bayesian.results import BayesianLimit, CredibleInterval
from .inference.diagnostics.correlations import Correlations, correlations
from .inference.diagnostics.goodness_of_fit import GoodnessOfFit, goodness_of_fit
from .inference.diagnostics.impacts import Impacts, impacts
from .inference.diagnostics.pulls import Pulls, pulls
from .inference.diagnostics.yield_tables import YieldTable
from .inference.diagnostics.yields import yields
from .inference.fitting.asimov import with_asimov_data
from .inference.fitting.maximum_likelihood import fit
from .inference.fitting.results import Estimate, Fit
from .inference.hypothesis_tests.feldman_cousins import interval
from .inference.hypothesis_tests.p_values import hypotest, significance
from .inference.hypothesis_tests.results import (
    Band,
    CLsScan,
    HypoTest,
    Interval,
    Significance,
    UpperLimit,
)
from .inference.hypothesis_tests.toys.merging import merge
from .inference.hypothesis_tests.toys.options import Toys
from .inference.hypothesis_tests.upper_limits import cls_scan, upper_limit
from .inference.scans.likelihood_function import Likelihood, likelihood_of
from .inference.scans.profile_scan import ProfileScan, scan
from .inference.scans.regions import Region, region
from .inference.signal_grid.result import Grid
from .likelihood.model import Model
from .loading import load
from .numerics.regression import Regression
from .parallel.executor import Work
from .results.warnings import ResultWarning, WarningCode
from .version import __version__
from .workflows.checking import Check, check
from .workflows.conversion import Built, Conversion, build, convert
from .workflows.inspection import Summary, inspect
from .workflows.report.parts import report
from .workflows.report.result import Report
from .workflows.signal_grid import grid

__all__ = [
    "Band",
    "BayesianLimit",
    "Built",
    "CLsScan",
    "Check",
    "Conversion",
    "Correlations",
    "CredibleInterval",
    "Estimate",
    "Fit",
    "FitError",
    "Gaussian",
    "GoodnessOfFit",
    "Grid",
    "HepfitError",
    "HypoTest",
    "Impacts",
    "InputError",
    "Interval",
    "JointPosterior",
    "Likelihood",
    "LogUniform",
    "Model",
    "ModelComparison",
    "Normal",
    "ProfileScan",
    "Pulls",
    "Reconstruction",
    "Region",
    "Regression",
    "Report",
    "ResultWarning",
    "Significance",
    "Summary",
    "Toys",
    "Uniform",
    "UpperLimit",
    "WarningCode",
    "Work",
    "YieldTable",
    "__version__",
    "bayesian_limit",
    "build",
    "check",
    "cls_scan",
    "compare_models",
    "convert",
    "correlations",
    "counting_likelihood",
    "credible_interval",
    "fit",
    "goodness_of_fit",
    "grid",
    "higgs",
    "hypotest",
    "impacts",
    "inspect",
    "interval",
    "likelihood_of",
    "load",
    "merge",
    "plot",
    "posterior",
    "pulls",
    "reconstruct",
    "region",
    "report",
    "scan",
    "significance",
    "theory",
    "upper_limit",
    "with_asimov_data",
    "yields",
]  # fmt: skip
