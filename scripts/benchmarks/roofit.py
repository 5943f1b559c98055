"""Time RooFit's fits of toys, with generated gradients. This runs under ROOT's own Python.

    python roofit.py WORKSPACE.root TOYS

Building the workspace, generating the code and drawing the toys are not timed.
"""

import sys
import time

import ROOT


def time_toy_fit(path: str, toy_count: int) -> float:
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    file = ROOT.TFile.Open(path)
    workspace = file.Get("combined")
    config = workspace.obj("ModelConfig")
    pdf = config.GetPdf()
    data = workspace.data("obsData")
    nll = pdf.createNLL(
        data, GlobalObservables=config.GetGlobalObservables(), EvalBackend="codegen"
    )
    minimizer = ROOT.RooMinimizer(nll)
    minimizer.setPrintLevel(-1)
    minimizer.setStrategy(0)
    minimizer.minimize("Minuit2", "Migrad")
    parameters = pdf.getParameters(data)
    best_fit = parameters.snapshot()
    seconds = 0.0
    for _ in range(toy_count):
        parameters.assign(best_fit)
        toy = pdf.generate(config.GetObservables(), Extended=True, AllBinned=True)
        start = time.perf_counter()
        nll.setData(toy, False)
        minimizer.minimize("Minuit2", "Migrad")
        seconds += time.perf_counter() - start
    return seconds / toy_count


if __name__ == "__main__":
    print(time_toy_fit(sys.argv[1], int(sys.argv[2])))
