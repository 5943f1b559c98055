"""A report on a model whose names look like HTML, mathtext, LaTeX, formulas and control codes."""

from functools import cache

import hepfit
from tests.support.simulated import build_modifier, build_normsys, build_sample, build_workspace

HTML_NAME = "<script>alert(1)</script>"
MATHTEXT_NAME = r"$\frac$_a"
LATEX_NAME = "_50% & #1"
FORMULA_NAME = "=1+cmd|' /C x'!A0"
CONTROL_CODE_NAME = "\x1b[31m"


@cache
def get_markup_report():
    signal = build_sample(HTML_NAME, [9, 4], build_modifier(MATHTEXT_NAME, "normfactor"))
    backgrounds = [
        build_sample(name, [20, 9], build_normsys(f"{name} ", 1.1, 0.9 - 0.01 * len(name)))
        for name in (MATHTEXT_NAME, LATEX_NAME, FORMULA_NAME, CONTROL_CODE_NAME)
    ]
    channels = {name: ([90, 41], [signal, *backgrounds]) for name in (HTML_NAME, MATHTEXT_NAME)}
    for name in (LATEX_NAME, FORMULA_NAME, CONTROL_CODE_NAME):
        channels[name] = ([21], [build_sample(name, [20], build_normsys(f"{name} ", 1.2, 0.8))])
    model = hepfit.load(build_workspace(channels, poi=MATHTEXT_NAME))
    return hepfit.report(model, title=HTML_NAME)
