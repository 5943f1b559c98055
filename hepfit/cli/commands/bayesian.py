"""The command for joint posteriors."""

import hepfit
from hepfit.cli.definition import define_command
from hepfit.cli.messages import reject_options
from hepfit.cli.options.model import MODEL, AnyModelOptions
from hepfit.cli.options.output import OUTPUT_WITH_PLOT, OutputOptions
from hepfit.cli.options.priors import SAMPLING, SamplingOptions
from hepfit.files import write_atomically


@define_command("posterior", MODEL, SAMPLING, OUTPUT_WITH_PLOT)
def run_posterior(
    model_options: AnyModelOptions, sampling: SamplingOptions, output: OutputOptions
) -> None:
    """Sample a joint posterior, and compute the evidence."""
    write_posterior(model_options, sampling, output)


def write_posterior(
    model_options: AnyModelOptions, sampling: SamplingOptions, output: OutputOptions
) -> None:
    """Sample the posterior of any model, and write its summary and samples."""
    reject_options("--optimizer", "--search", reason="cannot be used with a posterior")
    explicit_priors = sampling.parse_priors()
    model = model_options.load_model()
    priors = dict.fromkeys(sampling.parameter_names or model.pois) | explicit_priors
    result = hepfit.posterior(
        model,
        priors,
        nuisances=sampling.nuisances,
        precision=sampling.precision,
        seed=sampling.seed,
    )
    if sampling.samples_path:
        write_atomically(sampling.samples_path, result.to_csv().encode())
    output.write_result(result, plot=lambda: hepfit.plot.corner(result))


COMMANDS = (run_posterior,)
