"""Fixtures that write datacards and their templates."""

import pytest

from tests.support.datacards import SHAPE_CARD_TEMPLATES
from tests.support.histograms import create_histogram, write_histograms


@pytest.fixture
def write_card(tmp_path):
    def write_card(text, name="card.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_card


@pytest.fixture
def shape_card_templates(tmp_path):
    """The ROOT file that `SHAPE_CARD` refers to."""
    histograms = {
        name: create_histogram(values, variances)
        for name, (values, variances) in SHAPE_CARD_TEMPLATES.items()
    }
    return write_histograms(tmp_path / "a.root", histograms)


@pytest.fixture
def write_template_card(tmp_path, write_card):
    """Write one channel `a`. A template is its values, or a tuple of values and variances."""

    def write_template_card(templates, lines="", rates=None):
        histograms = {}
        for name, contents in templates.items():
            values, variances = contents if isinstance(contents, tuple) else (contents, 0)
            histograms[name] = create_histogram(values, variances)
        write_histograms(tmp_path / "shapes.root", histograms)
        processes = [name for name in templates if "_" not in name]
        process_ids = map(str, range(len(processes)))
        return write_card(
            "shapes * * shapes.root $PROCESS $PROCESS_$SYSTEMATIC\n"
            "bin a\n"
            "observation -1\n"
            f"bin {'a ' * len(processes)}\n"
            f"process {' '.join(processes)}\n"
            f"process {' '.join(process_ids)}\n"
            f"rate {rates or '-1 ' * len(processes)}\n"
            f"{lines}"
        )

    return write_template_card
